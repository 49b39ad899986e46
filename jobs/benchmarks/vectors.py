"""Time the i-vector E-step beside batched NumPy, and look up a million imported vectors.

python jobs/benchmarks/vectors.py
"""

import struct
import tempfile
from pathlib import Path

import numpy as np
import psutil
from timing import best_times, cpu_seconds

from spkdask.systems import variability
from spkdask.systems.imported import Imported

COMPONENTS, WIDTH, RANK, PIECES = 128, 34, 300, 64
VECTORS, SIZE = 1_000_000, 192


def expectation_step(rng: np.random.Generator) -> None:
    loadings = 0.02 * rng.standard_normal((RANK, COMPONENTS * WIDTH), np.float32)
    counts = rng.gamma(1, 2, (PIECES, COMPONENTS)).astype(np.float32)
    sums = rng.standard_normal((PIECES, COMPONENTS * WIDTH), np.float32)
    extractor = variability.make_extractor(loadings, COMPONENTS)
    squares = np.array([block @ block.T for block in np.hsplit(loadings, COMPONENTS)])

    def plain() -> object:
        covariances = np.linalg.inv(np.eye(RANK, dtype="f4") + np.tensordot(counts, squares, 1))
        means = covariances @ (sums @ loadings.T)[:, :, None]
        return np.tensordot(counts.T, covariances + means * means.mT, 1), means[:, :, 0].T @ sums

    ours, theirs = best_times(lambda: variability.expectations(counts, sums, extractor), plain)
    print(f"E-step: {1000 * ours / PIECES:.1f} ms a piece, {theirs / ours:.1f} times NumPy's speed")


def imported(rng: np.random.Generator, folder: Path) -> None:
    ids = [f"id{number // 100:05}-{number:07}" for number in range(VECTORS)]
    vector = b"\0BFV \4" + struct.pack("<i", SIZE) + rng.random(SIZE, np.float32).tobytes()
    with (folder / "x.ark").open("wb") as ark, (folder / "x.scp").open("w") as scp:
        for name in ids:
            ark.write(f"{name} ".encode())
            scp.write(f"{name} x.ark:{ark.tell()}\n")
            ark.write(vector)
    system, memory = Imported(vectors=str(folder / "x.scp")), psutil.Process().memory_info
    before = memory().rss
    indexing, reading = cpu_seconds(system.check), cpu_seconds(lambda: system.require_ids(ids))
    held = (memory().rss - before) / 1e6
    print(f"{VECTORS:,} vectors: {indexing:.0f} s to index, {reading:.0f} s to read, {held:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        imported(np.random.default_rng(0), Path(scratch))
    expectation_step(np.random.default_rng(0))
