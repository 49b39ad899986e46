"""Noisy copies of training speech, from random streams that test noise never uses."""

import numpy as np
import scipy.fft

from spkdask.arrays import Array, Floats
from spkdask.frontend import noise
from spkdask.frontend.level import rms, speech_level
from spkdask.hashing import random_stream

VERSION = 2
SNR_RANGE = (-2, 12)

# Spectral slopes in dB per octave.
HISS, RUMBLE, VOICES = (-2, 2), (-8, -1), (-1, 2)
RIPPLE_DB = 3
LOWEST_HERTZ = 60


def noisy_copy(
    samples: Floats, *, copy: int, seed: int, babble: Floats, sample_rate: int
) -> Floats:
    """Copy number `copy` of an utterance. Of any three in a row, one is in hiss, one in rumble
    and one in babble over rumble.

    `babble` is a `noise.babble_track`, and may be empty. The noise is seeded by the utterance's
    length and the place of its peak, so it is the same under any name, container or gain.
    """
    if not len(samples):
        return samples
    length, peak = len(samples), int(np.argmax(samples))
    rng = random_stream(seed, "training noise", length, peak, copy)
    kind = ("hiss", "rumble", "babble")[(peak + copy) % 3]
    hiss = noise.white(length, sample_rate, rng)
    piece = _recoloured(hiss, HISS if kind == "hiss" else RUMBLE, sample_rate, rng)
    if rng.random() < 0.5:
        piece *= _swell(length, sample_rate, rng)
    if kind == "babble" and len(babble):
        voices = noise.babble(babble, length, rng, talkers=int(rng.integers(4, 12)))
        voices = _recoloured(voices, VOICES, sample_rate, rng)
        piece = noise.mix(voices, piece, snr=rng.uniform(0, 15), level=rms(voices))
    level = speech_level(samples, sample_rate=sample_rate)
    return noise.mix(samples, piece, snr=rng.uniform(*SNR_RANGE), level=level)


def _recoloured(
    sound: Floats, slopes: tuple[float, float], sample_rate: int, rng: np.random.Generator
) -> Floats:
    """`sound` through a random filter: a slope from `slopes`, with a ripple on it."""
    size = scipy.fft.next_fast_len(len(sound), real=True)
    knots = np.geomspace(LOWEST_HERTZ, LOWEST_HERTZ + sample_rate / 2, 9)
    decibels = rng.uniform(*slopes) * np.log2(knots) + rng.normal(0, RIPPLE_DB, len(knots))
    hertz = LOWEST_HERTZ + scipy.fft.rfftfreq(size, 1 / sample_rate)
    gains = _gains(hertz, knots, decibels - decibels.max())
    return scipy.fft.irfft(scipy.fft.rfft(sound, size) * gains, size)[: len(sound)]


def _swell(length: int, sample_rate: int, rng: np.random.Generator) -> Floats:
    """A gain that wanders by 1 to 5 dB, between once in two seconds and eight times a second."""
    step = sample_rate / rng.uniform(0.5, 8)
    knots = np.arange(0, length + step, step)
    return _gains(np.arange(length), knots, rng.normal(0, rng.uniform(1, 5), len(knots)))


def _gains(at: Array, knots: Array, decibels: Array) -> Floats:
    return np.interp(at, knots, 10 ** (decibels / 20)).astype(np.float32)
