"""A step of a system's chain: a blueprint that one process and a Dask graph both follow."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass

from spkdask.arrays import Arrays
from spkdask.errors import InputError


@dataclass(frozen=True)
class Utterance:
    """One recording's features or codes. Copy 0 is as recorded; the others are training copies."""

    speaker: str
    arrays: Arrays
    copy: int = 0


Learner = Callable[[Sequence[Utterance], Arrays], Arrays]
"""From background utterances and the state to arrays. Each speaker's utterances are together, and
each recording is followed by its copies."""


def _nothing(*arguments: object) -> Arrays:
    return {}


@dataclass(frozen=True)
class Step:
    """A step may learn from the background, may transform recordings, or both.

    It sees recordings as the steps before it left them; the first sees `{"samples": ...}`. The
    *state* is all the arrays learned so far, its own included. Later ones replace earlier ones.
    """

    name: str
    recipe: object
    """What decides its output besides code and inputs, as JSON values: see `System.recipe`."""
    _: KW_ONLY
    fit: Learner = _nothing
    seconds: float = 0
    """`fit` runs in one task, on a sample of the background this long."""
    rounds: int = 0
    """Passes of map-reduce over all the background, after `fit`."""
    accumulate: Learner = _nothing
    """Statistics of one chunk, which holds whole speakers. The chunks' are added up."""
    update: Callable[[Arrays, Arrays], Arrays] = _nothing
    """From the state and the totals to all of this step's arrays."""
    augmented: bool = True
    """Whether it learns from the training copies too."""
    transform: Callable[[Arrays, Arrays], Arrays | None] | None = None
    """From a recording's arrays and the state to new arrays, or None without usable speech."""
    stored: bool = True
    """Whether a run keeps what `transform` gives. It always keeps the chain's last."""
    resource: str | None = None
    """A Dask resource that `transform` needs, on clusters whose workers declare it."""

    @property
    def learns(self) -> bool:
        return bool(self.seconds or self.rounds)


def describing(steps: Sequence[Step]) -> Sequence[Step]:
    """The steps up to the last that transforms. These are the same for every gender."""
    return steps[: 1 + max(at for at, step in enumerate(steps) if step.transform)]


def transformed(steps: Iterable[Step], arrays: Arrays | None, state: Arrays) -> Arrays | None:
    for step in steps:
        if step.transform and arrays is not None:
            arrays = step.transform(arrays, state)
    return arrays


def usable_copies(speaker: str, copies: Sequence[Arrays | None]) -> list[Utterance]:
    """A recording followed by its training copies. If it has no speech, they hold only noise."""
    if not copies[0]:
        return []
    return [Utterance(speaker, arrays, copy) for copy, arrays in enumerate(copies) if arrays]


def add_up(statistics: Iterable[Arrays]) -> Arrays:
    """In the order given, so that the sum is the same whichever chunk was finished first."""
    totals: Arrays = {}
    for part in statistics:
        totals |= {name: totals.get(name, 0) + array for name, array in part.items()}
    return totals


def require_speech(found: object) -> None:
    if not found:
        raise InputError("the background recordings hold no usable speech; replace them")
