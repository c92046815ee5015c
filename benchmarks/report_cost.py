"""What report.html costs to write and to open, for a model on a split repeated up to some count of pictures.

python benchmarks/report_cost.py cells/ runs/cells --pictures 5000 --out /tmp/report.html

Writing is compared with predicting the same pictures. Opening needs Chromium on the PATH.
"""

import argparse
import shutil
import time
from itertools import cycle, islice
from pathlib import Path

import boxwood
from boxwood.data.reading import read_dataset
from boxwood.evaluation.diagnosis import diagnose
from boxwood.evaluation.running import run_trial
from boxwood.report.page import write_report
from boxwood.report.subject import Subject


def seconds_to_open(path: Path, browser: str) -> float:
    """Until the first cards are laid out and their pictures decoded."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser, args=["--disable-gpu"]).new_page(
            offline=True
        )
        start = time.perf_counter()
        page.goto(path.resolve().as_uri())
        page.evaluate("Promise.all([...document.images].map((image) => image.decode()))")
        page.evaluate("new Promise(requestAnimationFrame)")
        return time.perf_counter() - start


def main(data: Path, model: Path, pictures: int | None, seconds: float | None, out: Path) -> None:
    detector, dataset = boxwood.load(model), read_dataset(data)
    start = time.perf_counter()
    trial = run_trial(detector, data, dataset, split=None, classes=None)
    count = pictures or len(trial.samples)
    predicting = (time.perf_counter() - start) * count / len(trial.samples)
    samples, found = (list(islice(cycle(each), count)) for each in (trial.samples, trial.found))

    start = time.perf_counter()
    diagnosis = diagnose(samples, found, detector.threshold)
    subject = Subject(data=data, model=str(model), threshold=detector.threshold, split=trial.split)
    write_report(out, subject, diagnosis, seconds=seconds)
    writing = time.perf_counter() - start
    print(f"{count:,} pictures: {out.stat().st_size / 1e6:.1f} MB")
    print(f"Written in {writing:.2f} s, {writing / predicting:.1%} of the time to predict them")
    if browser := shutil.which("chromium"):
        print(f"Opened in {seconds_to_open(out, browser):.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time the writing and the opening of report.html.")
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--pictures", type=int, help="repeat the split up to this many")
    parser.add_argument("--seconds", type=float, help="the time that a run would allow the page")
    parser.add_argument("--out", type=Path, required=True, help="where to write the page")
    main(**vars(parser.parse_args()))
