"""How a run's time and memory grow with its pictures, and whether it copes with extreme data.

python benchmarks/growth.py --pictures 500 5000 50000 --extremes -- --size 224

What follows -- goes to `boxwood train`. Each run is one epoch, on drawn pictures, from an empty cache.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

# Pictures, their side, the objects on each, and the class of object number n.
EXTREMES: dict[str, tuple[int, int, int, Callable[[int], int]]] = {
    "1,000 classes": (100, 128, 20, lambda n: n % 1000),
    "2,000 objects a picture": (24, 640, 2000, lambda n: n % 2),
    "a single picture": (1, 128, 3, lambda n: 0),
    "a class with one example": (40, 128, 3, lambda n: n == 50),
}


def draw(folder: Path, count: int, side: int, objects: int, label: Callable[[int], int]) -> Path:
    """Coloured squares on blotches."""
    folder.mkdir()
    random, rows = np.random.default_rng(0), ["filename,class,xmin,ymin,xmax,ymax"]
    width = max(6, int(side / (2 + 1.5 * objects**0.5)))
    for number in range(count):
        picture = Image.fromarray(random.integers(80, 160, (8, 8, 3), np.uint8)).resize((side, side))
        for index, (x, y) in enumerate(random.integers(side - width, size=(objects, 2)).tolist()):
            kind, box = int(label(number * objects + index)), (x, y, x + width, y + width)
            picture.paste((255, 97 * kind % 256, 31 * kind % 256), box)
            rows.append(f"{number}.jpg,kind{kind}," + ",".join(map(str, box)))
        picture.save(folder / f"{number}.jpg")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder


def measure(options: list[str], *data: object) -> tuple[float, str]:
    """The command's CPU seconds, and its use of memory and disk in words."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        command = ["train", draw(folder / "data", *data), "--out", folder / "run", "--epochs", "1", *options]
        with (folder / "log").open("w") as log:
            environment = os.environ | {"BOXWOOD_CACHE": str(folder / "cache")}
            child = subprocess.Popen([sys.executable, "-m", "boxwood", *command], env=environment, stderr=log)
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit((folder / "log").read_text())
        cached = sum(path.stat().st_size for path in (folder / "cache").rglob("*"))
        return (
            usage.ru_utime + usage.ru_stime,
            f"peak {usage.ru_maxrss / 1e6:.2f} GB, cache {cached / 1e9:.2f} GB",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pictures", type=int, nargs="*", default=[])
    parser.add_argument("--side", type=int, default=64, help="of those pictures")
    parser.add_argument("--extremes", action="store_true")
    parser.add_argument("options", nargs="*")
    arguments = parser.parse_args()
    fixed = measure(arguments.options, 1, arguments.side, 3, lambda n: n % 3)[0] if arguments.pictures else 0
    for count in arguments.pictures:
        seconds, use = measure(arguments.options, count, arguments.side, 3, lambda n: n % 3)
        each = 1000 * (seconds - fixed) / count
        print(f"{count:,} pictures: {each:.1f} CPU ms each beyond {fixed:.1f} s for one, {use}", flush=True)
    for name, data in EXTREMES.items() if arguments.extremes else ():
        seconds, use = measure(arguments.options, *data)
        print(f"{name}: {seconds:.0f} CPU s, {use}", flush=True)


if __name__ == "__main__":
    main()
