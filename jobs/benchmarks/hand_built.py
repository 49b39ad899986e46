"""The peer for the whole job: both papers' systems and baselines, with no spkdask.

    python jobs/benchmarks/hand_built.py MANIFEST

It is written to be as fast as these libraries allow: float32, one decode of each file, one
product for each dictionary and test, nothing stored, and both cores busy. It prints EERs as JSON.
"""

import json
import sys
import warnings
import zlib
from pathlib import Path

import librosa
import numpy as np
import pandas as pd
import scipy.fft
import scipy.ndimage
import scipy.signal
import scipy.sparse
import scipy.special
import soundfile
import spams
from joblib import Parallel, delayed
from sklearn.metrics import roc_curve
from sklearn.mixture import GaussianMixture

RATE, WINDOW, HOP, N_FFT, BANDS = 8000, 160, 80, 256, 40
WARP_FRAMES = 301
SNRS = (5, 0)
GMMS = ("gmm-mfcc", "gmm-plp")


def read(path):
    samples = soundfile.read(path, dtype="float32")[0]
    return samples - samples.mean()


def active_level(samples):
    decay = np.exp(-1 / (0.03 * RATE))
    envelope = scipy.signal.lfilter([(1 - decay) ** 2], [1, -2 * decay, decay**2], np.abs(samples))
    held = scipy.ndimage.maximum_filter1d(envelope[::8], 201, origin=100)
    thresholds = 2.0 ** np.arange(-15, 0)
    shares = np.maximum((held >= thresholds[:, None]).mean(axis=1), 1e-9)
    levels = 10 * np.log10(np.mean(samples**2) / shares)
    margins = np.minimum.accumulate(levels - 20 * np.log10(thresholds))
    return 10 ** (np.interp(-15.9, -margins, levels) / 20)


def filterbanks():
    mel = librosa.filters.mel(sr=RATE, n_fft=N_FFT, n_mels=BANDS, fmin=100).T
    hertz = np.fft.rfftfreq(N_FFT, 1 / RATE)
    emphasis = np.abs(1 - 0.97 * np.exp(-2j * np.pi * hertz / RATE))[:, None] ** 2
    barks = 6 * np.arcsinh(hertz / 600)
    centres = np.linspace(6 * np.arcsinh(100 / 600), barks[-1], BANDS + 2)[1:-1]
    distance = (centres - barks[:, None]) / (centres[1] - centres[0])
    bark = 10 ** np.minimum(0, np.minimum(2.5 * (distance + 0.5), 0.5 - distance))
    squared = (2 * np.pi * 600 * np.sinh(centres / 6)) ** 2
    bark *= (squared + 56.8e6) * squared**2 / ((squared + 6.3e6) ** 2 * (squared + 0.38e9))
    return (mel * emphasis).astype("f"), (bark * (distance >= -1.3) * (distance <= 2.5)).astype("f")


FILTERBANKS = filterbanks()


def plp(bands, order):
    lags = np.fft.irfft(np.pad(np.cbrt(bands), ((1, 1), (0, 0)), "edge"), axis=0)[: order + 1]
    poles, error = np.zeros_like(lags), lags[0].copy()
    for n in range(1, order + 1):
        poles[n] = (lags[n] - (poles[1:n] * lags[n - 1 : 0 : -1]).sum(axis=0)) / error
        poles[1:n] -= poles[n] * poles[n - 1 : 0 : -1]
        error *= 1 - poles[n] ** 2
    cepstra = poles.copy()
    for n in range(2, order + 1):
        cepstra[n] += np.arange(1, n) / n @ (cepstra[1:n] * poles[n - 1 : 0 : -1])
    return cepstra.astype("f")


