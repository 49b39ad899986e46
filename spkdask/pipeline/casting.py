"""Who plays which part: training speech, cohort, rivals, impostors and babble.

Every choice follows the hash of the seed and a name. None depends on the order of a list or on
any test, and one more speaker displaces at most one other.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from typing import Literal

from spkdask.conditions import Augmented, Clip, Noise
from spkdask.corpus import Corpus
from spkdask.errors import InputError
from spkdask.hashing import digest
from spkdask.systems import System
from spkdask.systems.panel import uses_cohort, uses_impostors

FEWEST_SPEAKERS = 3  # with fewer of a gender, speakers of any gender stand in
SMALLEST_COHORT = 11  # speakers with too little speech fill a cohort up to this size
BABBLERS = 24
BABBLER_SECONDS = 12
IMPOSTOR_SECONDS = 3600


@dataclass(frozen=True)
class Voice:
    """The speech that one model is made from."""

    name: str
    speaker: str
    gender: str
    clips: Sequence[Clip]

    @cached_property
    def seconds(self) -> float:
        return sum(clip.seconds for clip in self.clips)

    @cached_property
    def key(self) -> str:
        return digest(sorted(clip.key for clip in self.clips))


@dataclass(frozen=True)
class Pool:
    """The parts around the claims of one gender."""

    claims: list[Voice]
    training_sample: list[Clip]
    training: list[Clip]
    cohort: list[Voice]
    rivals: list[Voice]
    impostors: list[Clip]


@dataclass(frozen=True)
class Cast:
    """The parts for one system."""

    learning_sample: list[Clip]
    copies: list[Augmented]
    pools: dict[str, Pool]


class Roster:
    """A corpus as clips and voices."""

    def __init__(self, corpus: Corpus, seed: int) -> None:
        self._seed = seed
        self.clips: dict[str, list[Clip]] = {"background": [], "enrol": [], "test": []}
        self._sets: dict[str, str] = {}
        self._genders: dict[Clip, str] = {}
        enrolment = defaultdict(list)
        names = [*Clip._fields[:-1], "audio_key", "role", "gender", "model", "set"]
        table = corpus.utterances[names].astype(object)
        for *fields, role, gender, model, part in table.where(table.notna(), None).values.tolist():
            self.clips[role].append(clip := Clip(*fields))
            if role == "enrol":
                enrolment[model].append(clip)
            elif role == "background":
                self._sets[clip.id] = part
            if role != "test":
                self._genders[clip] = gender
        self._enrolled = {name: self._voice(name, clips) for name, clips in enrolment.items()}
        self.claims = {name: self._enrolled[name] for name in corpus.trials["model"].cat.categories}
        tests = {clip.id: clip for clip in self.clips["test"]}
        self.tests = [tests[name] for name in corpus.trials["segment"].cat.categories]

    def babblers(self, purpose: Literal["test", "training"]) -> tuple[Clip, ...]:
        """Speech for babble. Test noise and training noise never share a speaker."""
        voices = self._background(None)[purpose == "training" :: 2]
        longest = (max(voice.clips, key=lambda clip: clip.seconds) for voice in voices[:BABBLERS])
        return tuple(clip.shortened(BABBLER_SECONDS) for clip in longest)

    @cached_property
    def training_babble(self) -> Noise:
        return Noise("training babble", "babble", self._seed, self.babblers("training"))

    def cast(self, system: System) -> Cast:
        background = self._background(system.background)
        _require_enough(system, background, list(self._enrolled.values()))
        claims = defaultdict(list)
        for name in sorted(self.claims):
            claims[self.claims[name].gender].append(self.claims[name])
        return Cast(
            learning_sample=_sample(background, system.learn_seconds),
            copies=[Augmented(copy + 1, self.training_babble) for copy in range(system.augment)],
            pools={key: self._pool(system, background, claims[key]) for key in sorted(claims)},
        )

    def _pool(self, system: System, background: list[Voice], claims: list[Voice]) -> Pool:
        alike = _of_gender(background, claims[0].gender)
        trained_on = alike if system.by_gender else background
        candidates = self._well_enrolled(alike, max(SMALLEST_COHORT, system.rival_count + 1))
        rivals = candidates
        if system.rivals_are_enrolled:
            firsts = {voice.speaker: voice for _, voice in sorted(self._enrolled.items())[::-1]}
            rivals = _of_gender(self._ranked(firsts.values()), claims[0].gender)
        training = chain.from_iterable(voice.clips for voice in trained_on if system.rounds)
        impostors = _sample(alike, IMPOSTOR_SECONDS * uses_impostors(system), system.norm_cohort)
        return Pool(
            claims=claims,
            training_sample=_sample(trained_on, system.train_seconds),
            training=sorted(training, key=_by_speaker),
            cohort=candidates[: system.norm_cohort] if uses_cohort(system) else [],
            rivals=rivals[: system.rival_count + 1] if system.rival_count else [],
            impostors=impostors,
        )

    def _well_enrolled(self, voices: list[Voice], fewest: int) -> list[Voice]:
        """Those with at least half the usual enrolment, or else the longest, cut to about it."""
        lengths = sorted((voice.seconds for voice in voices), reverse=True)[:fewest]
        enough = min([self._usual_enrolment / 2, *lengths])
        return [
            self._voice(voice.name, _take(voice.clips, self._usual_enrolment))
            for voice in voices
            if voice.seconds >= enough
        ]

    @cached_property
    def _usual_enrolment(self) -> float:
        """The median, to the nearest power of two so that new speakers seldom move it."""
        median = statistics.median(voice.seconds for voice in self._enrolled.values())
        return 2.0 ** round(math.log2(max(median, 1)))

    def _background(self, part: str | None) -> list[Voice]:
        by_speaker = defaultdict(list)
        for clip in self.clips["background"]:
            if part is None or self._sets[clip.id] == part:
                by_speaker[clip.speaker or clip.id].append(clip)
        if part is not None and not by_speaker:
            known = ", ".join(sorted(set(self._sets.values()) - {""})) or "none"
            raise InputError(f"no background row has the set {part!r}; the corpus has: {known}")
        return self._ranked(self._voice(name, clips) for name, clips in by_speaker.items())

    def _voice(self, name: str, clips: Sequence[Clip]) -> Voice:
        return Voice(name, clips[0].speaker or name, self._genders[clips[0]], clips)

    def _ranked(self, voices: Iterable[Voice]) -> list[Voice]:
        return sorted(voices, key=lambda voice: digest(self._seed, voice.speaker))


def _require_enough(system: System, background: list[Voice], enrolled: list[Voice]) -> None:
    needs = []
    if system.learn_seconds or system.train_seconds or system.rounds:
        needs.append("to train on")
    if system.norm != "none":
        needs.append(f'for norm = "{system.norm}"')
    if system.rival_count and not system.rivals_are_enrolled:
        needs.append('as rivals (cohort = "enrolled" does without)')
    if needs and len(background) < FEWEST_SPEAKERS:
        raise InputError(
            f"needs background speakers {' and '.join(needs)}, and the corpus has "
            f"{len(background)}; add at least {FEWEST_SPEAKERS}, and dozens for good results"
        )
    if system.rivals_are_enrolled and len({voice.speaker for voice in enrolled}) < 2:
        raise InputError("an enrolled cohort needs a second enrolled speaker; add one")


def _of_gender(voices: list[Voice], gender: str) -> list[Voice]:
    alike = [voice for voice in voices if voice.gender == gender]
    return alike if gender and len(alike) >= FEWEST_SPEAKERS else voices


def _sample(voices: list[Voice], seconds: float, most: int | None = None) -> list[Clip]:
    """A clip from each speaker, then a second from each, and so on until there is enough."""
    turns = chain.from_iterable(zip_longest(*(voice.clips for voice in voices)))
    return sorted(_take(filter(None, turns), seconds)[:most], key=_by_speaker)


def _take(clips: Iterable[Clip], seconds: float) -> list[Clip]:
    taken = []
    for clip in clips:
        if seconds <= 0:
            break
        taken.append(clip)
        seconds -= clip.seconds
    return taken


def _by_speaker(clip: Clip) -> tuple[str, str]:
    return clip.speaker, clip.id
