"""Remove what no longer serves the results or the latest job, and whatever is damaged."""

import uuid
from collections.abc import Iterable
from typing import NamedTuple

from spkdask.store.batches import DamagedBatchError, discard_batch, read_batch
from spkdask.store.catalog import CATALOGS, catalog_name, read_catalog
from spkdask.store.folder import RunFolder
from spkdask.store.lease import Lease
from spkdask.store.results import whole_results

PLANNED = "store/planned.json"
STAGES = ("features", "codes", "dictionary", "background", "models", "spreads", "scores")


class Cleaned(NamedTuple):
    unused_batches: int
    damaged_batches: int
    bytes_freed: int


def record_planned(folder: RunFolder, batches: Iterable[str]) -> None:
    """Note what the latest job needs, so that cleaning spares the work of an unfinished run."""
    folder.write_record(PLANNED, sorted(batches))


def clean(folder: RunFolder) -> Cleaned:
    with Lease(folder, uuid.uuid4().hex):
        before = _bytes_used(folder)
        needed = set(folder.read_record(PLANNED) or ())
        if (results := whole_results(folder)) is not None:
            needed.update(read_catalog(folder, results.attrs["key"]).batches)
            for name in set(folder.find(CATALOGS)) - {catalog_name(results.attrs["key"])}:
                folder.remove(name)
        files = [name for stage in STAGES for name in folder.find(f"store/{stage}")]
        batches = {"/".join(name.split("/")[:4]) for name in files if name.count("/") >= 4}
        needed = needed or batches  # if nothing says what is needed, anything may be
        damaged = {batch for batch in batches & needed if _is_damaged(folder, batch)}
        for batch in (batches - needed) | damaged:
            discard_batch(folder, batch)
        for shelf in _shelves(batches) - _shelves(batches & needed):
            folder.remove(shelf)
        for name in files:
            if name.endswith(".partial"):
                folder.remove(name)
        freed = before - _bytes_used(folder)
    return Cleaned(len(batches - needed), len(damaged), max(freed, 0))


def _bytes_used(folder: RunFolder) -> int:
    """From one listing: `du` asks again for each file, and fails if a lease's draft has gone."""
    listing = folder.files.find(folder.path("store"), detail=True)
    return sum(entry["size"] for entry in listing.values())


def _shelves(batches: set[str]) -> set[str]:
    return {batch.rpartition("/")[0] for batch in batches}


def _is_damaged(folder: RunFolder, batch: str) -> bool:
    try:
        read_batch(folder, batch)
    except DamagedBatchError:
        return True
    return False
