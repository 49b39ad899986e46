"""Copies of training speech. Each depends on the seed and the samples, and never on an id."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from spkdask.arrays import Floats
from spkdask.effects.base import Effect, Recording
from spkdask.effects.chain import Chain
from spkdask.effects.filters import Response
from spkdask.effects.noises import Noise
from spkdask.effects.registry import built_in
from spkdask.frontend import augment, noise
from spkdask.frontend.filters import heard_through

CopyKind = Literal["noise", "channels"]

CHANNEL_COPIES = ("noise", "room", "line", "room light-noise line", "noise", "noise")


class TrainingEffect(Effect):
    number: int
    """Tells one copy of a recording from another."""

    @property
    def uses_id(self) -> bool:
        return False

    def _stream(self, recording: Recording) -> np.random.Generator:
        return augment.stream(recording.samples, self.seed, type(self).__name__, self.number)


@built_in
class TrainingNoise(TrainingEffect):
    """Generated noise. `babble` is its speech, or the bytes of a ready float32 track."""

    babble: Noise | bytes = b""
    snrs: tuple[float, float]

    def __call__(self, recording: Recording) -> Recording:
        rate = recording.sample_rate
        if isinstance(self.babble, Noise):
            babble = self.babble.track(rate, recording.upsample)
        else:
            babble = np.frombuffer(self.babble, np.float32)
        return recording.in_noise(
            augment.noisy_copy(
                recording.samples,
                copy=self.number,
                seed=self.seed,
                babble=babble,
                sample_rate=rate,
                snrs=self.snrs,
            )
        )


@built_in
class RecordedTrainingNoise(TrainingEffect):
    noise: Noise
    snrs: tuple[float, float]

    def __call__(self, recording: Recording) -> Recording:
        if not (level := recording.level("p56")):
            return recording
        rng = self._stream(recording)
        piece, snr = self.noise.piece(recording, rng), rng.uniform(*self.snrs)
        return recording.in_noise(noise.mix(recording.samples, piece, snr=snr, level=level))


@built_in
class TrainingRoom(TrainingEffect):
    """One of `responses` or, if there are none, a simulated room."""

    responses: tuple[Response, ...] = ()

    def __call__(self, recording: Recording) -> Recording:
        rng, rate = self._stream(recording), recording.sample_rate
        if self.responses:
            response = self.responses[rng.integers(len(self.responses))].read(rate)
        else:
            response = augment.random_room(rate, rng)
        return recording.changed(heard_through(recording.samples, response, sample_rate=rate))


@built_in
class TrainingLine(TrainingEffect):
    def __call__(self, recording: Recording) -> Recording:
        rng = self._stream(recording)
        return recording.changed(augment.on_a_line(recording.samples, recording.sample_rate, rng))


@dataclass(frozen=True)
class TrainingMaterial:
    """What copies are made from. Recorded `noise` and `rooms` take the place of simulated ones."""

    seed: int
    babble: Noise | bytes = b""
    noise: Noise | None = None
    rooms: tuple[Response, ...] = ()

    def copies(self, count: int, kind: CopyKind = "noise") -> list[Chain]:
        """The chains that make copies 1 to `count`. A larger count only adds to the list."""
        recipes, chains = copy_recipes(count, kind), []
        for at, recipe in enumerate(recipes):
            # Copies in noise alone are numbered apart, so that both kinds share them.
            number = recipes[: at + 1].count(recipe) if recipe == "noise" else -1 - at
            chains.append(Chain(tuple(self._effect(name, number) for name in recipe.split())))
        return chains

    def simulated(self) -> "TrainingMaterial":
        """Without the recorded material, which an exported model does not carry."""
        return TrainingMaterial(self.seed, self.babble)

    def _effect(self, name: str, number: int) -> Effect:
        if name == "room":
            return TrainingRoom(seed=self.seed, number=number, responses=self.rooms)
        if name == "line":
            return TrainingLine(seed=self.seed, number=number)
        snrs = augment.SNR_RANGE if name == "noise" else augment.LIGHT_SNR_RANGE
        if self.noise:
            return RecordedTrainingNoise(seed=self.seed, number=number, noise=self.noise, snrs=snrs)
        return TrainingNoise(seed=self.seed, number=number, babble=self.babble, snrs=snrs)


def copy_recipes(count: int, kind: CopyKind) -> list[str]:
    """What each of copies 1 to `count` passes through."""
    cycle = CHANNEL_COPIES if kind == "channels" else ("noise",)
    return [cycle[at % len(cycle)] for at in range(count)]


def simulated_copies(
    count: int, kind: CopyKind = "noise", seed: int = 0, babble: Floats | None = None
) -> list[Chain]:
    """A job's training copies, with no job. `babble` is a `frontend.noise.babble_track`."""
    track = b"" if babble is None else np.asarray(babble, np.float32).tobytes()
    return TrainingMaterial(seed, track).copies(count, kind)
