"""Time a whole plain-cosine job on CAM++, from an empty store, beside `torch_loop.py`.

    python jobs/benchmarks/network.py MANIFEST ONNX DEFINITION WEIGHTS [--speakers N]

Times are CPU seconds of each command and all its children, from the interpreter's start. Both
score every same-gender trial among the manifest's enrolled speakers. It needs Linux.
"""

import argparse
import ctypes
import json
import os
import resource
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd
from processes import SPKDASK, measure

import spkdask

PR_SET_CHILD_SUBREAPER = 36

JOB = """
[corpus]
manifest = "corpus.csv"
trials = "trials.txt"

[systems.embedding]
network = {network}
backend = "cosine"
precision = "{precision}"
"""


def timed(*words: object) -> tuple[float, str]:
    """A command's CPU seconds and its output."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    # The fork server ends after its parent. Unless adopted, it and the workers would go uncounted.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    output = measure(*words).output
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, output


def write_lists(manifest: Path, speakers: int | None, folder: Path) -> None:
    rows = pd.read_csv(manifest, dtype=str).query("role != 'background'")
    rows = rows[rows.speaker.isin(sorted(set(rows.speaker))[:speakers])]
    rows["path"] = [manifest.absolute().parent / path for path in rows.path]
    rows.to_csv(folder / "corpus.csv", index=False)
    claims = rows.query("role == 'enrol'")[["speaker", "gender"]].drop_duplicates()
    trials = claims.merge(rows.query("role == 'test'"), on="gender", suffixes=("", "_true"))
    trials["label"] = (trials.speaker == trials.speaker_true).map(
        {True: "target", False: "nontarget"}
    )
    trials[["speaker", "id", "label"]].to_csv(
        folder / "trials.txt", sep=" ", header=False, index=False
    )
    print(f"{len(claims)} speakers, {len(rows):,} recordings, {len(trials):,} trials\n")


def main(options: argparse.Namespace, folder: Path) -> None:
    write_lists(options.manifest, options.speakers, folder)
    loop = Path(__file__).with_name("torch_loop.py")
    theirs, output = timed(
        options.python, loop, folder / "corpus.csv", options.definition, options.weights
    )
    print("| | CPU seconds | Share of the loop's | EER (%) |\n|---|--:|--:|--:|")
    print(f"| PyTorch loop | {theirs:.0f} | 1 | {100 * float(output):.2f} |", flush=True)
    for precision in options.precision:
        job, network = folder / "job.toml", json.dumps(str(options.onnx.absolute()))
        job.write_text(JOB.format(network=network, precision=precision))
        ours, _ = timed(*SPKDASK, "run", job, "--out", folder / precision, "--workers", 1)
        eer = spkdask.open_results(folder / precision).eer.item()
        print(f"| spkdask, {precision} | {ours:.0f} | {ours / theirs:.2f} | {100 * eer:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("manifest", "onnx", "definition", "weights"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--python", default=sys.executable, help="one that has PyTorch")
    parser.add_argument("--speakers", type=int, help="only the first so many, by name")
    parser.add_argument("--precision", nargs="+", default=["int8"], choices=["int8", "float32"])
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
