"""Time jobs of the papers' shapes, and one ten times the size, on a LocalCluster.

    python jobs/benchmarks/scaling.py FOLDER [--shapes NAME ...] [--repeats N]

Voices are generated into FOLDER. Each run has the papers' two systems and their two baselines,
and starts from an empty store. It prints Markdown and draws FOLDER/scaling.png.
"""

import argparse
import json
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from processes import SPKDASK, Usage, measure

import spkdask
from spkdask.corpus import synthesize
from spkdask.pipeline.clusters import local_client

SYSTEMS = "[systems.maxpool]\n[systems.atbc]\n[systems.gmm-mfcc]\n[systems.gmm-plp]\n"
NOISE = """[noise]
snr = [5, 0]
sources = { white = "white", car = "simulated-car", street = "simulated-street" }
"""


class Shape(NamedTuple):
    speakers: int
    tests: int
    noise: str = ""
    workers: tuple[int, ...] = (2,)


SHAPES = {
    "wang": Shape(207, 1795, workers=(1, 2)),
    "qi-863": Shape(110, 2400, NOISE, workers=(1, 2)),
    "qi-nist": Shape(356, 2560),
    "wang-x10": Shape(2070, 17_950),
}
BACKGROUND_SPEAKERS = 90
CLAIMS_PER_TEST = 11


class Timing(NamedTuple):
    shape: str
    workers: int
    first: Usage
    again: Usage
    tasks: int


def prepare(folder: Path, shape: Shape) -> Path:
    synthesize(
        folder,
        speakers=shape.speakers,
        tests=shape.tests,
        claims_per_test=CLAIMS_PER_TEST,
        background_speakers=BACKGROUND_SPEAKERS,
        enrol_seconds=120,
        background_seconds=120,
        test_seconds=10,
    )
    job = folder / "scaling.toml"
    job.write_text(
        f'[corpus]\nmanifest = "corpus.csv"\ntrials = "trials.txt"\n{shape.noise}{SYSTEMS}'
    )
    return job


def time_run(job: Path, shape: str, workers: int) -> Timing:
    out = job.parent / "run"
    shutil.rmtree(out, ignore_errors=True)
    command = [*SPKDASK, "run", job, "--out", out, "--workers", workers]
    first = measure(*command)
    tasks = sum(stage.total for stage in spkdask.status(out).stages.values())
    again = measure(*command)
    shutil.rmtree(out)
    return Timing(shape, workers, first, again, tasks)


def task_rate(count: int = 2000) -> float:
    """Empty tasks a second, submitted together."""
    with local_client(2) as client:
        start = time.perf_counter()
        client.gather(client.map(abs, range(count)))
        return count / (time.perf_counter() - start)


def hours_of_audio(shape: Shape) -> float:
    """Each noisy copy of a test counts."""
    tests = shape.tests * (7 if shape.noise else 1)
    return (120 * (shape.speakers + BACKGROUND_SPEAKERS) + 10 * tests) / 3600


def plot(timings: list[Timing], path: Path) -> None:
    figure = Figure(figsize=(6, 3.8), layout="constrained")
    axes = figure.subplots()
    for workers, marker in ((1, "s"), (2, "o")):
        runs = [timing for timing in timings if timing.workers == workers]
        points = [(hours_of_audio(SHAPES[run.shape]), run.first.seconds) for run in runs]
        axes.loglog(*zip(*points, strict=True), marker, label=f"{workers} worker(s)")
        for run, point in zip(runs, points, strict=True):
            axes.annotate(run.shape, point, xytext=(6, -4), textcoords="offset points")
    axes.set(
        xlabel="Hours of audio heard",
        ylabel="Wall time (s)",
        title="Four systems, synthetic voices",
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(lambda value, _: f"{value:g}" if f"{value:g}"[0] in "25" else "")
    axes.margins(0.2)
    axes.grid(alpha=0.3, which="both")
    axes.legend()
    figure.savefig(path, dpi=110)


def main(folder: Path, shapes: list[str], repeats: int) -> None:
    print("| Shape | Speakers | Trials | Workers | Tasks | First run (s) | Again (s) ", end="")
    print("| Worker (MB) | Client (MB) |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    timings = []
    for name in shapes:
        shape = SHAPES[name]
        job = prepare(folder / name, shape)
        turns = [[time_run(job, name, count) for count in shape.workers] for _ in range(repeats)]
        for workers, runs in zip(shape.workers, zip(*turns, strict=True), strict=True):
            timings.append(run := sorted(runs, key=lambda run: run.first.seconds)[repeats // 2])
            cells = [
                name,
                f"{shape.speakers:,}",
                f"{shape.tests * CLAIMS_PER_TEST:,}",
                workers,
                run.tasks,
            ]
            cells += [f"{run.first.seconds:.1f}", f"{run.again.seconds:.1f}"]
            cells += [f"{run.first.child_megabytes:.0f}", f"{run.first.own_megabytes:.0f}"]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
    seconds = {(run.shape, run.workers): run.first.seconds for run in timings}
    for name in shapes:
        if (one := seconds.get((name, 1))) and (two := seconds[name, 2]):
            print(f"\n{name}: speed-up {one / two:.2f}, so {2 * two - one:.1f} s is serial")
    print(f"\nScheduler: {task_rate():.0f} tasks a second")
    (folder / "scaling.json").write_text(json.dumps(timings))
    plot(timings, folder / "scaling.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--repeats", type=int, default=1, help="report the median of so many")
    arguments = parser.parse_args()
    main(arguments.folder, arguments.shapes, arguments.repeats)
