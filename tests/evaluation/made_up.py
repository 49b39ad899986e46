"""Trial lists and scores whose true error rates are known."""

import numpy as np
import pandas as pd

from spkdask.evaluation import build_results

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
    return build_results(scores, trials, systems=systems, noises=noises, snrs=[np.inf, 5, 0])


def clean_results(trials, *scores, **options):
    """One system, named a, b and so on, for each vector of scores."""
    grid = np.array(scores, np.float32)[:, None, None]
    systems = list("abcdef"[: len(scores)])
    return build_results(grid, trials, systems=systems, noises=["none"], snrs=[np.inf], **options)
