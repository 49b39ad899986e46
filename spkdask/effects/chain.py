"""Effects in a row, and the two rows that make one condition of a job."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from spkdask.arrays import Floats
from spkdask.corpus.clips import Clip
from spkdask.effects.base import Effect, Recording
from spkdask.effects.registry import effect_class, kind_of
from spkdask.hashing import digest


@dataclass(frozen=True)
class Chain:
    effects: tuple[Effect, ...] = ()

    def __call__(self, recording: Recording) -> Floats:
        """The samples after every effect: as many as before, and in time with them."""
        if len(recording.samples):
            for effect in self.effects:
                recording = effect(recording)
        return recording.samples

    @cached_property
    def key(self) -> str:
        """Changes with any effect's options, and with the content of any file that one reads."""
        return digest([effect.key for effect in self.effects])

    @property
    def uses_id(self) -> bool:
        return any(effect.uses_id for effect in self.effects)

    @property
    def clips(self) -> tuple[Clip, ...]:
        """The noises and responses that the effects read."""
        return tuple(clip for effect in self.effects for clip in effect.files())

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"kind": kind_of(effect), "options": json.loads(effect.model_dump_json())}
            for effect in self.effects
        ]

    @classmethod
    def from_json(cls, tables: list[dict[str, Any]]) -> Self:
        """Raises InputError if a user's effect is not registered in this process."""
        return cls(
            tuple(
                effect_class(table["kind"]).model_validate_json(json.dumps(table["options"]))
                for table in tables
            )
        )


CLEAN = Chain(())


@dataclass(frozen=True)
class Condition:
    """One cell of a job's results. The defaults describe speech as it was recorded."""

    channel: str = "none"
    noise: str = "none"
    snr: float = math.inf
    origin: str = "none"
    """Of the noise: "generated", "simulated" or "recorded"."""
    test: Chain = CLEAN
    enrol: Chain = CLEAN
