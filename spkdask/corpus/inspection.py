"""What must be known about each audio file before a job starts."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from spkdask.corpus.audio import ChannelWatch
from spkdask.corpus.decoders import open_sound
from spkdask.corpus.paths import open_bytes
from spkdask.corpus.sounds import Sound
from spkdask.errors import InputError

THREADS = 4
FILES_PER_TASK = 64


class AudioFile(NamedTuple):
    digest: str = ""
    """SHA-256 of the file's bytes."""
    frames: int = 0
    sample_rate: int = 0
    channels: int = 0
    channels_differ: bool = False
    problem: str = ""
    """Why the file cannot be used, beginning with its path; empty if it can."""


def inspect_audio(path: str) -> AudioFile:
    """Describe a file. A bad one is described by its `problem`, and raises nothing."""
    try:
        with open_sound(path) as sound:
            frames, differ = _measure(sound)
        if not frames:
            raise InputError(f"{path}: has a header but no samples; replace it or leave it out")
        checksum = hashlib.sha256()
        with open_bytes(path) as file:
            while piece := file.read(1 << 20):
                checksum.update(piece)
    except InputError as error:
        return AudioFile(problem=str(error))
    except (OSError, ValueError) as error:
        return AudioFile(problem=f"{path}: cannot be read: {error}")
    return AudioFile(checksum.hexdigest(), frames, sound.rate, sound.channels, differ)


def inspect_locally(paths: list[str]) -> list[AudioFile]:
    batches = [paths[at : at + FILES_PER_TASK] for at in range(0, len(paths), FILES_PER_TASK)]
    with ThreadPoolExecutor(THREADS) as pool:
        described = pool.map(lambda batch: [inspect_audio(path) for path in batch], batches)
        return [file for batch in described for file in batch]


def _measure(sound: Sound) -> tuple[int, bool]:
    """The length, and whether the channels differ, decoding no more than it takes to know."""
    frames, watch = 0, ChannelWatch()
    trusted = sound.exact and not sound.floating
    if sound.channels > 1 or not trusted:
        for block in sound.blocks():
            frames += len(block)
            watch.pick(block)
            if watch.differ and trusted:
                break
    if frames < sound.promised:
        sound.check_end()
    return max(frames, sound.promised), watch.differ
