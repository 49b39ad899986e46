"""What a system is: options, a chain of steps that describes recordings, `enrol` and `score`.

The usual chain is made of a system's own methods, in this order:

    features → learn → encode → train → (accumulate → update)*
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from spkdask.arrays import Array, Arrays, Floats
from spkdask.hashing import file_digest
from spkdask.systems.steps import Step, Utterance


class Stage(IntEnum):
    """Annotate an option with the first stage that reads it; earlier stages are then shared."""

    FEATURES = 0
    CODES = 1
    BACKGROUND = 2
    ENROLMENT = 3
    SCORING = 4


class File:
    """Annotate an option with this if it names a file. The file is then keyed by its content,
    found from the job's folder, and copied into an exported model."""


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
    """Raise it when saved systems would no longer score as they did, and see `upgraded`."""

    learn_seconds: ClassVar[float] = 0
    """Background audio given to `learn`. With 0 there is no dictionary."""

    train_seconds: ClassVar[float] = 0
    """Background audio given to `train`, which runs in one task."""

    enrols_copies: ClassVar[bool] = True
    """Whether `enrol` gets noisy copies too under `augment`, or only the background does."""

    cohort_share: ClassVar[float] = 0.5
    """A background speaker needs this share of the usual enrolment to be in the cohort."""

    preferred_rate: ClassVar[int | None] = None
    """The sample rate of a job that states none, if its audio allows."""

    hears_audio: ClassVar[bool] = True
    """If not, the first step gets a recording's `id` as UTF-8 bytes in place of its `samples`,
    and only the condition without effects is scored."""

    # JOB_WIDE_OPTIONS: the job sets these for all its systems.
    seed: Annotated[int, Stage.CODES] = 0
    sample_rate: Annotated[int, Stage.FEATURES] = 8000

    # The pipeline acts on these, and adds what they select to the keys of the stages they affect.
    background: Annotated[str | None, Stage.SCORING] = None
    augment: Annotated[int, Stage.SCORING, Field(ge=0, le=32)] = 0
    augment_with: Annotated[Literal["noise", "channels"], Stage.SCORING] = "noise"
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

    @classmethod
    def upgraded(cls, options: dict[str, Any], version: int) -> dict[str, Any] | None:
        """Today's options for what `options` meant in `version`, or None if there are none."""
        return options if version == cls.version else None

    def check(self) -> None:
        """Raise InputError for whatever would stop the system working. Called before any work."""

    def parts(self) -> dict[str, tuple[float, "System"]]:
        """For a fusion: each part's weight and system. Its score is their weighted sum."""
        return {}

    def steps(self) -> list[Step]:
        """The chain. `by_gender` holds for the steps after the last that transforms."""
        has_codes = bool(self.learn_seconds) or type(self).encode is not System.encode
        features = Step(
            "features",
            self.recipe(Stage.FEATURES),
            transform=lambda heard, state: self.features(heard["samples"]),
            stored=not has_codes,
        )
        codes = Step(
            "dictionary",
            self.recipe(Stage.CODES),
            fit=lambda background, state: self.learn(background),
            seconds=self.learn_seconds,
            transform=self.encode,
        )
        background = Step(
            "background",
            self.recipe(Stage.BACKGROUND),
            fit=lambda background, state: self.train(background),
            seconds=self.train_seconds,
            rounds=self.rounds,
            accumulate=self.accumulate,
            update=self.update,
        )
        return [features, *[codes] * has_codes, *[background] * background.learns]

    def features(self, samples: Floats) -> Arrays | None:
        """Describe mono audio at `sample_rate`, or return None if it has no usable speech."""
        raise NotImplementedError(f"{type(self).__name__} needs a `features` method")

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

    def enrol(self, utterances: Sequence[Utterance], state: Arrays) -> Arrays:
        """Model one speaker. `state` holds the arrays that the steps learned."""
        raise NotImplementedError(f"{type(self).__name__} needs an `enrol` method")

    def enrol_all(self, speakers: Sequence[Sequence[Utterance]], state: Arrays) -> list[Arrays]:
        """`enrol` for each speaker. Override it where many at once are cheaper."""
        return [self.enrol(utterances, state) for utterances in speakers]

    def score(
        self, test: Arrays, models: Sequence[Model], state: Arrays, rivals: Sequence[Model]
    ) -> Array:
        """One raw score per model, higher for the same speaker, whatever the other models are."""
        raise NotImplementedError(f"{type(self).__name__} needs a `score` method")

    def score_all(
        self,
        tests: Sequence[Arrays],
        claims: Sequence[Sequence[Model]],
        cohort: Sequence[Model],
        state: Arrays,
        rivals: Sequence[Model],
    ) -> list[Array]:
        """`score` for each test, against its own claims and then the cohort."""
        return [
            self.score(test, [*models, *cohort], state, rivals)
            for test, models in zip(tests, claims, strict=True)
        ]

    def pooled_codes(
        self, test: Arrays, claim: Model, rivals: Sequence[Model]
    ) -> dict[str, Array] | None:
        """To look inside a trial: each contestant's pooled codes, by speaker, the claim's first."""
        return None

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

    def recipe(self, stage: Stage) -> list[object]:
        """What a step of `stage` depends on besides code and inputs: its class and its options.

        Systems that inherit one `features` method share its output.
        """
        lineage = type(self).__mro__
        owner = next(kind for kind in lineage if stage or {"features", "steps"} & set(vars(kind)))
        files = self.files()
        options = {
            name: self.file_key(name) if name in files else getattr(self, name)
            for name, field in type(self).model_fields.items()
            if next((m for m in field.metadata if isinstance(m, Stage)), Stage.FEATURES) <= stage
        }
        return [owner.__qualname__, options]

    @classmethod
    def file_options(cls) -> list[str]:
        return [name for name, field in cls.model_fields.items() if File in field.metadata]

    def files(self) -> list[str]:
        """The `File` options that are set."""
        return [name for name in self.file_options() if getattr(self, name) is not None]

    def local_file(self, option: str) -> str:
        """A `File` option as a path on this machine. Override it to download one."""
        return getattr(self, option)

    def file_key(self, option: str) -> str:
        """Stands for the content of a `File` option."""
        return file_digest(self.local_file(option))

    def table(self) -> dict[str, Any]:
        """Every option, as JSON can hold it and a job would give it."""
        return json.loads(self.model_dump_json(exclude=set(JOB_WIDE_OPTIONS), exclude_none=True))
