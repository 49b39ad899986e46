"""The `embedding` system: a pretrained network's vectors, and a back end."""

from typing import Annotated, Any, ClassVar, Final, Literal, NamedTuple

import numpy as np
import soxr
from pydantic import Field, model_validator

from spkdask.arrays import Array, Arrays, Floats
from spkdask.frontend.filterbank import SAMPLE_RATE, Window, log_powers, mel_powers
from spkdask.frontend.framing import frame_energies
from spkdask.frontend.speech import speech_frames
from spkdask.systems.backend import BackendSystem
from spkdask.systems.base import File, Stage, System
from spkdask.systems.embedding import runtime
from spkdask.systems.embedding.files import local_network
from spkdask.systems.embedding.focus import clearest_frames, with_hiss
from spkdask.systems.embedding.network import Network, Precision, load_network
from spkdask.systems.plda import unit
from spkdask.systems.steps import Step


class Frontend(NamedTuple):
    window: Window
    scale: float


FRONTENDS = {"3d-speaker": Frontend("povey", 1.0), "wespeaker": Frontend("hamming", 2.0**15)}
DEFAULT_FRONTEND: Final = "3d-speaker"


class NetworkSystem(System):
    """The options of every system that runs a network."""

    preferred_rate: ClassVar[int | None] = SAMPLE_RATE

    network: Annotated[str, File, Field(min_length=1)]
    frontend: Literal["3d-speaker", "wespeaker"] = DEFAULT_FRONTEND
    precision: Precision = "int8"

    def check(self) -> None:
        runtime.onnxruntime()  # before any download
        load_network(self.local_file("network"), None)

    def local_file(self, option: str) -> str:
        return local_network(self.network)

    def _network(self) -> Network:
        return load_network(self.local_file("network"), self.precision)


class Embedding(NetworkSystem, BackendSystem):
    """Kaldi's filterbank, an ONNX speaker network, and a back end trained on the background."""

    cohort_share: ClassVar[float] = 0  # a network models a speaker well enough from one recording
    ridge_share: ClassVar[float] = 0.5  # which costs less on clean speech
    plain_options: ClassVar[dict[str, Any]] = BackendSystem.plain_options | {
        "focus": False,
        "rectify": True,
    }

    augment: Annotated[int, Stage.SCORING, Field(ge=0, le=32)] = 4
    augment_with: Annotated[Literal["noise", "channels"], Stage.SCORING] = "channels"
    focus: bool = True
    scale: Annotated[float, Field(ge=1e-3, le=2**24)] = 2.0**15
    rectify: Annotated[bool, Stage.CODES] = False
    session_share: Annotated[float, Stage.ENROLMENT, Field(ge=0)] = 0.5

    @model_validator(mode="before")
    @classmethod
    def _plain_has_its_makers_scale(cls, options: dict[str, Any]) -> dict[str, Any]:
        frontend = FRONTENDS.get(str(options.get("frontend", DEFAULT_FRONTEND)))
        if frontend and options.get("backend") == "cosine" and not options.get("focus"):
            return {"scale": frontend.scale} | options
        return options

    def vector_steps(self) -> list[Step]:
        recipe = self.recipe(Stage.FEATURES)
        network = Step("network", recipe, transform=self._embed, resource="GPU")
        return [network, *[Step("rectifier", recipe, transform=self._rectify)] * self.rectify]

    def _embed(self, heard: Arrays, state: Arrays) -> Arrays | None:
        samples: Floats = heard["samples"]
        if speech_frames(frame_energies(samples, sample_rate=self.sample_rate)) is None:
            return None
        if self.sample_rate != SAMPLE_RATE:
            samples = soxr.resample(samples, self.sample_rate, SAMPLE_RATE)
        window = FRONTENDS[self.frontend].window
        powers = mel_powers(with_hiss(samples) if self.focus else samples, window=window)
        if self.focus:
            powers = powers[clearest_frames(powers)]
        return {"vector": self._network().embed(log_powers(powers, scale=self.scale))[None]}

    def _rectify(self, arrays: Arrays, state: Arrays) -> Arrays:
        return {"vector": np.maximum(arrays["vector"], 0)} if self._network().rectified else arrays

    def _directions(self, vectors: Array, state: Arrays) -> Array:
        """A background seldom has a speaker in two sessions, so its microphones and rooms show
        between speakers. WCCN counts a share of that variance as if it were within one."""
        directions = super()._directions(vectors, state)
        if self.backend != "wccn":
            return directions
        return unit(directions / np.sqrt(1 + self.session_share * state["lda.between"]))
