"""Time spkdask.sparse against SPAMS and BLAS on real frames, and print a Markdown table.

    python jobs/benchmarks/kernels.py MANIFEST

The manifest needs two minutes each of 11 or more enrolled speakers, and 40 minutes of others.
"""

import argparse
import csv
import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import librosa
import numpy as np
import spams
from threadpoolctl import threadpool_limits
from timing import best_times

from spkdask.arrays import Array, Floats
from spkdask.frontend.framing import framed
from spkdask.sparse import Coder, lasso, learn_dictionary, omp, pooled_codes
from spkdask.systems.atbc import sines_and_cosines
from spkdask.systems.maxpool import MaxPool

UTTERANCE = 700  # frames
HELD_OUT = 2000
SPAMS_BATCH = 512
SPAMS_BATCHES = (25, 100, 400)

HEADER = """| Work | Ours (ms) | Peer | Peer (ms) | Speed ratio | Target | Ours and the peer's |
|---|--:|---|--:|--:|--:|---|"""

Options = dict[str, float]


def read_rows(manifest: Path, role: str) -> list[dict[str, str]]:
    with manifest.open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["role"] == role]
    rows.sort(key=lambda row: (row["speaker"], row["id"]))
    return [row | {"path": str(manifest.parent / row["path"])} for row in rows]


def cepstra(rows: Iterable[dict[str, str]]) -> Floats:
    features = (MaxPool().features(librosa.load(row["path"], sr=8000)[0]) for row in rows)
    return np.concatenate([each["frames"] for each in features if each])


def raw_frames(rows: list[dict[str, str]], count: int, sample_rate: int) -> Floats:
    """Unit frames of 20 ms, shuffled."""
    random, parts = np.random.default_rng(0), []
    for row in random.permutation(rows):
        frames = framed(librosa.load(row["path"], sr=sample_rate)[0], sample_rate=sample_rate)
        parts.append(unit(frames[np.abs(frames).max(axis=1) > 1e-4]))
        if sum(map(len, parts)) >= count:
            break
    return random.permutation(np.concatenate(parts))[:count]


def unit(rows: Array) -> Floats:
    return np.ascontiguousarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)


def our_codes(frames: Floats, atoms: Floats, options: Options) -> Array:
    return (lasso if "penalty" in options else omp)(frames, atoms, **options)


def spams_codes(frames: Floats, atoms: Floats, options: Options) -> Array:
    if "penalty" in options:
        return spams.lasso(frames.T, D=atoms.T, lambda1=options["penalty"], numThreads=1).T
    # Without `eps`, spams.omp returns no atoms at all.
    return spams.omp(frames.T, atoms.T, L=options["n_nonzero"], eps=0.0, numThreads=1).T


def spams_dictionary(frames: Floats, n_atoms: int, options: Options, batches: int) -> Floats:
    mode = spams.PENALTY if "penalty" in options else spams.spams_wrap.SPARSITY
    [sparsity] = options.values()
    settings = {"batchsize": SPAMS_BATCH, "iter": batches, "numThreads": 1, "verbose": False}
    return unit(spams.trainDL(frames.T, K=n_atoms, lambda1=sparsity, mode=mode, **settings).T)


def objective(frames: Floats, atoms: Floats, codes: Array, options: Options) -> float:
    codes = codes.astype(float)
    error = np.square(frames - codes @ atoms).sum() / 2
    return (error + options.get("penalty", 0) * np.abs(codes.data).sum()) / len(frames)


def describe(shape: tuple[int, ...], options: Options) -> str:
    [(name, value)] = options.items()
    return f"{shape[1]} × {shape[0]:,}, {name} {value}"


def row(work: str, ours: float, peer: str, theirs: float, target: str, check: str = "") -> str:
    times = f"{ours * 1e3:.3g} | {peer} | {theirs * 1e3:.4g} | {theirs / ours:.2f}"
    return f"| {work} | {times} | {target} | {check} |"


def coding(frames: Floats, atoms: Floats, options: Options, target: str = "", on: str = "") -> str:
    rivals = [partial(codes, frames, atoms, options) for codes in (our_codes, spams_codes)]
    ours, theirs = (run() for run in rivals)
    gap = objective(frames, atoms, ours, options) / objective(frames, atoms, theirs, options) - 1
    check = f"{ours.nnz / len(frames):.1f} and {theirs.nnz / len(frames):.1f} atoms a frame"
    if "penalty" in options:
        same = np.mean((ours.toarray() != 0) == (theirs.toarray() != 0))
        name, check = "lasso", f"objective {100 * gap:+.0e}%, same zeros {same:.4%}"
    else:  # spams.omp is orthogonal least squares, which picks other atoms
        name, check = "omp", f"{check}, error {gap:+.1%}"
    work = f"{name}, {describe(atoms.shape, options)}{on}, {len(frames):,} frames"
    our_time, their_time = best_times(*rivals)
    return row(work, our_time, f"`spams.{name}`", their_time, target, check)


def one_atom(frames: Floats, atoms: Floats) -> str:
    product = partial(np.matmul, frames, atoms.T, np.empty((len(frames), len(atoms)), np.float32))
    ours, theirs = best_times(partial(omp, frames, atoms, n_nonzero=1), product)
    work = f"omp, {describe(atoms.shape, {'n_nonzero': 1})}, {len(frames):,} frames"
    return row(work, ours, "bare product", theirs, "0.71")


