"""Peak memory of `boxwood predict --out` on a huge picture, and on a short and a long video.

    python benchmarks/prediction_memory.py runs/cells

Each figure is a fresh process's largest resident size (Linux). The inputs are generated.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
import tifffile
from PIL import ExifTags, Image


def write_picture(path: Path, side: int) -> None:
    image = Image.radial_gradient("L").resize((side, side))
    if path.suffix == ".tif":
        tifffile.imwrite(path, np.dstack([np.asarray(image) * np.uint16(16)] * 3), photometric="rgb")
    elif path.suffix == ".png":
        image.convert("RGBA").save(path, compress_level=1)
    else:
        turned = Image.Exif()
        turned[ExifTags.Base.Orientation] = 6
        image.convert("RGB").save(path, exif=turned)


def write_video(path: Path, frames: int) -> None:
    pixels = np.asarray(Image.radial_gradient("L").resize((160, 120)).convert("RGB"))
    with av.open(path, "w") as output:
        stream = output.add_stream("mpeg4", 25, width=160, height=120)
        for number in range(frames):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(pixels, number, axis=1))))
        output.mux(stream.encode(None))


def report(model: Path, name: str, write, size: int, *options: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, name)
        # Apart, since a child's peak counts what its parent held.
        with multiprocessing.Pool(1) as pool:
            pool.apply(write, (source, size))
        command = [Path(sys.executable).with_name("boxwood"), "predict", "--model", model, source]
        process = subprocess.Popen(
            [*command, "--out", Path(folder, "out"), *options], stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"The command failed on {name}.")
    seconds = usage.ru_utime + usage.ru_stime
    print(f"{name}, {size:,}: {usage.ru_maxrss / 1024:.0f} MB, {seconds:.1f} CPU seconds", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--side", type=int, default=10_000)
    parser.add_argument("--tile", default="1280")
    parser.add_argument("--frames", type=int, nargs="*", default=[1000, 10_000])
    arguments = parser.parse_args()
    for name in ("turned.jpg", "transparent.png", "16-bit-colour.tif"):
        report(arguments.model, name, write_picture, arguments.side, "--tile", arguments.tile)
    for frames in arguments.frames:
        report(arguments.model, "video.mp4", write_video, frames)


if __name__ == "__main__":
    main()
