"""Rooms, microphones and band limits."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import soxr

from spkdask.arrays import Floats
from spkdask.corpus.clips import Clip
from spkdask.effects.base import Effect
from spkdask.effects.registry import built_in
from spkdask.frontend.filters import band_limited, heard_through, simulated_response

RINGING_SECONDS = 0.02


class Response(NamedTuple):
    """A measured impulse response, and the rate of its file."""

    clip: Clip
    rate: int

    def read(self, sample_rate: int) -> Floats:
        return _read(self, sample_rate)


@lru_cache(128)
def _read(response: Response, sample_rate: int) -> Floats:
    samples = response.clip.read(response.rate)
    if response.rate == sample_rate:
        return samples
    # Many responses begin on their peak. Cutting off its ringing would change the spectrum.
    padded = np.pad(samples, round(RINGING_SECONDS * response.rate))
    return soxr.resample(padded, response.rate, sample_rate)


class Measured(Effect):
    """One of `responses`, drawn for each recording."""

    responses: tuple[Response, ...]

    @property
    def uses_id(self) -> bool:
        return len(self.responses) > 1

    def apply(self, samples: Floats, sample_rate: int, rng: np.random.Generator) -> Floats:
        response = self.responses[rng.integers(len(self.responses))].read(sample_rate)
        return heard_through(samples, response, sample_rate=sample_rate)


@built_in
class Room(Measured):
    pass


@built_in
class Microphone(Measured):
    pass


@built_in
class SimulatedRoom(Effect):
    """Another room for each recording, all with one reverberation time."""

    rt60: float
    drr: float = 0.0
    """The direct-to-reverberant ratio, in dB."""

    def apply(self, samples: Floats, sample_rate: int, rng: np.random.Generator) -> Floats:
        response = simulated_response(self.rt60, self.drr, sample_rate, rng)
        return heard_through(samples, response, sample_rate=sample_rate)


@built_in
class Band(Effect):
    low: float
    high: float

    @property
    def uses_id(self) -> bool:
        return False

    def apply(self, samples: Floats, sample_rate: int, rng: np.random.Generator) -> Floats:
        return band_limited(samples, self.low, self.high, sample_rate=sample_rate)
