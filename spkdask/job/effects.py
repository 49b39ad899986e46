"""The `[noise]`, `[channels.NAME]` and `[training]` tables of a job."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from spkdask.corpus import resolve_path
from spkdask.effects.codecs import CodecName
from spkdask.effects.noises import BUILT_IN_NOISES
from spkdask.frontend.filters import EDGE_HERTZ
from spkdask.frontend.level import SnrDefinition
from spkdask.job.table import Table

Side = Literal["test", "enrol", "both"]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
ALWAYS_A_LIST = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


class Files(Table):
    """An audio file or a folder of them. A bare string stands for `{ path = "..." }`."""

    path: Annotated[str, Field(min_length=1)]
    channel: Annotated[int, Field(ge=0)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value

    def resolved(self, base: str) -> Self:
        return self.model_copy(update={"path": self.path and resolve_path(base, self.path)})


class NoiseSource(Files):
    """Files, or the name of a built-in noise."""

    @property
    def is_built_in(self) -> bool:
        return self.path in BUILT_IN_NOISES

    def resolved(self, base: str) -> Self:
        if (name := self.path.lower()) in BUILT_IN_NOISES:
            return self.model_copy(update={"path": name})
        return super().resolved(base)


class RoomSource(Files):
    """Measured responses, or the reverberation time of simulated ones."""

    path: str = ""
    rt60: Annotated[Number, Field(ge=0.05, le=10)] | None = None
    drr: Annotated[Number, Field(ge=-15, le=40)] | None = None

    @model_validator(mode="after")
    def _measured_or_simulated(self) -> Self:
        if bool(self.path) == bool(self.rt60) or (self.path and self.drr is not None):
            raise ValueError("give the path of measured responses, or { rt60 = SECONDS }")
        return self


class NoiseTable(Table):
    snr: Annotated[list[Annotated[float, Field(strict=True)]], ALWAYS_A_LIST, Field(min_length=1)]
    sources: Annotated[dict[str, NoiseSource], Field(min_length=1)]
    definition: SnrDefinition = "p56"
    apply_to: Side = "test"

    @field_validator("snr")
    @classmethod
    def _noisy_and_distinct(cls, snrs: list[float]) -> list[float]:
        noisy = list(dict.fromkeys(snr for snr in snrs if snr != math.inf))
        if not all(-100 <= snr <= 100 for snr in noisy):
            raise ValueError("each SNR must be from -100 to 100 dB")
        return noisy

    def resolved(self, base: str) -> Self:
        sources = {name: source.resolved(base) for name, source in self.sources.items()}
        return self.model_copy(update={"sources": sources})


class TableOfFiles(Table):
    def resolved(self, base: str) -> Self:
        paths = {key: value.resolved(base) for key, value in self if isinstance(value, Files)}
        return self.model_copy(update=paths)


class ChannelTable(TableOfFiles):
    """The keys are in the order in which speech meets them."""

    room: RoomSource | None = None
    noise: NoiseSource | None = None
    snr: Annotated[Number, Field(ge=-100, le=100)] | None = None
    microphone: Files | None = None
    band: tuple[Number, Number] | None = None
    codec: CodecName | None = None
    kbps: Annotated[int, Field(strict=True)] | None = None
    effects: Annotated[list[dict[str, Any]], ALWAYS_A_LIST] = Field(default_factory=list)
    """Users' own, each a `kind` and its options."""
    apply_to: Side = "test"

    @field_validator("codec", mode="before")
    @classmethod
    def _in_any_spelling(cls, name: object) -> object:
        if not isinstance(name, str):
            return name
        return re.sub("^(mu|µ|μ)law", "ulaw", re.sub("[-_. ]", "", name.lower()))

    @field_validator("band")
    @classmethod
    def _passes_something(cls, band: tuple[float, float] | None) -> tuple[float, float] | None:
        if band and not ((band[0] == 0 or band[0] >= 10) and band[1] >= band[0] + EDGE_HERTZ):
            raise ValueError(
                f"give [low, high] in Hz, as in [300, 3400]: at least {EDGE_HERTZ} Hz apart, "
                "and low either 0 or from 10 up"
            )
        return band

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.noise is None) != (self.snr is None):
            raise ValueError("noise and snr go together; give both or neither")
        if self.kbps is not None and not self.codec:
            raise ValueError("kbps is the bit rate of a codec; name one")
        if not any((self.room, self.noise, self.microphone, self.band, self.codec, self.effects)):
            raise ValueError("does nothing; give it a room, noise, microphone, band or codec")
        return self


def _without_none(channels: dict[str, ChannelTable]) -> dict[str, ChannelTable]:
    if "none" in channels or "" in channels:
        raise ValueError('give each a name other than "none", which is speech as recorded')
    return channels


Channels = Annotated[dict[str, ChannelTable], AfterValidator(_without_none)]


class TrainingTable(TableOfFiles):
    noise: Files | None = None
    rooms: Files | None = None
