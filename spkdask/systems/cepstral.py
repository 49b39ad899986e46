"""The cepstral front end that max pooling and the GMM baselines share."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from spkdask.arrays import Arrays, Floats
from spkdask.errors import InputError
from spkdask.frontend.framing import FRAMES_PER_SECOND, frame_energies
from spkdask.frontend.level import without_offset
from spkdask.frontend.mfcc import POWER_FLOOR, mfcc
from spkdask.frontend.plp import plp
from spkdask.frontend.speech import Detector, speech_frames
from spkdask.frontend.trajectories import warp, with_deltas
from spkdask.systems.base import System
from spkdask.systems.steps import Utterance

Cepstra = Annotated[int, Field(ge=1, le=60)]
Deltas = Annotated[int, Field(ge=0, le=2)]


def frames_of(features: Arrays) -> Floats:
    """The `frames` as compiled kernels need them, whichever `features` method made them."""
    frames = np.ascontiguousarray(features["frames"], np.float32)
    if frames.ndim != 2 or not frames.size or not np.isfinite(frames).all():
        raise InputError(
            f"`features` gave frames of shape {frames.shape}; give finite values with a row for "
            "each frame, or None for a recording without speech"
        )
    return frames


def stacked_frames(utterances: Sequence[Utterance]) -> Floats:
    return np.concatenate([frames_of(utterance.arrays) for utterance in utterances])


class CepstralSystem(System):
    """Features are `frames` (speech frames, dimensions). The defaults give Wang's 34."""

    analysis: Literal["mfcc", "plp"] = "mfcc"
    cepstra: Cepstra = 16
    energy: Literal["log", "c0"] = "log"
    deltas: Deltas = 1
    bands: Annotated[int, Field(ge=8, le=64)] = 40
    low_hertz: Annotated[float, Field(ge=0, le=1000)] = 100.0
    detector: Detector = "energy"
    warp_seconds: Annotated[float, Field(ge=0, le=60)] = 3.0

    @model_validator(mode="after")
    def _has_more_bands_than_cepstra(self) -> Self:
        if self.cepstra >= self.bands:
            raise ValueError(f"cepstra = {self.cepstra} needs more than bands = {self.bands}")
        return self

    def features(self, samples: Floats) -> Arrays | None:
        energies = frame_energies(samples, sample_rate=self.sample_rate)
        speech = speech_frames(energies, detector=self.detector)
        if speech is None:
            return None
        # At a standard level, the floors under the logarithms are the same for any recording gain.
        loudest = energies.max()
        statics = (mfcc if self.analysis == "mfcc" else plp)(
            without_offset(samples) / np.sqrt(loudest),
            sample_rate=self.sample_rate,
            n_cepstra=self.cepstra,
            n_bands=self.bands,
            low_hertz=self.low_hertz,
        )
        if self.energy == "log":
            statics[:, 0] = np.log(energies / loudest + POWER_FLOOR)
        frames = with_deltas(statics, orders=self.deltas)[speech]
        frames -= frames.mean(axis=0)
        if self.warp_seconds:
            frames = warp(frames, window=round(self.warp_seconds * FRAMES_PER_SECOND) | 1)
        return {"frames": frames}
