"""What a system hears: a clip as recorded, in test noise, or in training noise."""

from dataclasses import dataclass, field
from functools import cached_property
from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from spkdask.arrays import Floats
from spkdask.corpus.clips import Clip
from spkdask.errors import InputError
from spkdask.frontend import augment, noise
from spkdask.frontend.level import SnrDefinition, speech_level
from spkdask.hashing import digest, random_stream

VERSION = 1
GENERATED_SECONDS = 120
DRAWS_OF_NOISE = 100

_tracks: LRUCache = LRUCache(200_000_000, getsizeof=lambda track: track.nbytes)
_tracks_lock = Lock()


@dataclass(frozen=True)
class Noise:
    """Generated noise, babble from the speech in `clips`, or the `clips` themselves."""

    name: str
    kind: str
    seed: int
    clips: tuple[Clip, ...] = ()

    @cached_property
    def key(self) -> str:
        return digest(VERSION, self.name, self.kind, self.seed, [clip.key for clip in self.clips])

    @property
    def origin(self) -> str:
        if self.kind == "recorded":
            return "recorded"
        return "simulated" if self.kind.startswith("simulated") else "generated"

    def piece(self, test_id: str, length: int, sample_rate: int) -> Floats:
        """The noise that belongs to one test, whatever the system and the SNR."""
        rng = random_stream(self.seed, "test noise", self.name, test_id)
        for _ in range(DRAWS_OF_NOISE):  # a recording may have gaps of digital silence
            part = int(rng.integers(len(self.clips))) if self.kind == "recorded" else 0
            if len(track := self.track(sample_rate, part)):
                draw = noise.babble if self.kind == "babble" else noise.looped_piece
                if np.ptp(piece := draw(track, length, rng)) > 0:
                    return piece
        raise InputError(f"the noise {self.name!r} is nearly all silence; use another source")

    @cached(_tracks, key=lambda self, *which: (self.key, *which), lock=_tracks_lock)
    def track(self, sample_rate: int, part: int = 0, /) -> Floats:
        if self.kind == "recorded":
            return self.clips[part].read(sample_rate)
        if self.kind == "babble":
            talkers = [clip.read(sample_rate) for clip in self.clips]
            return noise.babble_track(talkers, sample_rate=sample_rate)
        rng = random_stream(self.seed, "test noise", self.name)
        return noise.GENERATORS[self.kind](GENERATED_SECONDS * sample_rate, sample_rate, rng)


@dataclass
class Recording:
    """A decoded clip. It remembers its level, which every noisy condition needs."""

    clip: Clip
    sample_rate: int
    _levels: dict[SnrDefinition, float] = field(default_factory=dict)

    @cached_property
    def samples(self) -> Floats:
        return self.clip.read(self.sample_rate)

    def level(self, definition: SnrDefinition) -> float:
        if definition not in self._levels:
            self._levels[definition] = speech_level(
                self.samples, sample_rate=self.sample_rate, definition=definition
            )
        return self._levels[definition]


@dataclass(frozen=True)
class Clean:
    key = "clean"

    def item(self, clip: Clip) -> str:
        """The name under which a clip's features are kept in this condition."""
        return clip.key

    def hear(self, recording: Recording) -> Floats:
        return recording.samples


@dataclass(frozen=True)
class Noisy:
    noise: Noise
    snr: float
    definition: SnrDefinition

    @cached_property
    def key(self) -> str:
        return digest(self.noise.key, self.snr, self.definition)

    def item(self, clip: Clip) -> str:
        return f"{clip.key} {clip.id}"  # the id chooses the piece of noise

    def hear(self, recording: Recording) -> Floats:
        speech = recording.samples
        if not (level := recording.level(self.definition)):
            return speech
        piece = self.noise.piece(recording.clip.id, len(speech), recording.sample_rate)
        return noise.mix(speech, piece, snr=self.snr, level=level)


@dataclass(frozen=True)
class Augmented:
    copy: int
    babble: Noise

    @cached_property
    def key(self) -> str:
        return digest("augmented", augment.VERSION, self.copy, self.babble.key)

    def item(self, clip: Clip) -> str:
        return clip.key

    def hear(self, recording: Recording) -> Floats:
        return augment.noisy_copy(
            recording.samples,
            copy=self.copy,
            seed=self.babble.seed,
            babble=self.babble.track(recording.sample_rate),
            sample_rate=recording.sample_rate,
        )


Condition = Clean | Noisy | Augmented
CLEAN = Clean()
