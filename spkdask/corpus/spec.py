"""The `[corpus]` table of a job."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from spkdask.corpus.paths import resolve_path
from spkdask.corpus.rows import ROLES, parse_channel

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]
TrialsFormat = Literal["alize"]
PATHS = ("manifest", "trials", "audio_root", *ROLES)


class CorpusSpec(BaseModel):
    """Where the speech and the trials are. Paths are local, or any fsspec URL."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    manifest: str | None = None
    """A table or JSON lines, with the columns id, path, speaker and role."""
    trials: str | None = None
    """A Kaldi, VoxCeleb or NIST list. Default: every model against every test of its gender."""
    trials_format: TrialsFormat | None = None
    """Names ALIZE's format, which cannot be told from the others."""
    background: str | None = None
    """A Kaldi directory, a SPEAKER/[SESSION/]file tree or a manifest; so are `enrol` and `test`."""
    enrol: str | None = None
    test: str | None = None
    audio_root: str | None = None
    """The folder at which the lists' relative audio paths start."""
    channel: int | None = None
    """The channel of every row that states none: from 0, or A or B."""
    enrol_seconds: Seconds | None = None
    """Use only this much of each model's enrolment audio, taking its rows in order of id."""
    test_seconds: Seconds | None = None
    """Use only this much of the start of each test."""

    @field_validator("channel", mode="before")
    @classmethod
    def _number_the_channel(cls, channel: object) -> int | None:
        return None if channel in (None, "") else parse_channel(str(channel))

    @model_validator(mode="after")
    def _names_some_speech(self) -> Self:
        if not (self.manifest or self.trials or (self.enrol and self.test)):
            raise ValueError("give a manifest, enrol and test folders, or trials that name files")
        return self

    def resolved(self, base: str) -> Self:
        """A copy whose relative paths start at the folder `base`."""
        given = {name: path for name in PATHS if (path := getattr(self, name)) is not None}
        return self.model_copy(update={name: resolve_path(base, given[name]) for name in given})
