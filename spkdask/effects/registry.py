"""The kinds of effect that a job, or a stored chain, can name."""

from typing import TypeVar

from spkdask.effects.base import Effect
from spkdask.errors import InputError

EffectType = TypeVar("EffectType", bound=Effect)

_built_in: dict[str, type[Effect]] = {}
_registered: dict[str, type[Effect]] = {}


def register_effect(kind: str, effect: type[Effect]) -> None:
    """Let jobs run from this process name `effect` as `kind`. It travels with their tasks."""
    if kind in _built_in:
        raise InputError(f"the effect {kind!r} is built in; register yours under another name")
    if not (isinstance(effect, type) and issubclass(effect, Effect)):
        raise InputError(f"{effect!r} is not a subclass of spkdask.effects.Effect; make it one")
    _registered[kind] = effect


def own_effects() -> dict[str, type[Effect]]:
    return dict(_registered)


def built_in(effect: type[EffectType]) -> type[EffectType]:
    """Stored chains name a built-in effect by its class, so the class must keep its name."""
    _built_in[effect.__name__] = effect
    return effect


def effect_class(kind: str, *, own_only: bool = False) -> type[Effect]:
    known = _registered if own_only else _built_in | _registered
    if kind not in known:
        raise InputError(
            f"there is no effect called {kind!r}; add it with spkdask.register_effect first"
        )
    return known[kind]


def kind_of(effect: Effect) -> str:
    for kind, known in (_built_in | _registered).items():
        if type(effect) is known:
            return kind
    raise InputError(f"{type(effect).__name__} has no kind; pass it to spkdask.register_effect")
