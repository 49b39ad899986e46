"""Noisy copies of training speech, from random streams that test noise never uses."""

import numpy as np

from spkdask.arrays import Floats
from spkdask.frontend import noise
from spkdask.frontend.level import speech_level
from spkdask.hashing import random_stream

VERSION = 1
SNR_RANGE = (-2, 12)
BABBLE_SHARE = 1 / 3


def noisy_copy(samples: Floats, *, copy: int, seed: int, babble: Floats, sample_rate: int) -> Floats:
    """Copy number `copy` of an utterance, in noise of a random colour or in babble.

    `babble` is a `noise.babble_track`, and may be empty. The noise is seeded by the utterance's
    length and the place of its peak, so it is the same under any name, container or gain.
    """
    if not len(samples):
        return samples
    peak = int(np.argmax(samples))
    rng = random_stream(seed, "training noise", len(samples), peak, copy)
    if len(babble) and rng.random() < BABBLE_SHARE:
        piece = noise.babble(babble, len(samples), rng, talkers=int(rng.integers(4, 12)))
    else:
        knots = np.geomspace(60, sample_rate / 2, 8)
        decibels = np.cumsum(rng.normal(rng.uniform(-6, 1), 4, len(knots)))
        piece = noise.coloured(
            len(samples), sample_rate, rng, lambda f: np.interp(f, knots, 10 ** (decibels / 20))
        )
    level = speech_level(samples, sample_rate=sample_rate)
    return noise.mix(samples, piece, snr=rng.uniform(*SNR_RANGE), level=level)
