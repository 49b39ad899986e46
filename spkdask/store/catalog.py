"""Where everything behind a set of results is, so that a run opens without its job or audio."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from spkdask.effects import Chain
from spkdask.errors import RunError
from spkdask.store.batches import Refs
from spkdask.store.folder import RunFolder

CATALOGS = "store/catalog"

SavedRefs = Annotated[
    Refs,
    PlainValidator(lambda value: value if isinstance(value, Refs) else Refs(*value)),
    PlainSerializer(lambda refs: [np.asarray(column).tolist() for column in vars(refs).values()]),
]


class Members(NamedTuple):
    """Some speakers' stored models, or their recordings."""

    speakers: list[str]
    refs: SavedRefs
    spreads: SavedRefs = Refs()
    """Of claimed models, under the norms that use them."""

    def take(self, chosen: Any) -> "Members":
        spreads = self.spreads[chosen] if self.spreads else self.spreads
        return Members([self.speakers[at] for at in chosen], self.refs[chosen], spreads)


NOBODY = Members([], Refs())


class StoredScorer(NamedTuple):
    """The parts of a `Scorer`."""

    state: SavedRefs
    cohort: Members = NOBODY
    rivals: Members = NOBODY
    impostors: Members = NOBODY


class StoredSystem(BaseModel):
    """One system, or one part of a fusion, for one seed and one way of enrolling."""

    state: SavedRefs
    """Of the steps that describe a recording."""
    shelves: dict[str, list[str]]
    """For each chain of effects, by its key: the shelf of each step whose output is stored."""
    scorers: dict[str, StoredScorer]
    """By the claim's gender."""
    claims: Members
    """In the order of the catalog's `models`."""


class StoredChain(BaseModel):
    """Its effects stay as tables, since a user's own may not be registered where the run opens."""

    uses_id: bool
    effects: list[dict[str, Any]]

    @classmethod
    def of(cls, chain: Chain) -> "StoredChain":
        return cls(uses_id=chain.uses_id, effects=chain.to_json())


class Cell(BaseModel):
    """A condition at one seed and pair of lengths, with the keys of its two chains."""

    model_config = ConfigDict(ser_json_inf_nan="strings", frozen=True)

    seed: int
    test_seconds: float
    enrol_seconds: float
    channel: str
    noise: str
    snr: float
    test: str
    enrol: str


class Catalog(BaseModel):
    store: str | None = None
    """If it is not the run's own."""
    utterances: str = ""
    """The batch that holds their table."""
    upsample: bool = False
    models: list[str]
    cells: list[Cell]
    chains: dict[str, StoredChain]
    copies: dict[int, list[str]] = {}
    """For each seed, the chains that made training copies."""
    stored: list[StoredSystem]
    systems: dict[str, dict[str, list[int | None]]]
    """By label, part and cell: an index into `stored`. Only a fusion's parts have names."""
    versions: dict[str, int]
    parts: dict[str, dict[str, Any]] = {}
    """By label and part: its weight, version and options."""
    batches: list[str]


def write_catalog(folder: RunFolder, key: str, catalog: Catalog) -> None:
    folder.write_record(catalog_name(key), catalog.model_dump_json())


def read_catalog(folder: RunFolder, key: str) -> Catalog:
    if (record := folder.read_record(catalog_name(key))) is None:
        raise RunError(f"{folder.url}: its catalog is lost; run the job again")
    if isinstance(record, str):
        return Catalog.model_validate_json(record)
    from spkdask.store.format1 import migrated_catalog

    return migrated_catalog(folder, record)


def catalog_name(key: str) -> str:
    return f"{CATALOGS}/{key}.json"
