"""Generated noises, and mixing at a stated signal-to-noise ratio."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.fft

from spkdask.arrays import Array, Floats
from spkdask.frontend.level import active_level, rms, without_offset

BABBLE_TALKERS = 6


def mix(speech: Floats, noise: Floats, *, snr: float, level: float) -> Floats:
    """Add `noise` with its RMS `snr` dB under the speech's `level`. The sum is never clipped."""
    noise = without_offset(noise)
    power = rms(noise)
    return speech + np.float32(level / power * 10 ** (-snr / 20) if power else 0) * noise


def looped_piece(track: Floats, length: int, rng: np.random.Generator) -> Floats:
    """`length` samples from a random offset, going round the track as often as needed."""
    offset = int(rng.integers(len(track)))
    head = track[offset : offset + length]
    return np.concatenate([head, np.resize(track[:length], length - len(head))])


def babble_track(utterances: Sequence[Floats], *, sample_rate: int) -> Floats:
    """Utterances end to end at one level: the material that `babble` overlays."""
    centred = [without_offset(samples) for samples in utterances]
    levels = [active_level(samples, sample_rate=sample_rate) for samples in centred]
    even = [samples / level for samples, level in zip(centred, levels, strict=True) if level]
    return np.concatenate([np.empty(0, np.float32), *even])


def babble(
    track: Floats, length: int, rng: np.random.Generator, *, talkers: int = BABBLE_TALKERS
) -> Floats:
    """Several people talking at once, each from another place in a `babble_track`."""
    total = np.zeros(length, np.float32)
    for _ in range(talkers):
        total += looped_piece(track, length, rng)
    return total


def coloured(
    length: int, sample_rate: int, rng: np.random.Generator, gain: Callable[[Array], Array]
) -> Floats:
    """Gaussian noise of unit RMS whose amplitude spectrum is `gain` of the frequency in Hz."""
    size = scipy.fft.next_fast_len(max(length, 2), real=True)
    hertz = scipy.fft.rfftfreq(size, 1 / sample_rate)
    spectrum = rng.standard_normal(2 * len(hertz), np.float32).view(np.complex64)
    spectrum *= gain(hertz).astype(np.float32)
    spectrum[0] = 0
    noise = scipy.fft.irfft(spectrum, size)
    return noise[:length] / np.float32(rms(noise))


def white(length: int, sample_rate: int, rng: np.random.Generator) -> Floats:
    return rng.standard_normal(length, np.float32)


def pink(length: int, sample_rate: int, rng: np.random.Generator) -> Floats:
    """Equal power per octave, from 20 Hz."""
    return coloured(length, sample_rate, rng, lambda f: (f >= 20) / np.sqrt(np.maximum(f, 20)))


def simulated_car(length: int, sample_rate: int, rng: np.random.Generator) -> Floats:
    """Inside a moving car: rumble that falls 12 dB an octave, and an engine whose speed drifts."""
    rumble = coloured(length, sample_rate, rng, lambda f: (f >= 20) / (1 + (f / 120) ** 2))
    firing_hertz = 70 + 15 * _drift(length, sample_rate, rng, seconds=4)
    phase = 2 * np.pi * np.cumsum(firing_hertz) / sample_rate
    engine = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 9))
    return (rumble + 0.4 * engine).astype(np.float32)


def simulated_street(length: int, sample_rate: int, rng: np.random.Generator) -> Floats:
    """At a roadside: distant traffic, the tyres of passing vehicles, and now and then a horn."""
    traffic = coloured(length, sample_rate, rng, lambda f: (f >= 20) / (1 + f / 200))
    tyres = coloured(length, sample_rate, rng, lambda f: f / (1 + (f / 900) ** 2))
    passing = np.exp(_drift(length, sample_rate, rng, seconds=1.5))
    sounding = np.clip(8 * (_drift(length, sample_rate, rng, seconds=0.5) - 1.6), 0, 1)
    phase = 2 * np.pi * np.arange(length) / sample_rate
    horn = sum(np.sin(k * hertz * phase) / k for hertz in (410, 505) for k in range(1, 5))
    return (traffic + 0.5 * passing * tyres + sounding * horn).astype(np.float32)


def _drift(length: int, sample_rate: int, rng: np.random.Generator, *, seconds: float) -> Array:
    """A random curve of about unit spread that takes a new value every `seconds`."""
    position = np.arange(length) / (seconds * sample_rate)
    knots = rng.standard_normal(int(length / (seconds * sample_rate)) + 2)
    return np.interp(position, np.arange(len(knots)), knots)


GENERATORS = {
    "white": white,
    "pink": pink,
    "simulated-car": simulated_car,
    "simulated-street": simulated_street,
}
