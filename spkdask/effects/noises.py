"""Sources of noise, and the effect that adds one to a recording."""

from threading import Lock

import numpy as np
from cachetools import LRUCache, cached

from spkdask.arrays import Floats
from spkdask.corpus.clips import Clip
from spkdask.effects.base import Effect, Recording, Value
from spkdask.effects.registry import built_in
from spkdask.errors import InputError
from spkdask.frontend import noise
from spkdask.frontend.level import SnrDefinition
from spkdask.hashing import random_stream

FROM_SPEECH = ("babble", "talker")
BUILT_IN_NOISES = (*noise.GENERATORS, *FROM_SPEECH)
GENERATED_SECONDS = 120
BLIND_DRAWS = 100

_tracks: LRUCache = LRUCache(200_000_000, getsizeof=lambda track: track.nbytes)


class Noise(Value):
    """A generated noise, "babble" or one "talker" from `clips` of speech, or "recorded" `clips`."""

    name: str
    """Names the random streams, so that two noises of a job are drawn independently."""
    kind: str
    seed: int = 0
    clips: tuple[Clip, ...] = ()

    @property
    def origin(self) -> str:
        if self.kind == "recorded":
            return "recorded"
        return "simulated" if self.kind.startswith("simulated") else "generated"

    def piece(self, recording: Recording, rng: np.random.Generator) -> Floats:
        """Noise as long as `recording`, from a random place that is not digital silence."""
        length, reading = len(recording.samples), (recording.sample_rate, recording.upsample)
        parts = len(self.clips) if self.kind in ("recorded", "talker") else 0
        draw = noise.babble if self.kind == "babble" else noise.looped_piece
        for _ in range(BLIND_DRAWS):
            track = self.track(*reading, int(rng.integers(parts)) if parts else 0)
            if len(track) and np.ptp(piece := draw(track, length, rng)) > 0:
                return piece
        for part in rng.permutation(parts):  # nearly all silence, so look for the sound
            track = self.track(*reading, int(part))
            if len(changes := np.flatnonzero(np.diff(track))):
                first = rng.choice(changes) - (length - 1) // 2
                return track.take(np.arange(first, first + length), mode="wrap")
        raise InputError(f"the noise {self.name!r} is silent; use another source")

    def track(self, sample_rate: int, upsample: bool = False, part: int = 0) -> Floats:
        """The samples that pieces are cut from. Each recorded clip or talker is a `part`."""
        return _track(self, sample_rate, upsample, part)


@built_in
class AddedNoise(Effect):
    """A recording meets the same piece of a noise, whatever the system, channel and SNR."""

    noise: Noise
    snr: float
    definition: SnrDefinition = "p56"

    def __call__(self, recording: Recording) -> Recording:
        if not (level := recording.level(self.definition)):
            return recording
        rng = random_stream(self.noise.seed, "test noise", self.noise.name, recording.id)
        piece = self.noise.piece(recording, rng)
        return recording.in_noise(noise.mix(recording.samples, piece, snr=self.snr, level=level))


@cached(_tracks, key=lambda source, *which: (source.key, *which), lock=Lock())
def _track(source: Noise, sample_rate: int, upsample: bool, part: int, /) -> Floats:
    if source.kind in noise.GENERATORS:
        rng = random_stream(source.seed, "test noise", source.name)
        return noise.GENERATORS[source.kind](GENERATED_SECONDS * sample_rate, sample_rate, rng)
    if source.kind == "babble":
        talkers = [clip.read(sample_rate, upsample) for clip in source.clips]
        return noise.babble_track(talkers, sample_rate=sample_rate)
    return source.clips[part].read(sample_rate, upsample)
