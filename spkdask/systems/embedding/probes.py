"""Generated speech on which a network is checked, and the ranges of its layers are measured.

It is the same in every job, so no score depends on what else a job holds.
"""

from functools import cache

import numpy as np
import soxr

from spkdask.arrays import Floats
from spkdask.corpus.voices import draw_session, draw_voice, speak
from spkdask.frontend.filterbank import SAMPLE_RATE, log_powers, mel_powers

COUNT = 8
NOISES = (1e-4, 1e-3, 0.1)


@cache
def probe_features() -> list[Floats]:
    """Both genders, both scales of samples, wide and narrow bands, in quiet and in noise."""
    rng, probes = np.random.default_rng(0), []
    for number in range(COUNT):
        session = draw_session(rng, draw_voice(rng, "fm"[number % 2]))
        session = session._replace(noise=NOISES[number % len(NOISES)])
        samples = speak(rng, session, 2.3 - 0.06 * number, SAMPLE_RATE)
        if number % 4 in (1, 2):
            samples = soxr.resample(soxr.resample(samples, 2, 1), 1, 2)
        powers = mel_powers(samples, window="povey")
        probes.append(log_powers(powers, scale=1 if number % 2 else 2**15))
    return probes
