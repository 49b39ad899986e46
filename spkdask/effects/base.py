"""A recording, and an effect that makes another from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python

from spkdask.arrays import Floats
from spkdask.corpus.clips import Clip
from spkdask.errors import InputError
from spkdask.frontend.level import SnrDefinition, speech_level
from spkdask.hashing import digest, random_stream


@dataclass(eq=False)
class Recording:
    """A clip, which is decoded once, or samples (n,) that are already at `sample_rate`."""

    source: Clip | Floats
    sample_rate: int
    upsample: bool = False
    """Whether speech and noise that are sampled below `sample_rate` may be read."""
    id: str = ""
    """Chooses the recording's room and its piece of noise. By default it is the clip's."""
    _before_noise: "Recording | None" = None
    _levels: dict[SnrDefinition, float] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if isinstance(self.source, Clip):
            self.id = self.id or self.source.id

    @cached_property
    def samples(self) -> Floats:
        if isinstance(self.source, Clip):
            return self.source.read(self.sample_rate, self.upsample)
        return self.source

    def level(self, definition: SnrDefinition) -> float:
        """The RMS amplitude that an SNR refers to. Noise that was just added is no part of it."""
        if self._before_noise:
            return self._before_noise.level(definition)
        if definition not in self._levels:
            self._levels[definition] = speech_level(
                self.samples, sample_rate=self.sample_rate, definition=definition
            )
        return self._levels[definition]

    def changed(self, samples: Floats) -> "Recording":
        return replace(self, source=samples, _before_noise=None)

    def in_noise(self, samples: Floats) -> "Recording":
        return replace(self, source=samples, _before_noise=self)


class Value(BaseModel):
    """Frozen fields, some of which may name stretches of audio files."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, ser_json_bytes="base64", val_json_bytes="base64"
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        # A class defined in a function would take that function's variables to the workers.
        cls.__pydantic_parent_namespace__ = None

    @cached_property
    def key(self) -> str:
        """A digest of the fields, in which a file counts by its content and not by its path."""
        fields = {name: _content(getattr(self, name)) for name in type(self).model_fields}
        return digest(type(self).__qualname__, fields)

    def files(self) -> Iterator[Clip]:
        return _clips_in(tuple(getattr(self, name) for name in type(self).model_fields))


class Effect(Value):
    """Base of every effect. A subclass has its options as fields, and defines `apply`."""

    seed: int = 0

    def apply(self, samples: Floats, sample_rate: int, rng: np.random.Generator) -> ArrayLike:
        """As many samples (n,) as were given. `rng` belongs to the seed and the recording."""
        raise NotImplementedError

    @property
    def uses_id(self) -> bool:
        """Whether the same samples under another id could come out differently."""
        return True

    def __call__(self, recording: Recording) -> Recording:
        name, given = type(self).__name__, recording.samples
        rng = random_stream(self.seed, "test effect", name, recording.id)
        samples = np.asarray(self.apply(given.copy(), recording.sample_rate, rng), np.float32)
        if samples.shape != given.shape or not np.isfinite(samples).all():
            raise InputError(
                f"the effect {name} must return {len(given):,} finite samples for "
                f"{recording.id or 'this recording'}, as many as it was given; correct its apply"
            )
        return recording.changed(samples)


def _content(value: Any) -> object:
    if isinstance(value, Clip | Value):
        return value.key
    if isinstance(value, tuple):
        return [_content(each) for each in value]
    return to_jsonable_python(value, bytes_mode="base64")


def _clips_in(value: object) -> Iterator[Clip]:
    if isinstance(value, Clip):
        yield value
    elif isinstance(value, Value):
        yield from value.files()
    elif isinstance(value, tuple):
        for each in value:
            yield from _clips_in(each)
