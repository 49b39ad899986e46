"""Time and memory at VoxCeleb's size, on synthetic voices.

    python jobs/benchmarks/voxceleb.py FOLDER lists [--systems robust ivector] [--models N N]
    python jobs/benchmarks/voxceleb.py FOLDER million
    python jobs/benchmarks/voxceleb.py FOLDER long

`lists` makes every utterance a model and a test, with four scattered trials each and opaque ids.
`million` checks and plans a large background. `long` puts three hours in each role.
"""

import argparse
import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from processes import SPKDASK, Usage, measure

import spkdask
from spkdask.corpus import synthesize
from spkdask.hashing import digest

RATE = 8000
UTTERANCE_SECONDS = 1.5
TRIALS_PER_MODEL = 4
MILLION, SOURCES = 1_000_000, 1000


def voices(folder: Path) -> pd.DataFrame:
    sizes = {"enrol_seconds": 40, "test_seconds": 8, "background_seconds": 30}
    synthesize(folder / "voices", speakers=125, background_speakers=60, tests=SOURCES, **sizes)
    rows = pd.read_csv(folder / "voices/corpus.csv")
    return rows.assign(path=f"{folder}/voices/" + rows.path)


def write_job(folder: Path, rows: pd.DataFrame, tables: str, trials: str = "") -> Path:
    folder.mkdir(exist_ok=True)
    rows.to_csv(folder / "corpus.csv", index=False)
    (job := folder / "job.toml").write_text(f'[corpus]\nmanifest = "corpus.csv"\n{trials}{tables}')
    return job


def run(job: Path) -> tuple[Usage, float]:
    """From an empty store, whose gigabytes it also returns."""
    shutil.rmtree(out := job.parent / "run", ignore_errors=True)
    usage = measure(*SPKDASK, "run", job, "--out", out)
    size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file()) / 1e9
    shutil.rmtree(out)
    return usage, size


