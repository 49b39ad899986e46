"""Trial lists and scores whose true error rates are known."""

from itertools import product

import numpy as np
import pandas as pd

from spkdask.evaluation import label_scores

AWKWARD_NAMES = ["<script>", "=1+1", "$x_{", "a|b"]


def make_trials(speakers=12, tests=6, *, same_gender=True):
    """Every model against every test. `speakers` is a count or a list of names."""
    names = [f"s{index:02}" for index in range(speakers)] if isinstance(speakers, int) else speakers
    gender = {name: "fm"[index % 2] for index, name in enumerate(names)}
    rows = [
        (model, f"{speaker}-{test}", model, speaker, gender[model], model == speaker)
        for model in names
        for speaker in names
        for test in range(tests)
        if gender[model] == gender[speaker] or not same_gender
    ]
    text = ["model", "segment", "claimed_speaker", "test_speaker", "gender"]
    return pd.DataFrame(rows, columns=[*text, "target"]).astype(dict.fromkeys(text, "category"))


def make_scores(trials, separations, *, noises=2, snrs=3, seed=0):
    """Unit-variance Gaussian scores. Each system's separation shrinks with every step of SNR."""
    random = np.random.default_rng(seed)
    scores = random.normal(size=(len(separations), noises, snrs, len(trials)))
    means = np.reshape(separations, (-1, 1, 1, 1)) * 0.7 ** np.arange(snrs)[:, None]
    scores += means * trials["target"].to_numpy()
    scores[:, 1:, 0] = scores[:, :1, 0]
    return scores.astype(np.float32)


def make_results(trials, scores=None, *, systems=("good", "poor"), noises=("white", "street")):
    if scores is None:
        scores = make_scores(trials, np.linspace(3, 1.5, len(systems)), noises=len(noises))
    noisy = scores[:, :, 1:].reshape(len(systems), -1, len(trials))
    flat = np.concatenate([scores[:, 0, :1], noisy], axis=1)
    return label_scores(flat, trials, systems=systems, conditions=make_conditions(noises, [5, 0]))


def clean_results(trials, *scores, **options):
    """One system, named a, b and so on, for each vector of scores."""
    flat, systems = np.array(scores, np.float32)[:, None], list("abcdef"[: len(scores)])
    return label_scores(flat, trials, systems=systems, conditions=make_conditions(), **options)


def make_conditions(noises=(), snrs=(), **axes):
    added = [("none", np.inf, "none"), *product(noises, snrs, ["recorded"])]
    rows = [(*noise, *place) for place in product(*axes.values()) for noise in added]
    return pd.DataFrame(rows, columns=["noise", "snr", "noise_origin", *axes])


def flat_scores(trials, conditions, separations=(3, 1.5), *, seed=0):
    """Gaussian scores (system, condition, trial), which noise, channels and brevity make worse."""
    ease = np.where(conditions.snr < np.inf, 0.6 + conditions.snr.clip(0, 20) / 50, 1)
    ease = ease * np.where(conditions.get("channel", "none") == "none", 1, 0.8)
    ease = ease * np.asarray(1 - 1 / conditions.get("test_seconds", np.inf))
    means = np.outer(separations, ease)[..., None] * trials["target"].to_numpy()
    return (np.random.default_rng(seed).normal(size=means.shape) + means).astype(np.float32)


def crossed_results(trials, conditions, *, seed=0, **options):
    scores = flat_scores(trials, conditions, seed=seed)
    return label_scores(scores, trials, systems=["good", "poor"], conditions=conditions, **options)
