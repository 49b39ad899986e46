"""The tables and keys of a job."""

import json
import math
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from spkdask.corpus import CorpusSpec, resolve_path
from spkdask.evaluation import Cost
from spkdask.frontend.level import SnrDefinition
from spkdask.frontend.noise import GENERATORS
from spkdask.systems import System

BUILT_IN_NOISES = (*GENERATORS, "babble")


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class NoiseSource(Table):
    """A built-in name, a file or a folder. A bare string stands for `{ path = "..." }`."""

    path: str
    channel: Annotated[int, Field(ge=0)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value

    @property
    def is_built_in(self) -> bool:
        return self.path in BUILT_IN_NOISES

    def resolved(self, base: str) -> Self:
        name = self.path.lower()
        path = name if name in BUILT_IN_NOISES else resolve_path(base, self.path)
        return self.model_copy(update={"path": path})


class NoiseTable(Table):
    snr: Annotated[
        list[Annotated[float, Field(strict=True)]],
        BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
        Field(min_length=1),
    ]
    sources: Annotated[dict[str, NoiseSource], Field(min_length=1)]
    definition: SnrDefinition = "p56"

    @field_validator("snr")
    @classmethod
    def _noisy_and_distinct(cls, snrs: list[float]) -> list[float]:
        noisy = list(dict.fromkeys(snr for snr in snrs if snr != math.inf))
        if not all(-100 <= snr <= 100 for snr in noisy):
            raise ValueError("each SNR must be from -100 to 100 dB")
        return noisy


class OutsideScores(Table):
    """Another toolkit's score files. `noisy` is a path with `{noise}` and `{snr}` in it."""

    clean: str
    noisy: str | None = None

    @field_validator("noisy")
    @classmethod
    def _has_both_fields(cls, path: str) -> str:
        if "{noise}" not in path or "{snr}" not in path:
            raise ValueError("the path must hold {noise} and {snr}, as in scores/{noise}_{snr}.txt")
        return path

    def resolved(self, base: str) -> Self:
        paths = self.model_dump(exclude_none=True)
        return self.model_copy(update={key: resolve_path(base, paths[key]) for key in paths})

    def noisy_path(self, noise: str, snr: float) -> str | None:
        return self.noisy and self.noisy.replace("{snr}", f"{snr:g}").replace("{noise}", noise)


class Settings(Table):
    """A job, apart from its systems."""

    seed: Annotated[int, Field(strict=True)] = 0
    sample_rate: Annotated[int, Field(ge=8000, le=48_000, multiple_of=50)] = 8000
    corpus: CorpusSpec
    noise: NoiseTable | None = None
    cost: Cost = Cost()
    scores: dict[str, OutsideScores] = {}

    def resolved(self, base: str) -> Self:
        """A copy whose relative paths start at the folder `base`."""
        update: dict[str, Any] = {
            "corpus": self.corpus.resolved(base),
            "scores": {label: files.resolved(base) for label, files in self.scores.items()},
        }
        if self.noise:
            sources = {name: source.resolved(base) for name, source in self.noise.sources.items()}
            update["noise"] = self.noise.model_copy(update={"sources": sources})
        return self.model_copy(update=update)


@dataclass(frozen=True)
class Job:
    """A checked job, with absolute paths and with each sweep expanded into labelled systems."""

    settings: Settings
    systems: dict[str, System]
    kinds: dict[str, str]

    def to_json(self) -> str:
        """The whole job, defaults included, as tables that `load_job` accepts."""
        tables = self.settings.model_dump(mode="json", exclude_none=True)
        tables["systems"] = {
            label: {"kind": self.kinds[label], **system.table()}
            for label, system in self.systems.items()
        }
        return json.dumps(tables, ensure_ascii=False, allow_nan=False)