def warp(tracks):
    """Ranks in a sliding window, which at either end is one sort."""
    count = tracks.shape[1]
    size = min(WARP_FRAMES, count)
    ranks = np.empty(tracks.shape, np.int32)
    np.put_along_axis(ranks[:, -size:], tracks[:, -size:].argsort(), np.arange(size)[None], 1)
    if count > size:
        half = size // 2
        ranks[:, :half] = tracks[:, :size].argsort().argsort()[:, :half]
        windows = np.lib.stride_tricks.sliding_window_view(tracks, size, axis=1)
        for track, window, out in zip(tracks, windows, ranks, strict=True):
            out[half:-half] = (window < track[half:-half, None]).sum(axis=1, dtype=np.int16)
    return scipy.special.ndtri((np.arange(size) + 0.5) / size).astype("f")[ranks.T.copy()]


def features(samples):
    frames = librosa.util.frame(samples, frame_length=WINDOW, hop_length=HOP, axis=0)
    energies = np.einsum("ij,ij->i", frames, frames) + np.float32(1e-10)
    decibels = 10 * np.log10(energies)
    floor, loud = np.quantile(decibels, [0.05, 0.98])
    speech = decibels >= max(floor + 0.35 * (loud - floor), loud - 28)
    power = np.abs(scipy.fft.rfft(frames * np.hamming(WINDOW).astype("f"), N_FFT)) ** 2
    mel, bark = ((power @ filters).T + np.float32(1e-10) for filters in FILTERBANKS)
    floor = np.float32(1e-6 * energies.max() / WINDOW)
    found = {"atbc": frames[speech] / np.sqrt(energies[speech, None])}
    for name, statics in zip(
        GMMS, (librosa.feature.mfcc(S=np.log(mel + floor), n_mfcc=17), plp(bark, 12)), strict=True
    ):
        statics[0] = decibels
        tracks = [statics]
        for _ in range(1 if name == "gmm-mfcc" else 2):
            tracks.append(scipy.ndimage.correlate1d(tracks[-1], [-2, -1, 0, 1, 2], mode="nearest"))
        found[name] = warp(np.vstack(tracks)[:, speech])
    return found


def speaker_features(paths):
    each = [features(read(path)) for path in paths]
    return {name: np.concatenate([found[name] for found in each]) for name in each[0]}


def cepstra_and_some_frames(paths):
    found = speaker_features(paths)
    return found | {"atbc": found["atbc"][::7].copy()}


def learn_atbc(frames):
    phases = np.pi * np.outer(np.arange(WINDOW), np.arange(86)) / 86
    start = np.hstack([np.cos(phases), np.sin(phases[:, 1:])]).astype("f")
    start = np.asfortranarray(start / np.linalg.norm(start, axis=0))
    options = {"lambda1": 0.1, "iter": 200, "batchsize": 512, "numThreads": 1, "verbose": False}
    return spams.trainDL(frames.T, D=start, **options)


def tuned_sum(frames, atoms):
    codes = spams.lasso(frames.T, D=np.array(atoms, order="F"), lambda1=0.1, numThreads=1)
    return np.bincount(codes.indices, np.abs(codes.data) ** (2 / 50), 171)


def train_ubm(frames):
    warnings.simplefilter("ignore")
    options = {"covariance_type": "diag", "reg_covar": 0.01, "tol": 0, "warm_start": True}
    ubm = GaussianMixture(
        512, init_params="random_from_data", max_iter=8, random_state=0, **options
    )
    ubm.fit(np.random.default_rng(0).permutation(frames)[:50_000])
    return ubm.set_params(max_iter=4).fit(frames)  # `fit` ends with a fifth pass of its own


def enrol(cepstra, paths, ubms, atoms):
    """A speaker's ATBC statistics and, if there are UBMs to adapt, their other models."""
    raw = [
        librosa.util.frame(read(path), frame_length=WINDOW, hop_length=HOP, axis=0)
        for path in paths
    ]
    model = {"atbc": np.zeros(171), "frames": 0}
    for frames in raw:
        energies = np.einsum("ij,ij->i", frames, frames) + np.float32(1e-10)
        floor, loud = np.quantile(energies, [0.05, 0.98])
        speech = energies >= max(floor**0.65 * loud**0.35, loud * 10**-2.8)
        model["atbc"] += tuned_sum(frames[speech] / np.sqrt(energies[speech, None]), atoms)
        model["frames"] += speech.sum()
    for name, ubm in ubms.items():
        posteriors = ubm.predict_proba(cepstra[name])
        counts = posteriors.sum(axis=0)[:, None]
        means = (posteriors.T @ cepstra[name] + 16 * ubm.means_) / (counts + 16)
        slopes = (means - ubm.means_) * ubm.precisions_
        offsets = -0.5 * (slopes * (means + ubm.means_)).sum(axis=1)
        model[name] = np.column_stack([offsets, slopes]).astype("f").ravel()
    return model


