"""The same run on each device, as ratios to the first.

python benchmarks/device_speed.py DATA --devices cpu cuda --epochs 20

The scores should agree to about the spread between seeds. Each run starts from an empty cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--devices", nargs="+", default=["cpu", "cuda"])
    parser.add_argument("--epochs", default="20")
    arguments, options = parser.parse_known_args()  # the rest go to `boxwood train`
    first = None
    for device in arguments.devices:
        with tempfile.TemporaryDirectory() as scratch:
            command = [sys.executable, "-m", "boxwood", "train", arguments.data, "--out", f"{scratch}/run"]
            command += ["--device", device, "--epochs", arguments.epochs, "--json", *options]
            record = json.loads(subprocess.check_output(command, env=os.environ | {"BOXWOOD_CACHE": scratch}))
        seconds = record["seconds"]
        first = first or seconds
        stages = [
            f"{stage} {seconds[stage]:.1f} s ({first[stage] / seconds[stage]:.1f}×)"
            for stage in ("features", "learning")
        ]
        score = f"AP {100 * record['validation']['scores']['ap']:.1f}" if record["validation"] else "no score"
        print(f"{device}: {', '.join(stages)}, {score}", flush=True)


if __name__ == "__main__":
    main()
