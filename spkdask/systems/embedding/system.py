"""The `embedding` system: a pretrained network's vectors, and a back end."""

from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
import soxr
from pydantic import Field, model_validator

from spkdask.arrays import Arrays, Floats
from spkdask.frontend.filterbank import SAMPLE_RATE, Window, log_powers, mel_powers
from spkdask.frontend.framing import frame_energies
from spkdask.frontend.speech import speech_frames
from spkdask.systems.backend import BackendSystem
from spkdask.systems.base import File, Norm, Stage, System
from spkdask.systems.embedding import runtime
from spkdask.systems.embedding.files import local_network
from spkdask.systems.embedding.network import Network, Precision, load_network
from spkdask.systems.steps import Step


class Frontend(NamedTuple):
    window: Window
    scale: float


FRONTENDS = {"3d-speaker": Frontend("povey", 1), "wespeaker": Frontend("hamming", 2**15)}


class NetworkSystem(System):
    """The options of every system that runs a network."""

    preferred_rate: ClassVar[int | None] = SAMPLE_RATE

    network: Annotated[str, File, Field(min_length=1)]
    frontend: Literal["3d-speaker", "wespeaker"] = "3d-speaker"
    precision: Precision = "int8"

    def check(self) -> None:
        runtime.onnxruntime()  # before any download
        self._network()

    def local_file(self, option: str) -> str:
        return local_network(self.network)

    def _network(self) -> Network:
        return load_network(self.local_file("network"), self.precision)


class Embedding(NetworkSystem, BackendSystem):
    """Kaldi's filterbank, an ONNX speaker network, and a back end trained on the background."""

    plain_options: ClassVar[dict[str, Any]] = BackendSystem.plain_options | {"rectify": True}

    augment: Annotated[int, Stage.SCORING, Field(ge=0, le=32)] = 4
    augment_with: Annotated[Literal["noise", "channels"], Stage.SCORING] = "channels"
    norm: Annotated[Norm, Stage.SCORING] = "as"
    scale: Annotated[float, Field(ge=1e-3, le=2**24)] = 2.0**15
    rectify: Annotated[bool, Stage.CODES] = False

    @model_validator(mode="before")
    @classmethod
    def _plain_has_its_makers_scale(cls, options: dict[str, Any]) -> dict[str, Any]:
        frontend = FRONTENDS.get(str(options.get("frontend", "3d-speaker")))
        plain = frontend and options.get("backend") == "cosine"
        return {"scale": frontend.scale} | options if frontend and plain else options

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
        powers = mel_powers(samples, window=FRONTENDS[self.frontend].window)
        return {"vector": self._network().embed(log_powers(powers, scale=self.scale))[None]}

    def _rectify(self, arrays: Arrays, state: Arrays) -> Arrays:
        return {"vector": np.maximum(arrays["vector"], 0)} if self._network().rectified else arrays