def learn_speaker_atoms(frames):
    options = {"lambda1": 1, "iter": 100, "batchsize": 512, "numThreads": 1, "verbose": False}
    atoms = spams.trainDL(
        np.array(frames.T, order="F"), K=256, mode=spams.spams_wrap.SPARSITY, **options
    )
    return atoms / np.linalg.norm(atoms, axis=0)


def gmm_scores(frames, natural, shifts):
    extended = np.insert(frames, 0, 1, axis=1)
    densities = np.hstack([extended, frames**2]) @ natural
    rows = np.arange(len(frames))
    best, top = np.empty((5, len(frames)), np.int32), np.empty((5, len(frames)), "f")
    for rank in range(5):  # five arg-maxes beat one argpartition
        best[rank] = densities.argmax(axis=1)
        top[rank], densities[rows, best[rank]] = densities[rows, best[rank]], -np.inf
    width = extended.shape[1]
    columns = (best[..., None] * width + np.arange(width, dtype=np.int32)).ravel()
    starts = np.arange(0, len(columns) + 1, width, dtype=np.int32)
    picked = scipy.sparse.csr_array(
        (np.tile(extended.ravel(), 5), columns, starts), (best.size, len(shifts))
    )
    ratios = (picked @ shifts).reshape(5, len(frames), -1) + (top - top[0])[..., None]
    return np.log(np.exp(ratios).sum(axis=0) + 1e-30).mean(axis=0)


def maxpool_scores(frames, dictionaries, claims):
    """With one atom a frame, a bare product is faster than `spams.omp`."""
    rows = np.arange(len(frames))
    atoms, sizes = np.empty((2, len(dictionaries), len(frames)))
    for at, dictionary in enumerate(dictionaries):
        products = np.abs(frames @ dictionary)
        atoms[at] = best = products.argmax(axis=1)
        sizes[at] = products[rows, best]
    rival = claims + sizes[claims:].argmax(axis=0)
    wins = sizes[:claims] > sizes[rival, rows]
    cells = np.where(wins, atoms[:claims], (rival - claims + 1) * 256 + atoms[rival, rows])
    pooled = np.zeros((claims, 11, 256))
    cells = cells.astype(int) + 11 * 256 * np.arange(claims)[:, None]
    np.maximum.at(
        pooled.ravel(), cells.ravel(), np.maximum(sizes[:claims], sizes[rival, rows]).ravel()
    )
    logs = np.log2(pooled + 1)
    divergences = ((pooled[:, :1] + 1) * (logs[:, :1] - logs[:, 1:])).sum(axis=2)
    return divergences.min(axis=1) / pooled.sum(axis=(1, 2))


def score(paths, panel, noises):
    """(tests, conditions, systems, claims)"""
    claims, scores = panel["claims"], []

    def t_norm(raw):
        return (raw[:claims] - raw[claims:].mean()) / raw[claims:].std()

    for path in paths:
        clean, rng = read(path), np.random.default_rng(zlib.crc32(Path(path).name.encode()))
        level, heard = active_level(clean), [clean]
        for noise in noises:
            piece = noise.take(rng.integers(len(noise)) + np.arange(len(clean)), mode="wrap")
            heard += [
                clean + piece * np.float32(level / piece.std() / 10 ** (snr / 20)) for snr in SNRS
            ]
        for found in map(features, heard):
            expectation = tuned_sum(found["atbc"], panel["atoms"]) / len(found["atbc"])
            scores.append(
                [
                    maxpool_scores(found["gmm-mfcc"], panel["maxpool"], claims),
                    t_norm(panel["atbc"] @ (expectation - panel["mean"])),
                    *(t_norm(gmm_scores(found[name], *panel[name])) for name in GMMS),
                ]
            )
    return np.reshape(scores, (len(paths), -1, 4, claims))


