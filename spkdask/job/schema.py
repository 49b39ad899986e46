"""The tables and keys of a job."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    field_validator,
)

from spkdask.corpus import CorpusSpec, resolve_path
from spkdask.errors import InputError
from spkdask.evaluation import Cost
from spkdask.job.effects import Channels, NoiseTable, TrainingTable
from spkdask.job.table import Table
from spkdask.systems import System

NARROWEST_RATE = 8000


def _one_or_an_axis(kind: Any) -> PlainValidator:
    adapter = TypeAdapter(kind)

    def validate(value: object) -> object:
        if not isinstance(value, list | tuple):
            return None if value is None else adapter.validate_python(value)
        if not value:
            raise ValueError("the list is empty; give a value, or leave the key out")
        return list(dict.fromkeys(map(adapter.validate_python, value)))

    return PlainValidator(validate)


def _infinity(value: object) -> object:
    return math.inf if value == "Infinity" else value  # as JSON holds it


Seeds = Annotated[int | list[int], _one_or_an_axis(Annotated[int, Field(strict=True)])]
Length = Annotated[float, Field(gt=0, strict=True), BeforeValidator(_infinity)]
Lengths = Annotated[float | list[float] | None, _one_or_an_axis(Length)]


class CorpusTable(CorpusSpec):
    """A list of lengths is an axis of the results, on which `inf` is the whole recording."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    enrol_seconds: Lengths = None  # type: ignore[assignment]
    test_seconds: Lengths = None  # type: ignore[assignment]


class OutsideScores(Table):
    """Another toolkit's score files. In a path, `{AXIS}` stands for each label on that axis."""

    clean: str
    noisy: str | None = None
    channels: str | None = None

    @field_validator("noisy")
    @classmethod
    def _has_both_fields(cls, path: str) -> str:
        if "{noise}" not in path or "{snr}" not in path:
            raise ValueError("the path must hold {noise} and {snr}, as in scores/{noise}_{snr}.txt")
        return path

    @field_validator("channels")
    @classmethod
    def _names_the_channel(cls, path: str) -> str:
        if "{channel}" not in path:
            raise ValueError("the path must hold {channel}, as in scores/{channel}.txt")
        return path

    def resolved(self, base: str) -> Self:
        paths = self.model_dump(exclude_none=True)
        return self.model_copy(update={key: resolve_path(base, paths[key]) for key in paths})

    def path(self, labels: dict[str, Any]) -> str | None:
        """The file for the condition with these labels, one for each axis of the job."""
        is_noisy, is_clear = labels["snr"] != math.inf, labels.get("channel", "none") == "none"
        path = (self.noisy if is_noisy else self.clean) if is_clear else self.channels
        if not path or (is_noisy and "{noise}" not in path):
            return None
        # Only speech that no effect has touched is the same under every seed.
        needed = {"test_seconds", "enrol_seconds", *["seed"] * (is_noisy or not is_clear)}
        for axis in sorted(needed & set(labels)):
            if f"{{{axis}}}" not in path:
                raise InputError(f"{path}: the job has several {axis}; put {{{axis}}} in the path")
        texts = {a: f"{v:g}" if isinstance(v, float) else str(v) for a, v in labels.items()}
        return re.sub(r"\{(\w+)\}", lambda found: texts.get(found[1], found[0]), path)


class Settings(Table):
    """A job, apart from its systems."""

    model_config = ConfigDict(ser_json_inf_nan="strings")

    seed: Seeds = 0
    sample_rate: Annotated[int, Field(ge=NARROWEST_RATE, le=48_000, multiple_of=50)] | None = None
    """None until the audio is known, in a job whose systems would prefer a higher one."""
    corpus: CorpusTable
    noise: NoiseTable | None = None
    channels: Channels = Field(default_factory=dict)
    training: TrainingTable | None = None
    cost: Cost = Cost()
    scores: dict[str, OutsideScores] = Field(default_factory=dict)

    @property
    def axes(self) -> dict[str, list]:
        """The seeds and the lengths, each as a list whether or not the job gave one."""
        return {
            name: value if isinstance(value, list) else [value]
            for name, value in self._given.items()
        }

    @property
    def asked_axes(self) -> list[str]:
        """Those that the results have, besides noise and SNR."""
        lists = [name for name, value in self._given.items() if isinstance(value, list)]
        return lists + ["channel"] * bool(self.channels)

    @property
    def _given(self) -> dict[str, Any]:
        lengths = {
            name: getattr(self.corpus, name) or math.inf
            for name in ("test_seconds", "enrol_seconds")
        }
        return {"seed": self.seed} | lengths

    def resolved(self, base: str) -> Self:
        """A copy whose relative paths start at the folder `base`."""
        update: dict[str, Any] = {
            "corpus": self.corpus.resolved(base),
            "noise": self.noise and self.noise.resolved(base),
            "channels": {name: table.resolved(base) for name, table in self.channels.items()},
            "training": self.training and self.training.resolved(base),
            "scores": {label: files.resolved(base) for label, files in self.scores.items()},
        }
        return self.model_copy(update=update)


@dataclass(frozen=True)
class Job:
    """A checked job, with absolute paths and with each sweep expanded into labelled systems."""

    settings: Settings
    systems: dict[str, System]
    kinds: dict[str, str]
    trained: dict[str, str] = field(default_factory=dict)
    """The folder of each system that is saved already."""
    file: str = field(default="", compare=False)

    @property
    def swept_options(self) -> dict[str, list[Any]]:
        """For each option in a sweep's labels: every system's value, or None if it has none."""
        labels = " ".join(self.systems)
        fields = {name for system in self.systems.values() for name in type(system).model_fields}
        names = [
            name for name in dict.fromkeys(re.findall(r"[/,](\w+)=", labels)) if name in fields
        ]
        outside = [None] * len(self.settings.scores)
        return {
            n: [vars(system).get(n) for system in self.systems.values()] + outside for n in names
        }

    def to_json(self) -> str:
        """The whole job, defaults included, as tables that `load_job` accepts."""
        tables = json.loads(self.settings.model_dump_json(exclude_none=True))
        tables["systems"] = {
            label: {"kind": self.kinds[label], **system.table()}
            for label, system in self.systems.items()
        }
        for label, folder in self.trained.items():
            tables["systems"][label]["trained"] = folder
        return json.dumps(tables, ensure_ascii=False, allow_nan=False)
