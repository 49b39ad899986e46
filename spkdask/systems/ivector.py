"""The i-vector baseline: a UBM, a total-variability matrix, and the common back end."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from spkdask.arrays import Arrays, Floats
from spkdask.hashing import random_stream
from spkdask.systems import variability
from spkdask.systems.backend import BackendSystem
from spkdask.systems.base import Stage, System
from spkdask.systems.cepstral import CepstralSystem, frames_of
from spkdask.systems.gmm import GmmMfcc
from spkdask.systems.steps import Step, Utterance, add_up

START_SECONDS = 3600
START_PIECES = 3  # for each dimension of an i-vector
SHORTEST_START_PIECE = 100  # frames: a smaller background gets shorter i-vectors
MAX_PRECISIONS = 27_000_000  # values in components × rank² / 2; training holds several such arrays


class Ivector(CepstralSystem, BackendSystem):
    """I-vectors (Dehak et al., 2011) of any `features` that give `frames`."""

    plain_options: ClassVar[dict[str, Any]] = {}  # the extractor needs a background anyway

    components: Annotated[int, Stage.CODES, Field(ge=1, le=4096)] = 128
    iterations: Annotated[int, Stage.CODES, Field(ge=1, le=100)] = 5
    rank: Annotated[int, Stage.BACKGROUND, Field(ge=1, le=800)] = 300
    passes: Annotated[int, Stage.BACKGROUND, Field(ge=1, le=100)] = 4
    piece_frames: Annotated[int, Stage.BACKGROUND, Field(ge=0)] = 300

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.components * self.rank * (self.rank + 1) // 2 > MAX_PRECISIONS:
            raise ValueError(
                f"components = {self.components} with rank = {self.rank} is over the limit; "
                "lower one, to 512 with 300 or 1024 with 200 for example"
            )
        return self

    def vector_steps(self) -> list[Step]:
        features = System.steps(self)[0]
        # The GMM-UBM's own step, so that a job trains one UBM where the two systems' are equal.
        shared = [*CepstralSystem.model_fields, "components", "iterations"]
        ubm = GmmMfcc.model_construct(**{name: getattr(self, name) for name in shared}).steps()[-1]
        ivectors = Step(
            "ivectors",
            self.recipe(Stage.BACKGROUND),
            fit=self._start,
            seconds=START_SECONDS,
            rounds=self.passes,
            accumulate=self._expectations,
            update=lambda state, totals: variability.maximise(totals),
            transform=_ivector,
        )
        return [features, ubm, ivectors]

    def _start(self, background: Sequence[Utterance], ubm: Arrays) -> Arrays:
        wanted, rng = START_PIECES * self.rank, random_stream(self.seed, "total variability")
        frames = sum(len(utterance.arrays["frames"]) for utterance in background)
        pieces = _pieces(background, max(frames // wanted, SHORTEST_START_PIECE))
        chosen = [pieces[at] for at in rng.permutation(len(pieces))[:wanted]]
        return variability.start(*variability.baum_welch(chosen, ubm), rank=self.rank, rng=rng)

    def _expectations(self, chunk: Sequence[Utterance], state: Arrays) -> Arrays:
        pieces, size = _pieces(chunk, self.piece_frames), variability.batch_size(state)
        batches = (pieces[first : first + size] for first in range(0, len(pieces), size))
        return add_up(
            variability.expectations(*variability.baum_welch(batch, state), state)
            for batch in batches
        )


def _ivector(features: Arrays, state: Arrays) -> Arrays:
    statistics = variability.baum_welch([frames_of(features)], state)
    return {"vector": variability.ivectors(*statistics, state)}


def _pieces(utterances: Sequence[Utterance], length: int) -> list[Floats]:
    """Each recording in equal pieces of about `length` frames, or whole if that is 0."""
    return [
        piece
        for frames in (frames_of(utterance.arrays) for utterance in utterances)
        for piece in np.array_split(frames, max(1, round(len(frames) / length)) if length else 1)
    ]
