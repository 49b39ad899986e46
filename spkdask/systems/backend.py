"""One back end for every system that ends in a vector: cosine, centring, WCCN, LDA or PLDA."""

import math
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, model_validator

from spkdask.arrays import Array, Arrays, Floats
from spkdask.errors import InputError
from spkdask.systems import plda
from spkdask.systems.base import Stage
from spkdask.systems.plda import unit
from spkdask.systems.steps import Step, Utterance
from spkdask.systems.vectors import VectorSystem

Backend = Literal["cosine", "centring", "wccn", "lda", "plda"]
LDA_SHARE = 0.75  # of a vector's dimensions, unless `lda_dimensions` is given


class BackendSystem(VectorSystem):
    """Give `vector_steps`. The back end's own options do not reach them, so sweeps share them."""

    enrols_copies: ClassVar[bool] = False

    plain_options: ClassVar[dict[str, Any]] = {"norm": "none", "augment": 0}
    """The defaults under `backend = "cosine"`, which then needs no background."""

    ridge_share: ClassVar[float] = 1
    """The default `ridge`, as a share of a vector's size over the number of speakers."""

    backend: Annotated[Backend, Stage.ENROLMENT] = "wccn"
    ridge: Annotated[float | None, Stage.ENROLMENT, Field(ge=0)] = None
    lda_dimensions: Annotated[int | None, Stage.ENROLMENT, Field(ge=1)] = None

    @model_validator(mode="before")
    @classmethod
    def _cosine_is_plain(cls, options: dict[str, Any]) -> dict[str, Any]:
        backend = options.get("backend", cls.model_fields["backend"].default)
        return cls.plain_options | options if backend == "cosine" else options

    def vector_steps(self) -> list[Step]:
        """The steps that turn a recording into `{"vector": (1, d)}`."""
        raise NotImplementedError(f"{type(self).__name__} needs a `vector_steps` method")

    def training_vectors(self, arrays: Arrays) -> Floats:
        """What the back end learns from one background recording: (n, d)."""
        return arrays["vector"]

    def steps(self) -> list[Step]:
        kind = type(self).__qualname__
        centring = Step("centring", [kind], rounds=1, accumulate=self._sum, update=_mean)
        lda = Step(
            "lda",
            [kind, self.ridge],
            rounds=1,
            accumulate=lambda chunk, state: plda.scatter(self._by_speaker(chunk)),
            update=lambda state, totals: self._basis("lda", totals),
        )
        two_covariances = Step(
            "plda",
            [kind, self.ridge, self.lda_dimensions],
            rounds=1,
            accumulate=lambda chunk, state: plda.scatter(
                [self._directions(vectors, state) for vectors in self._by_speaker(chunk)]
            ),
            update=lambda state, totals: self._basis("plda", totals),
        )
        trained = {"cosine": [], "centring": [centring], "plda": [lda, two_covariances]}
        return [*self.vector_steps(), *trained.get(self.backend, [lda])]

    def recipe(self, stage: Stage) -> list[object]:
        owner, options = super().recipe(stage)
        # All subclasses inherit `steps` from here, but each makes its own vectors.
        return [type(self).__qualname__ if owner == BackendSystem.__qualname__ else owner, options]

    def enrol(self, utterances: Sequence[Utterance], state: Arrays) -> Arrays:
        vectors = np.concatenate([utterance.arrays["vector"] for utterance in utterances])
        model = unit(self._directions(unit(vectors), state).mean(axis=0))
        if self.backend == "plda":
            # An enrolment's recordings often share a session, so together they count as one.
            model = plda.model_terms(_coordinates("plda", model, state), 1, state["plda.between"])
        return {"vector": model.astype(np.float32)}

    def vector(self, test: Arrays, state: Arrays) -> Floats:
        vector = self._directions(unit(test["vector"][0]), state)
        if self.backend == "plda":
            vector = plda.trial_terms(_coordinates("plda", vector, state))
        return vector.astype(np.float32)

    def _directions(self, vectors: Array, state: Arrays) -> Array:
        """Unit vectors as the back end turns them, at unit length again."""
        if self.backend == "cosine":
            return vectors
        if self.backend == "centring":
            return unit(vectors - state["centre"])
        usual = math.ceil(LDA_SHARE * vectors.shape[-1]) if self.backend == "lda" else None
        kept = None if self.backend == "wccn" else self.lda_dimensions or usual
        return unit(_coordinates("lda", vectors, state)[..., :kept])

    def _by_speaker(self, chunk: Sequence[Utterance]) -> list[Array]:
        return [
            unit(np.concatenate([self.training_vectors(utterance.arrays) for utterance in own]))
            for _, own in groupby(chunk, attrgetter("speaker"))
        ]

    def _sum(self, chunk: Sequence[Utterance], state: Arrays) -> Arrays:
        means = [vectors.mean(axis=0, dtype=np.float64) for vectors in self._by_speaker(chunk)]
        return {"means": np.sum(means, axis=0), "speakers": np.array([len(means)])}

    def _basis(self, name: str, totals: Arrays) -> Arrays:
        speakers = totals["counts"][0]
        if speakers < 2 or not totals["within"].any():
            raise InputError(
                f'backend = "{self.backend}" needs two background speakers with usable speech, and '
                'one with two recordings that differ; add some, or set backend = "centring"'
            )
        usual = self.ridge_share * len(totals["means"]) / speakers
        basis = plda.diagonalise(totals, ridge=usual if self.ridge is None else self.ridge)
        return {
            f"{name}.{field}": np.ascontiguousarray(array, np.float32)
            for field, array in basis._asdict().items()
        }


def _mean(state: Arrays, totals: Arrays) -> Arrays:
    return {"centre": (totals["means"] / totals["speakers"]).astype(np.float32)}


def _coordinates(basis: str, vectors: Array, state: Arrays) -> Array:
    return (vectors - state[f"{basis}.mean"]) @ state[f"{basis}.axes"]
