"""How often the 95% intervals hold the truth, on scores whose true EER is known.

    python jobs/benchmarks/intervals.py [--simulations 4000]

Each score has unit variance: a part that belongs to its speakers, and noise. Every model meets
every test of its gender. A second system is a little worse, and its scores correlate at 0.7.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import norm

from spkdask.arrays import Array
from spkdask.evaluation.comparison import contrast
from spkdask.evaluation.speakers import Speakers

SPEAKERS = 10, 20, 40, 60
HANDICAP, CORRELATION = 0.4, 0.7
# The distance between the classes, the deviation of the speakers' part, and tests for each.
POPULATIONS = (2.5, 0.6, 10), (3.5, 0.3, 10), (1.5, 0.8, 5)


def same_gender_trials(count: int, tests: int) -> pd.DataFrame:
    claimed, true, test = np.indices((count, count, tests)).reshape(3, -1)
    columns = {"claimed_speaker": claimed, "test_speaker": true, "segment": true * tests + test}
    trials = pd.DataFrame(columns).astype(str).assign(target=claimed == true, gender="")
    return trials[claimed % 2 == true % 2]


def simulate(speakers: Speakers, separation: float, effect: float, seed: int) -> Iterator[Array]:
    """Each system's EER and then its replicates, (system, 1 + replicate), without end."""
    random, target = np.random.default_rng(seed), speakers.target

    def chance() -> Array:
        own, as_model, as_test = random.normal(size=(3, speakers.count))
        impostor = (as_model[speakers.claimed] + as_test[speakers.true]) / np.sqrt(2)
        part = np.where(target, own[speakers.claimed], impostor)
        return effect * part + np.sqrt(1 - effect**2) * random.normal(size=len(target))

    while True:
        first = chance()
        second = CORRELATION * first + np.sqrt(1 - CORRELATION**2) * chance()
        systems = first + separation * target, second + (separation - HANDICAP) * target
        yield np.array([speakers.resample(scores) for scores in systems])


def coverage(count: int, separation: float, effect: float, tests: int, runs: int) -> list[float]:
    """The share of intervals that hold one EER, a mean of two, a difference and a ratio."""
    speakers = Speakers(same_gender_trials(count, tests), seed=0)
    simulations = simulate(speakers, separation, effect, seed=1000 + count)
    a, b = np.stack([next(simulations) for _ in range(runs)], axis=1)
    true_a, true_b = norm.cdf([-separation / 2, (HANDICAP - separation) / 2])
    found = contrast(a[:, 0], b[:, 0], *(speakers.margin(each[:, 1:]) for each in (a, b, a - b)))
    mean = (a + b) / 2
    intervals = [
        (true_a, *speakers.interval(a[:, 0], a[:, 1:])),
        ((true_a + true_b) / 2, *speakers.interval(mean[:, 0], mean[:, 1:])),
        (true_a - true_b, found["difference_low"], found["difference_high"]),
        (true_a / true_b, found["ratio_low"], found["ratio_high"]),
    ]
    return [np.mean((low <= truth) & (truth <= high)) for truth, low, high in intervals]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=4000)
    runs = parser.parse_args().simulations
    print("| True EER | Speakers' share of variance | Speakers | EER | Mean | Difference | Ratio |")
    print("|--:" * 7 + "|")
    for separation, effect, tests in POPULATIONS:
        for count in SPEAKERS:
            shares = coverage(count, separation, effect, tests, runs)
            cells = f"{norm.cdf(-separation / 2):.1%}", f"{effect**2:.0%}", str(count)
            print("|", " | ".join([*cells, *(f"{share:.1%}" for share in shares)]), "|", flush=True)
