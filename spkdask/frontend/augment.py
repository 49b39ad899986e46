"""Noises, rooms and lines for training speech, from random streams that tests never use."""

import numpy as np
import scipy.fft

from spkdask.arrays import Array, Floats
from spkdask.frontend import noise
from spkdask.frontend.filters import band_limited, simulated_response
from spkdask.frontend.level import rms, speech_level
from spkdask.hashing import random_stream

SNR_RANGE = (-2, 12)
LIGHT_SNR_RANGE = (6, 20)  # on top of a room and a line

# Spectral slopes in dB per octave.
HISS, RUMBLE, VOICES = (-2, 2), (-8, -1), (-1, 2)
ROOM, REFLECTIONS, HANDSET, CODING = (-1, 1), (-2, 1), (-1, 2), (-6, 0)
RIPPLE_DB = 3
LOWEST_HERTZ = 60

RT60_RANGE, DRR_RANGE = (0.25, 2.0), (-15, 6)
LOW_EDGES, HIGH_EDGES = (150, 400), (3000, 3900)
CODING_SNRS = (10, 25)


def stream(samples: Floats, seed: int, purpose: str, copy: int) -> np.random.Generator:
    """Seeded by a length and the place of a peak: the same under any name, container or gain."""
    return random_stream(seed, purpose, len(samples), int(np.argmax(samples)), copy)


def noisy_copy(
    samples: Floats,
    *,
    copy: int,
    seed: int,
    babble: Floats,
    sample_rate: int,
    snrs: tuple[float, float] = SNR_RANGE,
) -> Floats:
    """Copy number `copy` of an utterance. Of any three in a row, one is in hiss, one in rumble
    and one in babble over rumble.

    `babble` is a `noise.babble_track`, and may be empty.
    """
    if not len(samples):
        return samples
    length, peak = len(samples), int(np.argmax(samples))
    rng = stream(samples, seed, "training noise", copy)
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
    return noise.mix(samples, piece, snr=rng.uniform(*snrs), level=level)


def random_room(sample_rate: int, rng: np.random.Generator) -> Floats:
    """The impulse response of a room, with a colour of its own and another for its reflections."""
    rt60 = float(np.exp(rng.uniform(*np.log(RT60_RANGE))))
    response = simulated_response(rt60, 0, sample_rate, rng)
    response[0] = 0
    response = _recoloured(response, REFLECTIONS, sample_rate, rng)
    response[0] = np.linalg.norm(response) * 10 ** (rng.uniform(*DRR_RANGE) / 20)
    ringing = sample_rate // 125  # the filter spreads the direct sound both ways
    return _recoloured(np.pad(response, (ringing, 0)), ROOM, sample_rate, rng)


def on_a_line(samples: Floats, sample_rate: int, rng: np.random.Generator) -> Floats:
    """Through a random handset and telephone band. As in a codec, the noise follows the speech
    in time and in frequency."""
    low, high = rng.uniform(*LOW_EDGES), rng.uniform(*HIGH_EDGES)
    heard = _recoloured(samples, HANDSET, sample_rate, rng)
    heard = band_limited(heard, low, high, sample_rate=sample_rate)
    flutter = _recoloured(noise.white(len(heard), sample_rate, rng), CODING, sample_rate, rng)
    return heard * noise.mix(np.ones_like(heard), flutter, snr=rng.uniform(*CODING_SNRS), level=1)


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
