"""From the files that a job names as noises and impulse responses to checked clips."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np

from spkdask.corpus import AudioFile, audio_files
from spkdask.corpus.audio import channel_problem, low_rate_problem, lowest_rate
from spkdask.corpus.clips import Clip
from spkdask.corpus.paths import exists, file_system
from spkdask.effects import Response
from spkdask.effects.noises import BUILT_IN_NOISES
from spkdask.errors import InputError, noting
from spkdask.frontend.filters import direct_sound
from spkdask.hashing import digest
from spkdask.job.effects import Files, NoiseSource

Inspect = Callable[[list[str]], list[AudioFile]]
Found = TypeVar("Found")

PART_SECONDS = 300  # long recordings are drawn from part by part, so none is held whole
LONGEST_RESPONSE_SECONDS = 30
MOST_LATE_ENERGY = 0.3  # after one second; a room would need an RT60 of 11 s


@dataclass(frozen=True)
class Sounds:
    """Each method raises one InputError with the problem of every file."""

    inspect: Inspect
    sample_rate: int
    upsample: bool

    def noise(self, source: Files) -> tuple[Clip, ...]:
        clips = [clip for parts in self._each(source, _noise_parts) for clip in parts]
        return tuple(sorted(clips, key=lambda clip: clip.key))

    def responses(self, source: Files) -> tuple[Response, ...]:
        return tuple(sorted(self._each(source, _response), key=lambda each: each.clip.key))

    def described(self, source: Files) -> dict[str, AudioFile]:
        """By path."""
        if not exists(source.path):
            names = ", or name a built-in noise: " + ", ".join(BUILT_IN_NOISES)
            hint = names if isinstance(source, NoiseSource) else ""
            raise InputError(f"{source.path}: no such file or folder; check the path{hint}")
        files, name = file_system(source.path)
        if not (paths := audio_files(source.path) if files.isdir(name) else [source.path]):
            raise InputError(f"{source.path}: holds no audio files; name a folder that does")
        return dict(zip(paths, self.inspect(paths), strict=True))

    def _each(self, source: Files, use: Callable[[str, AudioFile, int], Found]) -> list[Found]:
        channel = -1 if source.channel is None else source.channel
        found: list[Found] = []
        problems: list[str] = []
        for path, file in self.described(source).items():
            with noting(problems):
                self._require_usable(path, file, channel)
                found.append(use(path, file, channel))
        if problems:
            raise InputError(*problems)
        return found

    def _require_usable(self, path: str, file: AudioFile, channel: int) -> None:
        if file.problem:
            raise InputError(file.problem)
        if file.sample_rate < (lowest := lowest_rate(self.sample_rate, self.upsample)):
            raise InputError(low_rate_problem(path, file.sample_rate, lowest))
        if channel >= file.channels or (channel < 0 and file.channels_differ):
            problem = channel_problem(path, file.channels, channel)
            raise InputError(f'{problem}, as in {{ path = "...", channel = 0 }}')


def _noise_parts(path: str, file: AudioFile, channel: int) -> list[Clip]:
    seconds = file.frames / file.sample_rate
    edges = np.linspace(0, seconds, math.ceil(seconds / PART_SECONDS) + 1).tolist()
    parts = [_clip(path, file, channel, start, end) for start, end in pairwise(edges)]
    opening = parts[0]._replace(end=min(1, seconds))  # nearly always settles it, and quickly
    if not any(np.ptp(part.read(file.sample_rate)) for part in [opening, *parts]):
        raise InputError(f"{path}: is silent, so no gain gives it an SNR; replace or remove it")
    return parts


def _response(path: str, file: AudioFile, channel: int) -> Response:
    rate, seconds = file.sample_rate, file.frames / file.sample_rate
    remedy = "name an impulse response, and not a sweep or other sound recorded in the room"
    if seconds > LONGEST_RESPONSE_SECONDS:
        raise InputError(f"{path}: is over the limit of {LONGEST_RESPONSE_SECONDS} s; {remedy}")
    clip = _clip(path, file, channel, 0.0, seconds)
    samples = clip.read(rate)
    if not samples.any():
        raise InputError(f"{path}: is silent, so no speech would pass; replace or remove it")
    late = samples[direct_sound(samples, sample_rate=rate) + rate :]
    if late @ late > MOST_LATE_ENERGY * (samples @ samples):
        raise InputError(f"{path}: does not die away; {remedy}")
    return Response(clip, rate)


def _clip(path: str, file: AudioFile, channel: int, start: float, end: float) -> Clip:
    key = digest(file.digest, start, channel)
    return Clip(path, "", path, start, end, channel, end - start, key)
