"""The tables and keys of a job."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, field_validator

from spkdask.corpus import CorpusSpec, resolve_path
from spkdask.evaluation import Cost
from spkdask.job.effects import Channels, NoiseTable, TrainingTable
from spkdask.job.table import Table
from spkdask.systems import System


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
    channels: Channels = Field(default_factory=dict)
    training: TrainingTable | None = None
    cost: Cost = Cost()
    scores: dict[str, OutsideScores] = Field(default_factory=dict)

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

    def to_json(self) -> str:
        """The whole job, defaults included, as tables that `load_job` accepts."""
        tables = self.settings.model_dump(mode="json", exclude_none=True)
        tables["systems"] = {
            label: {"kind": self.kinds[label], **system.table()}
            for label, system in self.systems.items()
        }
        return json.dumps(tables, ensure_ascii=False, allow_nan=False)
