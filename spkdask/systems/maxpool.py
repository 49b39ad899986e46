"""A dictionary per speaker, max pooling, and a KL score against a cohort (Wang et al.)."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from spkdask.arrays import Array, Arrays, Floats
from spkdask.sparse import Coder, learn_dictionary, pooled_codes, residual_energy
from spkdask.systems.base import Model, Norm, Stage
from spkdask.systems.cepstral import CepstralSystem, stacked_frames
from spkdask.systems.codes import pack_codes
from spkdask.systems.scorer import uses_cohort
from spkdask.systems.steps import Utterance


class MaxPool(CepstralSystem):
    """A claim wins when its dictionary's atoms respond more strongly than each rival's."""

    atoms: Annotated[int, Stage.ENROLMENT, Field(ge=1, le=4096)] = 256
    coder: Annotated[Literal["omp", "lasso"], Stage.ENROLMENT] = "omp"
    n_nonzero: Annotated[int, Stage.ENROLMENT, Field(ge=1, le=64)] = 1
    penalty: Annotated[float, Stage.ENROLMENT, Field(gt=0)] = 2.0
    coding: Annotated[Literal["joint", "separate"], Stage.SCORING] = "joint"
    scoring: Annotated[Literal["kl", "residual"], Stage.SCORING] = "kl"
    cohort: Annotated[Literal["background", "enrolled"], Stage.SCORING] = "background"
    cohort_size: Annotated[int, Stage.SCORING, Field(ge=1, le=200)] = 10
    norm: Annotated[Norm, Stage.SCORING] = "none"

    @model_validator(mode="before")
    @classmethod
    def _follow_from_each_other(cls, options: dict[str, Any]) -> dict[str, Any]:
        """A penalty means the lasso, and residuals have no rivals, so they need T-norm."""
        implied = {"coder": "lasso"} if "penalty" in options else {}
        if options.get("scoring") == "residual":
            implied["norm"] = "t"
        return implied | options

    @model_validator(mode="after")
    def _has_one_kind_of_sparsity(self) -> Self:
        if self.coder == "lasso" and self.n_nonzero != 1:
            raise ValueError('n_nonzero belongs to coder = "omp"; the lasso takes a penalty')
        return self

    @property
    def sparsity(self) -> dict[str, Any]:
        return {"n_nonzero": self.n_nonzero} if self.coder == "omp" else {"penalty": self.penalty}

    @property
    def rival_count(self) -> int:
        return self.cohort_size if self.scoring == "kl" else 0

    @property
    def rivals_are_enrolled(self) -> bool:
        return self.cohort == "enrolled"

    def enrol(self, utterances: Sequence[Utterance], state: Arrays) -> Arrays:
        frames = stacked_frames(utterances)
        atoms = learn_dictionary(frames, n_atoms=self.atoms, seed=self.seed, **self.sparsity)
        return {"atoms": atoms, **pack_codes(Coder(atoms, **self.sparsity)(frames))}  # eq. 14

    def score(
        self, test: Arrays, models: Sequence[Model], state: Arrays, rivals: Sequence[Model]
    ) -> Array:
        if self.scoring == "residual":
            dictionaries = [model.arrays["atoms"] for model in models]
            return -residual_energy(test["frames"], dictionaries, **self.sparsity)
        return divergence_scores(self.pooled(test["frames"], models, rivals))

    def opponents(self, claim: Model, rivals: Sequence[Model]) -> list[Model]:
        """The first `cohort_size` rivals who are not the claimed speaker."""
        others = [rival for rival in rivals if rival.speaker != claim.speaker]
        # Where claims can be rivals too, all must make do with as few as those claims have.
        spare = self.rivals_are_enrolled or uses_cohort(self)
        return others[: min(self.cohort_size, len(rivals) - spare)]

    def pooled_codes(
        self, test: Arrays, claim: Model, rivals: Sequence[Model]
    ) -> dict[str, Array] | None:
        if not (opponents := self.opponents(claim, rivals)):
            return None
        (pooled,) = self.pooled(test["frames"], [claim], rivals)
        return {
            model.speaker: codes for model, codes in zip([claim, *opponents], pooled, strict=True)
        }

    def pooled(self, frames: Floats, models: Sequence[Model], rivals: Sequence[Model]) -> Floats:
        """Max-pooled codes (eq. 16): (models, the claim and then its opponents, atoms)."""
        contests = [[claim, *self.opponents(claim, rivals)] for claim in models]
        distinct = {id(model): model.arrays["atoms"] for contest in contests for model in contest}
        place = {identity: index for index, identity in enumerate(distinct)}
        groups = np.array([[place[id(model)] for model in contest] for contest in contests])
        dictionaries = list(distinct.values())
        if self.coding == "joint":
            return pooled_codes(frames, dictionaries, groups, **self.sparsity)
        alone = np.arange(len(dictionaries))[:, None]
        return pooled_codes(frames, dictionaries, alone, **self.sparsity)[groups, 0]


def divergence_scores(pooled: Floats) -> Array:
    """Eq. 18 over the other speakers only, so that its sign is the paper's decision.

    Adding 1 keeps unused atoms finite, and dividing by the total makes tests of any length
    comparable.
    """
    smoothed = pooled + np.float32(1)
    logs = np.log2(smoothed)
    divergences = np.einsum("cm,crm->cr", smoothed[:, 0], logs[:, :1] - logs[:, 1:])
    return divergences.min(axis=1) / np.maximum(pooled.sum(axis=(1, 2)), 1e-9)
