"""Time four systems in seven conditions, from an empty store, beside `hand_built.py`.

    python jobs/benchmarks/whole_job.py MANIFEST

The manifest has genders and 8 kHz audio, with noise/street.ogg and noise/cafe.ogg beside it.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from processes import SPKDASK, measure

import spkdask

HERE = Path(__file__).parent
JOB = HERE / "whole-job.toml"


def settings(manifest: Path) -> list[str]:
    noises = [f"noise.sources.{n}={manifest.parent}/noise/{n}.ogg" for n in ("street", "cafe")]
    return [f"--set={change}" for change in (f"corpus.manifest={manifest}", *noises)]


def main(manifest: Path) -> None:
    with tempfile.TemporaryDirectory() as out:
        ours = measure(*SPKDASK, "run", JOB, "--out", out, *settings(manifest))
        results = spkdask.open_results(out)
    theirs = measure(sys.executable, HERE / "hand_built.py", manifest)
    print(f"spkdask {ours.seconds:.0f} s, hand-built {theirs.seconds:.0f} s: ", end="")
    print(f"{theirs.seconds / ours.seconds:.2f} times as fast\n")
    print("| EER (%) | Clean, ours | Clean, peer | Noisy mean, ours | Noisy mean, peer |")
    print("|---|--:|--:|--:|--:|")
    for system, (clean, *noisy) in json.loads(theirs.output).items():
        mine = results.sel(system=system)
        rates = mine.eer[0, 0].item(), clean, mine.noisy_eer.item(), np.mean(noisy)
        print(f"| {system} | {' | '.join(f'{100 * rate:.1f}' for rate in rates)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    main(parser.parse_args().manifest.absolute())
