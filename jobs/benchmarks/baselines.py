"""Time the UBM's EM against scikit-learn, and MFCC against librosa, and print a Markdown table.

python jobs/benchmarks/baselines.py MANIFEST
"""

import argparse
import warnings
from pathlib import Path

import librosa
import numpy as np
from kernels import HEADER, cepstra, read_rows, row
from sklearn.mixture import GaussianMixture
from timing import best_times

from spkdask.arrays import Arrays, Floats
from spkdask.frontend.mfcc import mfcc
from spkdask.frontend.trajectories import with_deltas
from spkdask.systems import mixture

EM_FRAMES = 40_000
ITERATIONS = 3


def em(frames: Floats, components: int) -> str:
    start = mixture.grow(frames, components=components, rng=np.random.default_rng(0))

    def ours() -> Arrays:
        model = start
        for _ in range(ITERATIONS):
            model = mixture.maximise(mixture.statistics(frames, model))
        return model

    def theirs(iterations: int) -> GaussianMixture:
        weights = start["weights"].astype(float)
        return GaussianMixture(
            components,
            covariance_type="diag",
            max_iter=iterations,
            tol=0,
            init_params="random_from_data",
            weights_init=weights / weights.sum(),
            means_init=start["means"],
            precisions_init=1 / start["variances"],
        ).fit(frames)

    # Taking off a fit of one iteration leaves scikit-learn's iterations without its set-up.
    our_time, long, short = best_times(
        ours, lambda: theirs(ITERATIONS + 1), lambda: theirs(1), seconds=0, least=2
    )
    gap = np.median(np.abs(ours()["means"] - theirs(ITERATIONS).means_))
    work = f"EM iteration, {components:,} components, {len(frames):,} frames"
    times = our_time / ITERATIONS, "`GaussianMixture`", (long - short) / ITERATIONS
    return row(work, *times, "4", f"median gap between means {gap:.0e}")


def cepstra_with_deltas(recordings: list[Floats], rate: int) -> str:
    window, hop, n_fft = rate // 50, rate // 100, 256 * rate // 8000

    def ours(samples: Floats) -> Floats:
        return with_deltas(mfcc(samples, sample_rate=rate, n_cepstra=16, n_bands=40), orders=1)

    def theirs(samples: Floats) -> Floats:
        sizes = {"n_fft": n_fft, "win_length": window, "hop_length": hop, "n_mels": 40}
        statics = librosa.feature.mfcc(y=samples, sr=rate, n_mfcc=17, center=False, **sizes)
        return np.vstack([statics, librosa.feature.delta(statics, width=5, mode="nearest")])

    our_time, their_time = best_times(
        lambda: [ours(samples) for samples in recordings],
        lambda: [theirs(samples) for samples in recordings],
    )
    seconds = sum(map(len, recordings)) / rate
    work = f"MFCC with deltas, {rate // 1000} kHz, {seconds:,.0f} s in {len(recordings)} file(s)"
    return row(work, our_time, "librosa", their_time, "2")


def main(manifest: Path) -> None:
    warnings.filterwarnings("ignore", "Best performing initialization did not converge")
    rows = read_rows(manifest, "background")[::8]
    frames = np.random.default_rng(0).permutation(cepstra(rows))[:EM_FRAMES]
    print(HEADER)
    for components in (64, 1024):
        print(em(frames, components), flush=True)
    for rate in (8000, 16_000):
        recordings = [librosa.load(each["path"], sr=rate)[0] for each in rows[:50]]
        print(cepstra_with_deltas(recordings, rate))
        print(cepstra_with_deltas([np.concatenate(recordings)], rate), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    main(parser.parse_args().manifest)
