"""From the sources in a job's `[noise]` table to checked `Noise`s."""

import math
from itertools import pairwise

import numpy as np

from spkdask.conditions import Clip, Noise
from spkdask.corpus import AudioFile, audio_files
from spkdask.corpus.audio import channel_problem, low_rate_problem
from spkdask.corpus.paths import exists, file_system
from spkdask.errors import InputError
from spkdask.hashing import digest
from spkdask.job.effects import BUILT_IN_NOISES, NoiseSource
from spkdask.job.schema import Settings
from spkdask.pipeline.casting import Roster
from spkdask.store.inspections import Inspect

PART_SECONDS = 300  # long recordings are drawn from part by part, so none is held whole


def find_noise(
    name: str, source: NoiseSource, settings: Settings, roster: Roster | None, inspect: Inspect
) -> Noise:
    """`roster` is None when the corpus is faulty and only the noise's own problems matter."""
    if source.path == "babble" and roster:
        if not (talkers := roster.babblers("test")):
            raise InputError("babble is made from background speakers; add some to the corpus")
        return Noise(name, "babble", settings.seed, talkers)
    if source.is_built_in:
        return Noise(name, source.path, settings.seed)
    paths = _files(source.path)
    problems: list[str] = []
    clips = []
    for path, file in zip(paths, inspect(paths), strict=True):
        try:
            clips += _parts(path, file, source.channel, settings.sample_rate)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return Noise(name, "recorded", settings.seed, tuple(sorted(clips, key=lambda clip: clip.key)))


def _files(path: str) -> list[str]:
    if not exists(path):
        raise InputError(
            f"{path}: no such file or folder; check the path, or name a built-in noise: "
            + ", ".join(BUILT_IN_NOISES)
        )
    files, name = file_system(path)
    if not files.isdir(name):
        return [path]
    if not (found := audio_files(path)):
        raise InputError(f"{path}: holds no audio files; name a folder that does")
    return found


def _parts(path: str, file: AudioFile, channel: int | None, sample_rate: int) -> list[Clip]:
    if file.problem:
        raise InputError(file.problem)
    if file.sample_rate < sample_rate:
        raise InputError(low_rate_problem(path, file.sample_rate, sample_rate))
    channel = -1 if channel is None else channel
    if channel >= file.channels or (channel < 0 and file.channels_differ):
        problem = channel_problem(path, file.channels, channel)
        raise InputError(f'{problem}, as in {{ path = "...", channel = 0 }}')
    seconds = file.frames / file.sample_rate
    edges = np.linspace(0, seconds, math.ceil(seconds / PART_SECONDS) + 1).tolist()
    parts = [
        Clip(path, "", path, start, end, channel, end - start, digest(file.digest, start, channel))
        for start, end in pairwise(edges)
    ]
    opening = parts[0]._replace(end=min(1, seconds))  # nearly always settles it, and quickly
    if not any(np.ptp(part.read(file.sample_rate)) for part in [opening, *parts]):
        raise InputError(f"{path}: is silent, so no gain gives it an SNR; replace or remove it")
    return parts
