"""Load models and panels. A process keeps the ones it used last, since most tasks share them."""

from collections.abc import Sequence
from threading import Lock

from cachetools import LRUCache, cached

from spkdask.arrays import Arrays
from spkdask.store.batches import Ref, read_batch, read_items
from spkdask.store.catalog import Entry, PanelEntries
from spkdask.store.folder import RunFolder
from spkdask.systems import Model, System, Utterance
from spkdask.systems.codes import CODE_ARRAYS
from spkdask.systems.panel import Panel

CACHE_BYTES = 350_000_000

Items = dict[int, Arrays | None]


def _size(items: Items) -> int:
    return 1000 + sum(
        array.nbytes for arrays in items.values() for array in (arrays or {}).values()
    )


@cached(LRUCache(CACHE_BYTES, getsizeof=_size), lock=Lock())
def _without_codes(folder: RunFolder, batch: str) -> Items:
    """Safe to keep, because a batch's name is a digest of everything that decides its content."""
    return read_batch(folder, batch, skip=CODE_ARRAYS)


def load_state(folder: RunFolder, refs: Sequence[Ref]) -> Arrays:
    """The arrays at `refs` as one set. Later ones replace earlier ones of the same name."""
    parts = [_without_codes(folder, batch)[position] or {} for batch, position in refs]
    return {name: array for part in parts for name, array in part.items()}


def load_models(folder: RunFolder, entries: Sequence[Entry]) -> list[Model]:
    """The models at `entries`, leaving out background speakers who had no usable speech."""
    return [
        Model(entry.speaker, arrays)
        for entry in entries
        if (arrays := load_state(folder, entry.refs()))
    ]


def load_panel(folder: RunFolder, system: System, entries: PanelEntries) -> Panel:
    recordings = read_items(folder, [entry.ref for entry in entries.impostors])
    return Panel(
        system,
        load_state(folder, entries.state),
        cohort=load_models(folder, entries.cohort),
        rivals=load_models(folder, entries.rivals),
        impostors=[
            Utterance(entry.speaker, arrays)
            for entry, arrays in zip(entries.impostors, recordings, strict=True)
            if arrays is not None
        ],
    )
