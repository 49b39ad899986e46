"""From a job's tables to its conditions and its training material, with every file checked."""

import math
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from spkdask.corpus.clips import Clip
from spkdask.effects import (
    AddedNoise,
    Band,
    Chain,
    Codec,
    Condition,
    Effect,
    Microphone,
    Noise,
    Response,
    Room,
    SimulatedRoom,
    TrainingMaterial,
)
from spkdask.effects.noises import FROM_SPEECH
from spkdask.effects.registry import effect_class
from spkdask.errors import InputError, noting
from spkdask.frontend.level import SnrDefinition
from spkdask.job.effects import ChannelTable, Files, NoiseSource, Side
from spkdask.job.reading import validated
from spkdask.job.schema import Settings
from spkdask.job.sounds import Inspect, Sounds

Talkers = tuple[Clip, ...] | None


class _Channel(NamedTuple):
    """A channel's effects, split where the noise of the `[noise]` table comes in."""

    acoustic: tuple[Effect, ...] = ()
    electric: tuple[Effect, ...] = ()
    apply_to: Side = "test"


def find_conditions(
    settings: Settings,
    *,
    seed: int,
    talkers: Talkers,
    inspect: Inspect,
    sample_rate: int,
    upsample: bool = False,
) -> list[Condition]:
    """Each channel, "none" first: without noise, and then in each noise at each SNR.

    `talkers` is the speech for babble and for a talker. It is None when the corpus is faulty and
    only these tables' own problems matter. One InputError holds them all.
    """
    finder = _Finder(Sounds(inspect, sample_rate, upsample), seed, talkers)
    table = settings.noise
    definition = table.definition if table else "p56"
    noises = []
    for name, source in table.sources.items() if table else ():
        with finder.noting(f"noise.sources.{name}"):
            noises.append(finder.noise(name, source))
    channels = {"none": _Channel()} | {
        name: finder.channel(f"channels.{name}", each, definition)
        for name, each in settings.channels.items()
    }
    finder.raise_problems()
    snrs, noisy_side = (table.snr, table.apply_to) if table else ([], "test")
    added = [AddedNoise(noise=n, snr=snr, definition=definition) for n in noises for snr in snrs]

    def condition(name: str, channel: _Channel, effect: AddedNoise | None) -> Condition:
        chains = []
        for side in ("test", "enrol"):
            acoustic, electric, _ = channel if channel.apply_to in (side, "both") else _Channel()
            noise = (effect,) if effect and noisy_side in (side, "both") else ()
            chains.append(Chain(acoustic + noise + electric))
        if not effect:
            return Condition(name, "none", math.inf, "none", *chains)
        return Condition(name, effect.noise.name, effect.snr, effect.noise.origin, *chains)

    return [condition(*each, effect) for each in channels.items() for effect in [None, *added]]


def find_training(
    settings: Settings,
    *,
    seed: int,
    talkers: Talkers,
    inspect: Inspect,
    sample_rate: int,
    upsample: bool = False,
) -> TrainingMaterial:
    """What training copies are made from. `talkers` must not be those of `find_conditions`."""
    finder = _Finder(sounds := Sounds(inspect, sample_rate, upsample), seed, talkers)
    babble = Noise(name="training babble", kind="babble", seed=seed, clips=talkers or ())
    noise = None
    rooms: tuple[Response, ...] = ()
    if table := settings.training:
        tested = _tested_sounds(settings, sounds)
        with finder.noting("training.noise"):
            if table.noise:
                clips = sounds.noise(table.noise)
                noise = Noise(name="training noise", kind="recorded", seed=seed, clips=clips)
                _require_untested(table.noise, tested, sounds)
        with finder.noting("training.rooms"):
            if table.rooms:
                rooms = sounds.responses(table.rooms)
                _require_untested(table.rooms, tested, sounds)
    finder.raise_problems()
    return TrainingMaterial(seed, babble, noise, rooms)


class _Finder:
    """Makes effects from tables, and notes the problems that it meets."""

    def __init__(self, sounds: Sounds, seed: int, talkers: Talkers) -> None:
        self._sounds, self._seed, self._talkers = sounds, seed, talkers
        self._responses = cache(sounds.responses)  # channels often share their rooms
        self._problems: list[str] = []
        self.noting = partial(noting, self._problems)

    def raise_problems(self) -> None:
        if self._problems:
            raise InputError(*self._problems)

    def noise(self, name: str, source: NoiseSource) -> Noise:
        kind = source.path
        clips: tuple[Clip, ...] = ()
        if not source.is_built_in:
            kind, clips = "recorded", self._sounds.noise(source)
        elif kind in FROM_SPEECH and self._talkers is not None and not (clips := self._talkers):
            raise InputError(f"{kind} is made from background speakers; add some to the corpus")
        return Noise(name=name, kind=kind, seed=self._seed, clips=clips)

    def channel(self, place: str, table: ChannelTable, definition: SnrDefinition) -> _Channel:
        seed, rate = self._seed, self._sounds.sample_rate
        acoustic: list[Effect] = []
        electric: list[Effect] = []
        if (room := table.room) and room.rt60:
            acoustic.append(SimulatedRoom(seed=seed, rt60=room.rt60, drr=room.drr or 0))
        elif room:
            with self.noting(f"{place}.room"):
                acoustic.append(Room(seed=seed, responses=self._responses(room)))
        if table.noise and table.snr is not None:
            with self.noting(f"{place}.noise"):
                noise = self.noise("a channel's noise", table.noise)
                acoustic.append(AddedNoise(noise=noise, snr=table.snr, definition=definition))
        if table.microphone:
            with self.noting(f"{place}.microphone"):
                electric.append(Microphone(seed=seed, responses=self._responses(table.microphone)))
        if table.band:
            electric.append(Band(low=table.band[0], high=table.band[1]))
            if table.band[1] > rate / 2:
                self._problems.append(
                    f"{place}.band: ends above the {rate // 2} Hz that a sample_rate of {rate} "
                    "holds; lower it, or raise sample_rate"
                )
        if table.codec:
            electric.append(codec := Codec(name=table.codec, kbps=table.kbps))
            with self.noting(f"{place}.kbps"):
                codec.check(rate)
        for options in map(dict, table.effects):
            with self.noting(f"{place}.effects"):
                schema = effect_class(kind := str(options.pop("kind", "")), own_only=True)
                where = (place, "effects", kind)
                if effect := validated(schema, {"seed": seed} | options, self._problems, where):
                    electric.append(effect)
        return _Channel(tuple(acoustic), tuple(electric), table.apply_to)


def _tested_sounds(settings: Settings, sounds: Sounds) -> dict[str, str]:
    """The path of each noise and response that the job tests in, by its content."""
    sources: list[Files | None] = [*settings.noise.sources.values()] if settings.noise else []
    for channel in settings.channels.values():
        sources += [channel.room, channel.noise, channel.microphone]
    tested: dict[str, str] = {}
    for source in sources:
        if source and source.path and not (isinstance(source, NoiseSource) and source.is_built_in):
            with suppress(InputError):  # find_conditions reports it
                tested |= {
                    file.fingerprint: path for path, file in sounds.described(source).items()
                }
    return tested


def _require_untested(source: Files, tested: dict[str, str], sounds: Sounds) -> None:
    if problems := [
        f"{path}: has the same audio as {tested[file.fingerprint]}, which the job tests in, so the "
        "results would flatter; remove it from one of them"
        for path, file in sounds.described(source).items()
        if file.fingerprint in tested
    ]:
        raise InputError(*problems)