def utterances(folder: Path, rows: pd.DataFrame, count: int) -> pd.DataFrame:
    """Files cut at different places from each speaker's speech. Fewer are a part of more."""
    speakers, made = rows[rows.role != "background"].groupby(["speaker", "gender"]).path, []
    for (speaker, gender), paths in speakers:
        speech = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in paths])
        length = round(UTTERANCE_SECONDS * RATE)
        starts = np.random.default_rng(0).permutation(len(speech) - length)
        for start in starts[: count // len(speakers)].tolist():
            name = digest(speaker, start)
            if not (path := folder / "utterances" / name[:2] / f"{name}.wav").exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                soundfile.write(path, speech[start : start + length], RATE)
            made.append((name, path, speaker, gender))
    table = pd.DataFrame(made, columns=["id", "path", "speaker", "gender"])
    return table.assign(role="test", set="synthetic")


def scattered_trials(tests: pd.DataFrame) -> pd.DataFrame:
    """Half are of the model's own speaker, and half of anyone."""
    rng, each = np.random.default_rng(0), len(tests) // tests.speaker.nunique()
    model = np.repeat(np.arange(len(tests)), TRIALS_PER_MODEL)
    own = model // each * each + (model + rng.integers(1, each, len(model))) % each
    anyone = (model + rng.integers(1, len(tests), len(model))) % len(tests)
    test, ids = np.where(np.arange(len(model)) % 2, own, anyone), tests.id.to_numpy()
    labels = np.where(model // each == test // each, "target", "nontarget")
    return pd.DataFrame({"model": ids[model], "test": ids[test], "label": labels}).drop_duplicates()


def lists(folder: Path, systems: list[str], sizes: list[int], network: str | None) -> None:
    rows = voices(folder)
    print(
        "| System | Models | Trials | Seconds | CPU (s) | Worker (MB) | Client (MB) | Store (GB) |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for system, size in ((system, size) for system in systems for size in sizes):
        tests = utterances(folder, rows, size)
        table = f"[systems.{system}]\n" + (
            f'network = "{network}"\nfrontend = "3d-speaker"\n' if system == "embedding" else ""
        )
        corpus = pd.concat([rows[rows.role == "background"], tests])
        job = write_job(folder / "lists", corpus, table, 'trials = "trials.txt"\n')
        (trials := scattered_trials(tests)).to_csv(
            job.parent / "trials.txt", sep=" ", header=False, index=False
        )
        usage, gigabytes = run(job)
        figures = (
            len(tests),
            len(trials),
            usage.seconds,
            usage.cpu_seconds,
            usage.child_megabytes,
            usage.own_megabytes,
        )
        print(
            f"| {system} | {' | '.join(f'{each:,.0f}' for each in figures)} | {gigabytes:.1f} |",
            flush=True,
        )


def million(folder: Path) -> None:
    """Each utterance has a file of its own, linked to one of a thousand, and a start of its own."""
    rows = voices(folder)
    sources, numbers = rows[rows.role == "test"].path.tolist(), np.arange(MILLION)
    paths = [f"{folder}/links/{at // SOURCES}/{at}.wav" for at in range(MILLION)]
    for at, path in enumerate(paths):
        if not os.path.exists(path):  # noqa: PTH110
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            os.link(sources[at % SOURCES], path)
    background = pd.DataFrame({"id": list(map(digest, paths)), "path": paths, "role": "background"})
    background["speaker"] = [f"id{at:05}" for at in numbers % 6000]
    background["session"] = numbers // 6000 % 20
    background["gender"] = np.where(numbers % 2, "f", "m")
    background["start"] = numbers // SOURCES / RATE
    enrolled = rows[rows.role == "enrol"]
    tests = enrolled.drop_duplicates("speaker")
    corpus = pd.concat([background, enrolled.drop(tests.index), tests.assign(role="test")])
    tables = "[systems.robust]\n[systems.gmm-mfcc]\n[systems.ivector]\n"
    shutil.rmtree(folder / "million", ignore_errors=True)
    usage = measure(sys.executable, __file__, write_job(folder / "million", corpus, tables), "plan")
    print(f"{usage.output}Client and scheduler: {usage.own_megabytes:.0f} MB")
    print(f"Worker: {usage.child_megabytes:.0f} MB")


def plan(job: Path) -> None:
    """Check and plan as a run does, and give the graph to the scheduler while its workers idle."""
    from spkdask.pipeline.clusters import local_client
    from spkdask.pipeline.graph import build_graph, task_keys
    from spkdask.pipeline.running import _driver

    def lap(name: str, start: float) -> float:
        print(f"{name}: {time.perf_counter() - start:.1f} s")
        return time.perf_counter()

    start = time.perf_counter()
    with _driver(spkdask.load_job(job), job.parent / "run", None, local_client, "plan") as driver:
        start = lap("Checked", start)
        planned = driver.plan()
        for write in planned.imports:
            write()
        keys = task_keys(planned.tasks, site := planned.site(), 0)
        lap(f"Planned {len(keys):,} tasks", start)
        client = driver.cluster.client
        client.run(lambda dask_worker: setattr(dask_worker.state, "nthreads", 0))
        start = time.perf_counter()
        futures = client.get(build_graph(keys, site, set()), list(keys.values()), sync=False)
        while len(client.cluster.scheduler.tasks) < len(futures):
            time.sleep(0.05)
        lap("Taken by the scheduler", start)


def long(folder: Path) -> None:
    rows = voices(folder).groupby("role").head(100)
    rows = rows[(rows.role == "background") | rows.speaker.isin(rows[rows.role == "enrol"].speaker)]
    hours = rows.groupby("role").head(1).assign(id=lambda first: "long-" + first.role)
    for at, row in hours.iterrows():
        hours.loc[at, "path"] = path = f"{folder}/{row.id}.wav"
        speech = soundfile.read(row.path, dtype="int16")[0]
        soundfile.write(path, np.resize(speech, 3 * 3600 * RATE), RATE)
    systems = ("robust", "gmm-mfcc", "maxpool", "atbc", "ivector")
    tables = '[noise]\nsnr = 5\nsources = { white = "white" }\n'
    tables += "".join(f"[systems.{system}]\n" for system in systems)
    usage, _ = run(write_job(folder / "long", pd.concat([rows, hours]), tables))
    print(
        f"{usage.seconds:.0f} s; worker {usage.child_megabytes:.0f} MB, "
        f"client {usage.own_megabytes:.0f} MB"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("what", choices=["lists", "million", "long", "plan"])
    parser.add_argument("--systems", nargs="+", default=["robust", "ivector"])
    parser.add_argument("--models", nargs="+", type=int, default=[14_500, 145_000])
    parser.add_argument("--network", help="3D-Speaker's ONNX file, for the system embedding")
    arguments = parser.parse_args()
    place = arguments.folder.absolute()
    if arguments.what == "lists":
        lists(place, arguments.systems, arguments.models, arguments.network)
    else:
        {"million": million, "long": long, "plan": plan}[arguments.what](place)
