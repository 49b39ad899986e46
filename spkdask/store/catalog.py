"""Where everything behind a set of results is, so that a run opens without its job or audio."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from pydantic import BaseModel

from spkdask.conditions import CLEAN, Clean, Clip, Noise, Noisy
from spkdask.errors import RunError
from spkdask.store.batches import Ref
from spkdask.store.folder import RunFolder

CATALOGS = "store/catalog"


class Entry(NamedTuple):
    """A speaker's stored model, or one of their recordings."""

    speaker: str
    ref: Ref
    spread: Ref | None = None
    """A claimed model's impostor spread, under the norms that use one."""

    def refs(self) -> list[Ref]:
        return [self.ref, self.spread] if self.spread else [self.ref]


class PanelEntries(NamedTuple):
    """The stored parts of a `Panel`."""

    state: Sequence[Ref] = ()
    cohort: Sequence[Entry] = ()
    rivals: Sequence[Entry] = ()
    impostors: Sequence[Entry] = ()

    def refs(self) -> list[Ref]:
        return [*self.state, *(e.ref for e in (*self.cohort, *self.rivals, *self.impostors))]


class SystemEntries(BaseModel):
    shelves: list[str]
    """The shelves of features or codes: clean, then each noise at each SNR."""
    panels: dict[str, PanelEntries]
    """By the claim's gender."""
    models: dict[str, Entry]
    """By the name that trials use."""


class Catalog(BaseModel):
    systems: dict[str, SystemEntries]
    noisy: list[Noisy]
    training_babble: Noise
    clips: dict[str, list[Clip]]
    """By role."""
    batches: list[str]

    @cached_property
    def tests(self) -> dict[str, Clip]:
        """By id."""
        return {clip.id: clip for clip in self.clips["test"]}

    @property
    def conditions(self) -> list[Clean | Noisy]:
        """In the order of each system's `shelves`."""
        return [CLEAN, *self.noisy]


def write_catalog(folder: RunFolder, key: str, catalog: Catalog) -> None:
    folder.write_record(catalog_name(key), catalog.model_dump(mode="json"))


def read_catalog(folder: RunFolder, key: str) -> Catalog:
    if (record := folder.read_record(catalog_name(key))) is None:
        raise RunError(f"{folder.url}: its catalog is lost; run the job again")
    return Catalog.model_validate(record)


def catalog_name(key: str) -> str:
    return f"{CATALOGS}/{key}.json"


def catalogued_batches(folder: RunFolder, key: str) -> list[str]:
    """Empty if there is no sound catalog under `key`."""
    return (folder.read_record(catalog_name(key)) or {}).get("batches", [])
