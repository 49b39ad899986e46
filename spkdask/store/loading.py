"""Load states, models and scorers. A process keeps those that most of its tasks share."""

from threading import Lock

from cachetools import LRUCache, cached

from spkdask.arrays import Arrays, frozen
from spkdask.store.batches import Refs, read_items
from spkdask.store.catalog import Members, StoredScorer
from spkdask.store.folder import Store
from spkdask.systems import Model, System, Utterance
from spkdask.systems.codes import CODE_ARRAYS
from spkdask.systems.scorer import Scorer

CACHE_BYTES = 300_000_000

Items = list[Arrays | None]


def load_state(store: Store, refs: Refs) -> Arrays:
    """The arrays at `refs` as one set. Later ones replace earlier ones of the same name."""
    parts = [_shared(store, refs[[at]])[0] or {} for at in range(len(refs))]
    return {name: array for part in parts for name, array in part.items()}


def load_claims(store: Store, claims: Members) -> list[Model | None]:
    """None for one who had no usable speech."""
    models = read_items(store, claims.refs, skip=CODE_ARRAYS)
    spreads = read_items(store, claims.spreads) or [None] * len(models)
    return [
        None if arrays is None else Model(speaker, frozen(arrays | (spread or {})))
        for speaker, arrays, spread in zip(claims.speakers, models, spreads, strict=True)
    ]


def load_scorer(store: Store, system: System, stored: StoredScorer) -> Scorer:
    """Background speakers who had no usable speech are left out."""

    def usable(members: Members, items: Items) -> list[tuple[str, Arrays]]:
        return [(name, item) for name, item in zip(members.speakers, items, strict=True) if item]

    cohort, rivals = (
        [Model(*each) for each in usable(members, _shared(store, members.refs))]
        for members in (stored.cohort, stored.rivals)
    )
    impostors = usable(stored.impostors, read_items(store, stored.impostors.refs))
    state = load_state(store, stored.state)
    return Scorer(system, state, cohort, rivals, [Utterance(*each) for each in impostors])


def _size(items: Items) -> int:
    return 1000 + sum(array.nbytes for arrays in items for array in (arrays or {}).values())


@cached(
    LRUCache(CACHE_BYTES, getsizeof=_size),
    key=lambda store, refs: (store, *map(tuple, vars(refs).values())),
    lock=Lock(),
)
def _shared(store: Store, refs: Refs) -> Items:
    """Safe to keep, because a batch's name is a digest of everything that decides its content."""
    return [arrays and frozen(arrays) for arrays in read_items(store, refs, skip=CODE_ARRAYS)]
