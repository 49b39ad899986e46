"""Audio containers as streams of float32 blocks: libsndfile's, and FFmpeg's through PyAV."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import soundfile

from spkdask.arrays import Floats
from spkdask.corpus.paths import is_url, open_bytes
from spkdask.errors import InputError

MAX_HOURS = 6
BLOCK_SAMPLES = 1 << 20
HEAD_BYTES = 1024
TRUNCATED = "is truncated or damaged; copy or download it again"

# Programs that write to a pipe cannot go back to fill in the length, and leave about 2 or 4 GB.
UNKNOWN_SIZE = 0x7FFF0000
UNKNOWN_FRAMES = 1 << 62


class Sound:
    """An open recording."""

    path: str
    rate: int
    channels: int
    frames: int | None = None
    """Its length, where the header can be trusted for it."""
    floating: bool = False
    """Whether it is stored as floating point, and so can hold NaN."""

    def blocks(self, first: int = 0, last: int | None = None) -> Iterator[Floats]:
        """Frames `first` to `last` or the end, in blocks of shape (frames, channels)."""
        raise NotImplementedError

    def check_length(self, frames: int) -> None:
        if frames > MAX_HOURS * 3600 * self.rate:
            raise InputError(f"{self.path}: is over the limit of {MAX_HOURS} hours; split it")


@contextmanager
def open_sound(path: str) -> Iterator[Sound]:
    """Open a recording by its content, whatever its suffix."""
    with open_bytes(path) as file, ExitStack() as stack:
        head = file.read(HEAD_BYTES)
        file.seek(0)
        if not head:
            raise InputError(f"{path}: is empty (0 bytes); replace it or leave it out")
        if demuxer := _ffmpeg_demuxer(head):
            yield _FFmpegSound(path, file, demuxer, head, stack)
            return
        try:
            # By name where possible: a Python file object costs a callback for every read.
            with soundfile.SoundFile(file if is_url(path) else path) as reader:
                yield _LibsndfileSound(path, reader, head)
        except soundfile.LibsndfileError as error:
            raise InputError(
                f"{path}: cannot be read as audio, or {TRUNCATED} ({error.error_string})"
            ) from None


def _ffmpeg_demuxer(head: bytes) -> str | None:
    """FFmpeg is never left to guess, as it would follow a playlist to other files and hosts."""
    if head[4:8] == b"ftyp":
        return "mov"
    if head.startswith(b"NIST_1A") and b"embedded-shorten" in head:
        return "nistsphere"
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return "matroska"
    return "aac" if head[:2] in (b"\xff\xf1", b"\xff\xf9") else None


def _sphere_frames(head: bytes) -> int:
    found = re.search(rb"\nsample_count -i (\d+)", head) if head.startswith(b"NIST_1A") else None
    return int(found[1]) if found else 0


class _LibsndfileSound(Sound):
    def __init__(self, path: str, reader: soundfile.SoundFile, head: bytes) -> None:
        self.path, self.reader = path, reader
        self.rate, self.channels = reader.samplerate, reader.channels
        self.floating = reader.subtype in ("FLOAT", "DOUBLE")
        if reader.frames < _sphere_frames(head) or self._log_shows_truncation():
            raise InputError(f"{path}: {TRUNCATED}")
        self.frames = reader.frames
        self.check_length(reader.frames)

    def _log_shows_truncation(self) -> bool:
        """libsndfile reads a truncated file short without complaint, but logs what it saw."""
        log = self.reader.extra_info
        sizes = re.search(r"(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)\)", log)
        if sizes:
            return int(sizes[2]) < int(sizes[1]) < UNKNOWN_SIZE
        return "end-of-stream" in log.lower() or self.reader.frames > UNKNOWN_FRAMES

    def blocks(self, first: int = 0, last: int | None = None) -> Iterator[Floats]:
        last = self.reader.frames if last is None else min(last, self.reader.frames)
        if first >= last:
            return
        if first != self.reader.tell():
            self.reader.seek(first)
        while first < last:
            size = min(last - first, BLOCK_SAMPLES // self.channels)
            block = self.reader.read(size, dtype="float32", always_2d=True)
            if len(block) < size:
                raise InputError(f"{self.path}: {TRUNCATED}")
            first += size
            yield block


class _FFmpegSound(Sound):
    def __init__(
        self, path: str, file: BinaryIO, demuxer: str, head: bytes, stack: ExitStack
    ) -> None:
        try:
            import av
        except ImportError:
            raise InputError(
                f"{path}: m4a, AAC, WebM and shorten-coded SPHERE need an extra; "
                "run: pip install 'spkdask[av]'"
            ) from None
        self.path, self.av = path, av
        try:
            self.container: Any = stack.enter_context(av.open(file, "r", format=demuxer))
            self.stream = self.container.streams.audio[0]
            self.rate, self.channels = self.stream.rate, self.stream.channels
        except (av.FFmpegError, IndexError, AttributeError, OSError):
            raise InputError(f"{path}: holds no audio, or {TRUNCATED}") from None
        self.promised = _sphere_frames(head)
        if demuxer == "mov" and self.stream.duration:
            # The stated duration may count a codec's padding, which is not decoded.
            self.promised = int((self.stream.duration * self.stream.time_base - 0.5) * self.rate)
        self.check_length(self.promised)

    def blocks(self, first: int = 0, last: int | None = None) -> Iterator[Floats]:
        """Decodes from the start, because seeking in these containers is not exact."""
        position = 0
        for block in self._decode():
            wanted = block[max(first - position, 0) : None if last is None else last - position]
            position += len(block)
            self.check_length(position)
            if len(wanted):
                yield wanted
            if last is not None and position >= last:
                return
        if position < self.promised:
            raise InputError(f"{self.path}: {TRUNCATED}")

    def _decode(self) -> Iterator[Floats]:
        to_floats = self.av.AudioResampler("flt", frame_size=1 << 16)
        try:
            for frame in chain(self.container.decode(self.stream), [None]):
                for block in to_floats.resample(frame):
                    yield np.asarray(block.to_ndarray(), np.float32).reshape(-1, self.channels)
        except (self.av.FFmpegError, ValueError) as error:
            raise InputError(
                f"{self.path}: uses a coding that FFmpeg lacks (convert it to WAV), "
                f"or {TRUNCATED} ({error})"
            ) from None