def learning(frames: Floats, n_atoms: int, options: Options) -> Iterator[str]:
    """For runs of SPAMS of several lengths, our shortest run that is as good on held-out frames."""
    held_out, frames = frames[:HELD_OUT], frames[HELD_OUT:]

    def loss(atoms: Floats) -> float:
        return objective(held_out, atoms, Coder(atoms, **options)(held_out), options)

    def ours(visits: int) -> Floats:
        rounds = math.ceil(visits / len(frames))
        return learn_dictionary(frames[:visits], n_atoms=n_atoms, rounds=rounds, **options)

    for batches in SPAMS_BATCHES:
        theirs = partial(spams_dictionary, frames, n_atoms, options, batches)
        goal = loss(theirs())
        for visits in (round(8000 * 1.4**step) for step in range(13)):
            if (reached := loss(ours(visits))) <= goal:
                break
        our_time, their_time = best_times(partial(ours, visits), theirs, seconds=0, least=2)
        yield row(
            f"learning, {describe((n_atoms, frames.shape[1]), options)}",
            our_time,
            f"`spams.trainDL`, {batches} batches",
            their_time,
            "3" if reached <= goal else "3 (objective not reached)",
            f"held-out objective {reached:.4f} and {goal:.4f}",
        )


def claims_and_cohort(dictionaries: list[Floats]) -> Array:
    return np.array([[claim, *range(10)] for claim in range(10, len(dictionaries))])


def cohort_scoring(frames: Floats, dictionaries: list[Floats]) -> str:
    groups, square = claims_and_cohort(dictionaries), np.ones((1536, 1536), np.float32)
    ours, sgemm = best_times(
        partial(pooled_codes, frames, dictionaries, groups),
        partial(np.matmul, square, square, np.empty_like(square)),
    )
    needed, rate = 2 * len(frames) * np.size(dictionaries), 2 * len(square) ** 3 / sgemm
    work = f"cohort scoring, {len(groups)} claims and 10 rivals, {len(frames)} frames"
    check = f"{needed / ours / 1e9:.0f} and {rate / 1e9:.0f} GFLOP/s"
    return row(work, ours, "its products at sgemm's rate", needed / rate, "0.7", check)


def joint_coding(frames: Floats, dictionaries: list[Floats], options: Options) -> str:
    groups = claims_and_cohort(dictionaries)[:3]
    joined = [np.concatenate([dictionaries[index] for index in group]) for group in groups]
    ours, theirs = best_times(
        partial(pooled_codes, frames, dictionaries, groups, **options),
        lambda: [spams_codes(frames, atoms, options) for atoms in joined],
    )
    work = f"joint coding, {describe(joined[0].shape, options)}, {len(groups)} claims"
    return row(work, ours, "SPAMS, claim by claim", theirs, "")


def table(manifest: Path) -> Iterator[str]:
    yield HEADER
    background = read_rows(manifest, "background")
    raw = raw_frames(background, 200_000 + HELD_OUT, 8000)
    test, train, start = raw[:HELD_OUT], raw[HELD_OUT:], sines_and_cosines(171, 160)
    for options in ({"penalty": 0.1}, {"penalty": 0.03}):
        ours = learn_dictionary(train, n_atoms=171, start=start, rounds=1, **options)
        yield coding(test, ours, options, "5", ", our atoms")
        yield coding(test, spams_dictionary(train, 171, options, 50), options, "5", ", SPAMS's")

    by_speaker = groupby(read_rows(manifest, "enrol"), key=lambda row: row["speaker"])
    speakers = [cepstra(rows) for _, rows in islice(by_speaker, 40)]
    dictionaries = [learn_dictionary(frames, n_atoms=256) for frames in speakers]
    for frames in (speakers[0], speakers[0][:UTTERANCE]):
        yield one_atom(frames, dictionaries[1])
        yield from (coding(frames, dictionaries[1], {"n_nonzero": n}, "5") for n in (5, 10))
    yield cohort_scoring(speakers[0][:UTTERANCE], dictionaries)
    for options in ({"n_nonzero": 1}, {"n_nonzero": 5}):
        yield from learning(np.random.default_rng(0).permutation(speakers[0]), 256, options)
    yield from learning(raw, 171, {"penalty": 0.1})

    large = learn_dictionary(np.concatenate(speakers[1:5]), n_atoms=1024)
    yield coding(speakers[0], large, {"n_nonzero": 5})
    yield coding(test, learn_dictionary(train[:20_000], n_atoms=1024), {"penalty": 0.1})
    wide, start = raw_frames(background, 20_000, 16_000), sines_and_cosines(342, 320)
    atoms = learn_dictionary(wide[HELD_OUT:], n_atoms=342, penalty=0.1, start=start, rounds=2)
    yield coding(wide[:HELD_OUT], atoms, {"penalty": 0.1}, on=", 16 kHz")
    for options in ({"n_nonzero": 5}, {"penalty": 1.0}):
        yield joint_coding(speakers[0][:UTTERANCE], dictionaries, options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="a CSV file with id, path, speaker and role")
    with threadpool_limits(1):
        for line in table(parser.parse_args().manifest):
            print(line, flush=True)
