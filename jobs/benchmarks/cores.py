"""Time `maxpool` and `atbc` in seven conditions on two cores, and pinned to one.

python jobs/benchmarks/cores.py MANIFEST
"""

import argparse
import os
import tempfile
from pathlib import Path

from processes import SPKDASK, measure
from whole_job import JOB, settings


def main(manifest: Path) -> None:
    cores, seconds = sorted(os.sched_getaffinity(0)), {}
    for count in (1, 2):
        pinned = ["taskset", "--cpu-list", ",".join(map(str, cores[:count]))]
        options = [*settings(manifest), "--set=systems={maxpool={},atbc={}}", f"--workers={count}"]
        with tempfile.TemporaryDirectory() as out:
            seconds[count] = measure(*pinned, *SPKDASK, "run", JOB, "--out", out, *options).seconds
    print(
        f"One core {seconds[1]:.1f} s, two {seconds[2]:.1f} s: {seconds[1] / seconds[2]:.2f} times"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    main(parser.parse_args().manifest.absolute())
