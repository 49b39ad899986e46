"""Each stage's shelf in the store: a digest of its code, its options and its inputs' keys."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import dropwhile
from types import CodeType, FunctionType

from spkdask.conditions import CLEAN, Clip, Condition
from spkdask.hashing import digest
from spkdask.pipeline.casting import Cast, Pool, Voice
from spkdask.store.batches import shelf_name
from spkdask.systems import Stage, System


class Recipes:
    def __init__(self, system: System, cast: Cast) -> None:
        self.system, self.cast = system, cast
        self.training_conditions: list[Condition] = [CLEAN, *cast.copies]
        self.enrolment_conditions = self.training_conditions[: 1 + system.enrolment_copies]
        self._methods = {stage: method_key(system, stage) for stage in Stage}

    @cached_property
    def dictionary(self) -> str | None:
        if not self.system.learn_seconds:
            return None
        conditions = [condition.key for condition in self.training_conditions]
        speech = _clip_keys(self.cast.learning_sample)
        return shelf_name("dictionary", self._methods[Stage.CODES], conditions, speech)

    def utterances(self, condition: Condition) -> str:
        """Codes, for a system that has a dictionary, and otherwise features."""
        if self.dictionary:
            return shelf_name("codes", self.dictionary, condition.key)
        return shelf_name("features", self._methods[Stage.FEATURES], condition.key)

    @cached_property
    def training_shelves(self) -> list[str]:
        return [self.utterances(condition) for condition in self.training_conditions]

    def background(self, pool: Pool) -> str | None:
        if not pool.training_sample and not pool.training:
            return None
        speech = _clip_keys(pool.training_sample), _clip_keys(pool.training)
        return shelf_name(
            "background", self._methods[Stage.BACKGROUND], self.training_shelves, speech
        )

    def models(self, pool: Pool) -> str:
        inputs = self.training_shelves, self.background(pool)
        return shelf_name("models", self._methods[Stage.ENROLMENT], inputs)

    def spreads(self, pool: Pool) -> str:
        parts = _voice_keys(pool.rivals), _clip_keys(pool.impostors)
        return shelf_name("spreads", self._methods[Stage.SCORING], self.models(pool), parts)

    def panel(self, pool: Pool) -> str:
        """The key of all that a score depends on, besides its test and its claim."""
        return digest(self.spreads(pool), _voice_keys(pool.cohort))

    @cached_property
    def scores(self) -> str:
        return shelf_name("scores", self._methods[Stage.SCORING])


def method_key(system: System, stage: Stage) -> str:
    """Stands for the code and the options of a stage."""
    lineage = [kind for kind in type(system).__mro__ if issubclass(kind, System)]
    if stage is Stage.FEATURES:  # systems that inherit one `features` method share its output
        lineage = list(dropwhile(lambda kind: "features" not in vars(kind), lineage))
    return digest(
        [_identity(kind) for kind in lineage],
        {k: v for k, v in system.recipe(stage)[1].items() if k != "augment_with"},
    )


def _clip_keys(clips: Iterable[Clip]) -> Sequence[object]:
    return [(clip.speaker, clip.key) for clip in clips]


def _voice_keys(voices: Iterable[Voice]) -> Sequence[object]:
    return [(voice.speaker, voice.key) for voice in voices]


def _identity(kind: type[System]) -> list[object]:
    """A class's name and version. Users' classes add their code, as notebooks change it freely."""
    identity: list[object] = [kind.__qualname__, kind.version]
    if kind.__module__.partition(".")[0] != "spkdask":
        identity.append(kind.__module__)
        members = [getattr(member, "fget", member) for member in vars(kind).values()]
        seen: set[FunctionType] = set()
        for member in members:
            identity += _code_of(getattr(member, "__func__", member), kind.__module__, seen)
    return identity


def _code_of(value: object, module: str, seen: set[FunctionType]) -> Iterator[str]:
    """A function's bytecode, with that of the helpers and constants it uses from its own module."""
    if not isinstance(value, FunctionType) or value.__module__ != module or value in seen:
        return
    seen.add(value)
    yield repr((value.__defaults__, value.__kwdefaults__))
    blocks = [value.__code__]
    for block in blocks:
        blocks += [part for part in block.co_consts if isinstance(part, CodeType)]
        constants = [part for part in block.co_consts if not isinstance(part, CodeType)]
        yield repr((block.co_code, block.co_names, constants))
        for used in map(value.__globals__.get, block.co_names):
            if isinstance(used, int | float | str):
                yield repr(used)
            yield from _code_of(used, module, seen)
