"""What a system is: options, and a few methods from arrays to arrays.

The pipeline and the verifier call the methods in this order:

    features → learn → encode → train → (accumulate → update)* → enrol → score
"""

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from spkdask.arrays import Array, Arrays, Floats


class Stage(IntEnum):
    """Annotate an option with the first stage that reads it; earlier stages are then shared."""

    FEATURES = 0
    CODES = 1
    BACKGROUND = 2
    ENROLMENT = 3
    SCORING = 4


@dataclass(frozen=True)
class Utterance:
    """One recording's features or codes. Copy 0 is as recorded; the others have training noise."""

    speaker: str
    arrays: Arrays
    copy: int = 0


@dataclass(frozen=True)
class Model:
    """An enrolled voice."""

    speaker: str
    arrays: Arrays


JOB_WIDE_OPTIONS = ("seed", "sample_rate")
Norm = Literal["none", "z", "t", "s", "as"]


class System(BaseModel):
    """Base of every system. Fields are the options of its table in a job file."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, ser_json_inf_nan="strings"
    )

    version: ClassVar[int] = 1
    """Part of the store's keys. Raise it whenever the same options would give other numbers."""

    learn_seconds: ClassVar[float] = 0
    """Background audio given to `learn`. With 0 there is no dictionary and no `encode`."""

    train_seconds: ClassVar[float] = 0
    """Background audio given to `train`, which runs in one task."""

    enrols_copies: ClassVar[bool] = True
    """Whether `enrol` gets noisy copies too under `augment`, or only the background does."""

    # JOB_WIDE_OPTIONS: the job sets these for all its systems.
    seed: Annotated[int, Stage.CODES] = 0
    sample_rate: Annotated[int, Stage.FEATURES] = 8000

    # The pipeline acts on these, and adds what they select to the keys of the stages they affect.
    background: Annotated[str | None, Stage.SCORING] = None
    augment: Annotated[int, Stage.SCORING, Field(ge=0, le=32)] = 0
    by_gender: Annotated[bool, Stage.SCORING] = False
    norm: Annotated[Norm, Stage.SCORING] = "t"
    norm_cohort: Annotated[int, Stage.SCORING, Field(ge=2, le=5000)] = 200
    norm_top: Annotated[int, Stage.SCORING, Field(ge=2)] = 20

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        # A class defined in a function would take that function's variables to the workers.
        cls.__pydantic_parent_namespace__ = None

    @field_validator("*", mode="before")
    @classmethod
    def _is_no_stray_boolean(cls, value: object, info: ValidationInfo) -> object:
        if (
            isinstance(value, bool)
            and cls.model_fields[str(info.field_name)].annotation is not bool
        ):
            raise ValueError("true and false are not values of this option")
        return value

    @abstractmethod
    def features(self, samples: Floats) -> Arrays | None:
        """Describe mono audio at `sample_rate`, or return None if it has no usable speech."""

    def learn(self, background: Sequence[Utterance]) -> Arrays:
        """Learn the dictionary that `encode` uses, from background features."""
        return {}

    def encode(self, features: Arrays, dictionary: Arrays) -> Arrays:
        """Code one utterance. Every later method sees codes in place of features."""
        return features

    def train(self, background: Sequence[Utterance]) -> Arrays:
        """Make the background model, or the start that `rounds` of map-reduce refine."""
        return {}

    @property
    def rounds(self) -> int:
        """Passes of `accumulate` and `update` over all the background speech."""
        return 0

    def accumulate(self, background: Sequence[Utterance], state: Arrays) -> Arrays:
        """Statistics of one chunk of the background. The chunks' statistics are added up."""
        raise NotImplementedError

    def update(self, state: Arrays, totals: Arrays) -> Arrays:
        """The next background model, from the summed statistics."""
        raise NotImplementedError

    @abstractmethod
    def enrol(self, utterances: Sequence[Utterance], state: Arrays) -> Arrays:
        """Model one speaker. `state` holds the dictionary's and the background model's arrays."""

    @abstractmethod
    def score(
        self, test: Arrays, models: Sequence[Model], state: Arrays, rivals: Sequence[Model]
    ) -> Array:
        """One raw score per model, higher for the same speaker, whatever the other models are."""

    def setting(self, test: Arrays) -> str:
        """A name for tests whose scores run differently. A verifier calibrates each kind apart."""
        return ""

    @property
    def enrolment_copies(self) -> int:
        return self.augment if self.enrols_copies else 0

    @property
    def rival_count(self) -> int:
        """How many other speakers `score` sets against a claim. `rivals` has one to spare."""
        return 0

    @property
    def rivals_are_enrolled(self) -> bool:
        """Whether rivals come from the enrolled speakers rather than the background."""
        return False

    def options(self, stage: Stage) -> dict[str, Any]:
        """The options that `stage` and the stages before it read."""
        return {
            name: getattr(self, name)
            for name, field in type(self).model_fields.items()
            if next((m for m in field.metadata if isinstance(m, Stage)), Stage.FEATURES) <= stage
        }

    def table(self) -> dict[str, Any]:
        """Every option, as JSON can hold it and a job would give it."""
        return json.loads(self.model_dump_json(exclude=set(JOB_WIDE_OPTIONS), exclude_none=True))
