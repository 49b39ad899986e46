"""What must be known about each audio file before a job starts."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from spkdask.arrays import Floats
from spkdask.corpus.audio import IDLE_SWING, ChannelWatch
from spkdask.corpus.decoders import open_sound
from spkdask.corpus.paths import open_bytes
from spkdask.corpus.sounds import BLOCK_SAMPLES, Sound
from spkdask.errors import InputError

THREADS = 4
FILES_PER_TASK = 64
STRETCH_FRAMES = 512


class AudioFile(NamedTuple):
    digest: str = ""
    """SHA-256 of the file's bytes."""
    frames: int = 0
    sample_rate: int = 0
    channels: int = 0
    channels_differ: bool = False
    problem: str = ""
    """Why the file cannot be used, beginning with its path; empty if it can."""
    fingerprint: str = ""
    """Equal for files that decode to the same samples, such as a WAV and its FLAC copy."""


def inspect_audio(path: str) -> AudioFile:
    """Describe a file. A bad one is described by its `problem`, and raises nothing."""
    try:
        with open_sound(path) as sound:
            frames, differ, held = _measure(sound)
            if not frames:
                raise InputError(f"{path}: has a header but no samples; replace it or leave it out")
            fingerprint = _fingerprint(sound, frames, held)
        checksum = hashlib.sha256()
        with open_bytes(path) as file:
            while piece := file.read(1 << 20):
                checksum.update(piece)
    except InputError as error:
        return AudioFile(problem=str(error))
    except (OSError, ValueError) as error:
        return AudioFile(problem=f"{path}: cannot be read: {error}")
    return AudioFile(
        checksum.hexdigest(), frames, sound.rate, sound.channels, differ, "", fingerprint
    )


def inspect_locally(paths: list[str]) -> list[AudioFile]:
    batches = [paths[at : at + FILES_PER_TASK] for at in range(0, len(paths), FILES_PER_TASK)]
    with ThreadPoolExecutor(THREADS) as pool:
        described = pool.map(lambda batch: [inspect_audio(path) for path in batch], batches)
        return [file for batch in described for file in batch]


def _measure(sound: Sound) -> tuple[int, bool, Floats | None]:
    """The length, and whether the channels differ, decoding no more than it takes to know.

    A short file that had to be decoded whole also gives its samples.
    """
    frames, watch, held = 0, ChannelWatch(), []
    trusted = sound.exact and not sound.floating
    if sound.channels > 1 or not trusted:
        for block in sound.blocks():
            frames += len(block)
            watch.pick(block)
            if watch.differ and trusted:
                return sound.promised, True, None
            if frames * sound.channels <= 4 * BLOCK_SAMPLES:
                held.append(block)
    whole = held and sum(map(len, held)) == frames
    return max(frames, sound.promised), watch.differ, np.concatenate(held) if whole else None


def _fingerprint(sound: Sound, frames: int, held: Floats | None) -> str:
    """A hash of the length, the rate and three short stretches, the last of which is the end.

    Different files may share a jingle, but not at all three. They may share digital silence
    anywhere, so a file that is silent at any of them is hashed whole.
    """

    def blocks(first: int, last: int) -> Iterator[Floats]:
        if held is not None:
            yield held[first:last]
        elif sound.exact:
            yield from sound.blocks(first, last)
        else:
            with open_sound(sound.name) as rewound:
                yield from rewound.blocks(first, last)

    ends = (max(frames * third // 3, 1) for third in (1, 2, 3))
    stretches = [np.concatenate([*blocks(max(end - STRETCH_FRAMES, 0), end)]) for end in ends]
    silent = any(np.ptp(stretch, axis=0).max() <= IDLE_SWING for stretch in stretches)
    checksum = hashlib.sha256(f"{frames} {sound.rate}".encode())
    for block in blocks(0, frames) if silent else stretches:
        checksum.update(block.tobytes())
    return checksum.hexdigest()[:24]
