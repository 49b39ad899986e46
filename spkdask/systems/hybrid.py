"""The `hybrid` system: a pretrained network and sparse codes, with fixed weights."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from spkdask.systems.base import Stage, System
from spkdask.systems.embedding import Embedding, NetworkSystem
from spkdask.systems.robust import Robust

SHARED_OPTIONS = {"seed", "sample_rate", "background", "norm_cohort"}


class Hybrid(NetworkSystem):
    """The weighted sum of `embedding`'s and `robust`'s normalised scores."""

    sparse_weight: Annotated[float, Stage.SCORING, Field(gt=0, lt=1)] = 0.3

    @model_validator(mode="after")
    def _leaves_training_to_its_parts(self) -> Self:
        for name in sorted(System.model_fields.keys() - SHARED_OPTIONS):
            if getattr(self, name) != System.model_fields[name].default:
                raise ValueError(f"{name} is not an option of hybrid, as each part has its own")
        return self

    def parts(self) -> dict[str, tuple[float, System]]:
        shared = self.model_dump(include=SHARED_OPTIONS)
        network = self.model_dump(include={"network", "frontend", "precision"})
        return {
            "network": (1 - self.sparse_weight, Embedding(**shared, **network)),
            "sparse": (self.sparse_weight, Robust(**shared)),
        }