def natural_parameters(ubm):
    spread = (np.log(ubm.covariances_) + ubm.means_**2 * ubm.precisions_).sum(axis=1)
    parts = [np.log(ubm.weights_) - spread / 2, ubm.means_ * ubm.precisions_, -ubm.precisions_ / 2]
    return np.column_stack(parts).astype("f").T


def equal_error_rate(scores, target):
    false_accepts, hits, _ = roc_curve(target, scores)
    return float(np.interp(0, false_accepts + hits - 1, false_accepts))


def main(manifest):
    rows = pd.read_csv(manifest, dtype=str)
    rows["path"] = [str(manifest.parent / path) for path in rows.path]
    tests = rows[rows.role == "test"]
    people = (
        rows[rows.role != "test"]
        .groupby("speaker")
        .agg({"path": list, "role": "first", "gender": "first"})
    )
    background = people.index[people.role == "background"]
    noises = [np.random.default_rng(0).standard_normal(120 * RATE, "f")]
    noises += [read(manifest.parent / "noise" / f"{name}.ogg") for name in ("street", "cafe")]
    with Parallel(n_jobs=-1) as parallel:

        def over(function, arguments):
            return parallel(delayed(function)(*each) for each in arguments)

        found = pd.Series(over(cepstra_and_some_frames, zip(people.path)), people.index)

        def pooled(name, speakers):
            return np.concatenate([each[name] for each in found[speakers]])

        kinds = [(gender, name) for gender in "fm" for name in GMMS]
        training = [
            delayed(train_ubm)(pooled(name, background[people.gender[background] == g]))
            for g, name in kinds
        ]
        *trained, atoms = parallel([*training, delayed(learn_atbc)(pooled("atbc", background))])
        ubms = dict(zip(kinds, trained, strict=True))
        modelled = (people.role == "enrol") | (found.map(lambda each: len(each[GMMS[0]])) > 4500)
        to_adapt = [
            {name: ubms[g, name] for name in GMMS if wanted}
            for g, wanted in zip(people.gender, modelled, strict=True)
        ]
        models = pd.Series(
            over(enrol, zip(found, people.path, to_adapt, [atoms] * len(people), strict=True)),
            people.index,
        )
        mean = sum(m["atbc"] for m in models[background]) / sum(
            m["frames"] for m in models[background]
        )
        scores, target = [], []
        for gender in "fm":
            alike = people[modelled & (people.gender == gender)].sort_values(
                "role", ascending=False
            )
            claims = alike.index[alike.role == "enrol"]
            directions = np.array([m["atbc"] / m["frames"] - mean for m in models[alike.index]])
            frames = [(each["gmm-mfcc"],) for each in found[alike.index[: len(claims) + 10]]]
            panel = {
                "claims": len(claims),
                "atoms": atoms,
                "mean": mean,
                "atbc": directions / np.linalg.norm(directions, axis=1, keepdims=True),
                "maxpool": over(learn_speaker_atoms, frames),
            }
            for name in GMMS:
                shifts = np.column_stack([model[name] for model in models[alike.index]])
                panel[name] = natural_parameters(ubms[gender, name]), shifts
            own = tests[tests.gender == gender]
            lots = [(lot, panel, noises) for lot in np.array_split(own.path.to_numpy(), 16)]
            scores.append(np.concatenate(over(score, lots)).transpose(2, 1, 0, 3).reshape(4, 7, -1))
            target.append((own.speaker.to_numpy()[:, None] == claims.to_numpy()).ravel())
    by_system = zip(("maxpool", "atbc", *GMMS), np.concatenate(scores, axis=2), strict=True)
    target = np.concatenate(target)
    print(
        json.dumps(
            {name: [equal_error_rate(row, target) for row in each] for name, each in by_system}
        )
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
