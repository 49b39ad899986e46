"""Time every feature, on small and awkward inputs, through the command line and the API.

    python jobs/benchmarks/wide.py FOLDER

Voices are generated into FOLDER. Runs start from an empty store, on two workers.
"""

import argparse
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from processes import SPKDASK, measure
from timing import best_times

import spkdask
from spkdask.corpus import synthesize
from spkdask.evaluation import compare, write_report
from spkdask.transformers import AtbcFeatures, MaxPooledCodes

KINDS = ("robust", "gmm-mfcc", "gmm-plp", "maxpool", "atbc")
EVERY_SYSTEM = "systems={" + ",".join(f"{kind}={{}}" for kind in KINDS) + "}"


def command(name: str, *words: object) -> None:
    usage = measure(*SPKDASK, *words)
    peak = max(usage.own_megabytes, usage.child_megabytes)
    print(f"| {name} | command | {usage.seconds:.2f} | {peak:.0f} |", flush=True)


def call(name: str, work: Callable[[], object]) -> None:
    work()
    start = time.perf_counter()
    work()
    print(f"| {name} | API, warm | {time.perf_counter() - start:.3f} | |", flush=True)


def run(name: str, job: Path, *changes: str) -> Path:
    shutil.rmtree(out := job.parent / "run", ignore_errors=True)
    command(name, "run", job, "--out", out, "--workers", 2, *(f"--set={each}" for each in changes))
    return out


def with_an_hour_long_test(job: Path) -> str:
    rows = pd.read_csv(job.parent / "corpus.csv")
    samples, rate = soundfile.read(job.parent / rows.path[0], dtype="int16")
    soundfile.write(job.parent / "hour.wav", np.resize(samples, 3600 * rate), rate)
    rows.loc[rows.role.eq("test").idxmax(), "path"] = "hour.wav"
    rows.to_csv(job.parent / "hour.csv", index=False)
    return "corpus.manifest=hour.csv"


def time_jobs(folder: Path, job: Path) -> None:
    run(
        "1,024 atoms, `maxpool` and `atbc`", job, "systems={maxpool={atoms=1024},atbc={atoms=1024}}"
    )
    run("Joint coding, OMP with 5 atoms", job, "systems={maxpool={n_nonzero=5}}")
    run("Joint coding, lasso", job, "systems={maxpool={coder='lasso'}}")
    run("Five systems, with an hour-long test", job, EVERY_SYSTEM, with_an_hour_long_test(job))
    wide = synthesize(folder / "16k", sample_rate=16_000)
    run("Five systems at 16 kHz", wide, EVERY_SYSTEM, "sample_rate=16000")
    many = synthesize(folder / "many", tests=50_000, test_seconds=1)
    command("Check 50,000 one-second files", "check", many)
    out = run("Five systems, 50,000 one-second tests", many, EVERY_SYSTEM)
    command("The same job again", "run", many, "--out", out, f"--set={EVERY_SYSTEM}")
    command("Report, 500,000 trials", "report", out)
    results = spkdask.open_results(out)
    call("Open results, 500,000 trials", lambda: spkdask.open_results(out))
    call("Paired bootstrap, 500,000 trials", lambda: compare(results, "robust", "gmm-mfcc"))


def time_a_run_in_use(job: Path) -> None:
    out = run("Five systems", job, EVERY_SYSTEM)
    command("`--help`", "--help")
    command("`status`", "status", out)
    command("Report, 1,000 trials", "report", out)
    opened = spkdask.open_run(out)
    call("Report, 1,000 trials", lambda: write_report(opened.results, out / "report.html"))
    call("Mean of every test's lazy codes", lambda: opened.codes("atbc").mean().compute())
    rows = pd.read_csv(job.parent / "corpus.csv").query("role == 'enrol'")
    paths = [str(job.parent / path) for path in rows.path]
    call("`AtbcFeatures`, 20 minutes", lambda: AtbcFeatures().fit_transform(paths))
    call(
        "`MaxPooledCodes`, 20 minutes", lambda: MaxPooledCodes().fit_transform(paths, rows.speaker)
    )
    command("`export`", "export", out, "--system", "robust", "--to", out / "model")
    command("`enrol`, 60 s", "enrol", out / "model", "ann", *paths[:2])
    audio = soundfile.read(paths[0], frames=80_000)[0]
    for kind in KINDS:
        verifier = spkdask.Verifier(spkdask.export(out, kind, out / kind))
        verifier.enrol("ann", paths[:2])
        verifier.adapt(paths[2:22:2])
        (seconds,) = best_times(lambda v=verifier: v.verify("ann", audio, sample_rate=8000))
        print(f"| `verify`, 10 s, `{kind}` | API, one core | {seconds:.4f} | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.absolute()
    print("| Work | Through | Seconds | Largest process (MB) |\n|---|---|--:|--:|")
    small = synthesize(folder / "small")
    time_a_run_in_use(small)
    time_jobs(folder, small)
