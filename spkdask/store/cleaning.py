"""Remove from a store what no run on it needs, and whatever is damaged."""

import re
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from spkdask.corpus.paths import Location
from spkdask.errors import RunError
from spkdask.hashing import digest
from spkdask.store.batches import DamagedBatchError, contents, discard_batch, read_batch
from spkdask.store.catalog import CATALOGS, catalog_name, read_catalog
from spkdask.store.folder import RunFolder, Store
from spkdask.store.lease import Lease
from spkdask.store.results import whole_results

NEEDS = "runs"
STORE_IN_USE = "store/store.json"
BATCH = re.compile(r"([a-z]+(?:/[0-9a-f]{24}){2})/")  # nothing else in the folder is ours to remove


class Cleaned(NamedTuple):
    unused_batches: int
    damaged_batches: int
    bytes_freed: int


def record_needs(folder: RunFolder, store: Store, purpose: str, batches: Iterable[str]) -> None:
    """Note in the store what a run's "plan" or its "results" need, so that cleaning spares it."""
    own, record = folder.own_store, {"run": folder.url, "batches": sorted(batches)}
    if store != own:
        # Copies of a folder share its identity, and may go on to need other things.
        store.write_record(f"{NEEDS}/{digest(folder.url, own.identity())}-{purpose}.json", record)
        record["batches"] = []
    own.write_record(f"{NEEDS}/own-{purpose}.json", record)
    folder.write_record(STORE_IN_USE, None if store == own else store.url)


def clean(folder: RunFolder, forget: Sequence[Location] = ()) -> Cleaned:
    """The needs of the runs that were in the folders `forget` no longer count."""
    with Lease(folder, uuid.uuid4().hex):
        own = folder.own_store
        shared = folder.read_record(STORE_IN_USE)
        needed: dict[Store, set[str]] = {Store(shared or own.url): set(), own: set()}
        if (results := whole_results(folder)) is not None:
            catalog = read_catalog(folder, results.attrs["key"])
            needed.setdefault(Store(catalog.store or own.url), set()).update(catalog.batches)
            for name in set(folder.find(CATALOGS)) - {catalog_name(results.attrs["key"])}:
                folder.remove(name)
        forgotten = {RunFolder.at(location).url for location in forget}
        counts = [_clean(store, batches, forgotten) for store, batches in needed.items()]
    return Cleaned(*map(sum, zip(*counts, strict=True)))


def _clean(store: Store, needed: set[str], forgotten: set[str]) -> Cleaned:
    # Files first: a run that starts meanwhile records its needs before it writes a batch.
    files = store.find("")
    records = [name for name in store.find(NEEDS) if name.endswith(".json")]
    for name in records:
        if not (record := store.read_record(name)):
            raise RunError(
                f"{store.url}/{name}: is damaged, so what its run needs is not known; run that "
                "job again, or delete this file if the run is gone. Nothing was removed"
            )
        if record["run"] in forgotten:
            store.remove(name)
        else:
            needed.update(record["batches"])
    batches = {found[1] for name in files if (found := BATCH.match(name))}
    if not (records or needed):  # nothing says what is needed, so anything may be
        needed = batches
    # A batch without its mark may be one that another run is writing.
    marked = (batch for batch in batches & needed if f"{batch}/zarr.json" in files)
    damaged = {batch for batch in marked if _is_damaged(store, batch)}
    for batch in (batches - needed) | damaged:
        discard_batch(store, batch)
    for shelf in _shelves(batches) - _shelves(needed) if store.is_local else ():
        with suppress(OSError):  # another run has begun to write there
            Path(store.path(shelf)).rmdir()
    left = store.find("")
    freed = sum(size for name, size in files.items() if name not in left)
    return Cleaned(len(batches - needed), len(damaged), freed)


def _shelves(batches: set[str]) -> set[str]:
    return {batch.rpartition("/")[0] for batch in batches}


def _is_damaged(store: Store, batch: str) -> bool:
    contents.cache.pop((store, batch), None)
    try:
        read_batch(store, batch)
    except DamagedBatchError:
        return True
    return False
