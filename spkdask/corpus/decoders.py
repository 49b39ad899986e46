"""Audio containers as streams of float32 blocks: libsndfile's, and FFmpeg's through PyAV."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO

import numpy as np
import soundfile

from spkdask.arrays import Floats
from spkdask.corpus.paths import is_url, open_bytes
from spkdask.corpus.sounds import BLOCK_SAMPLES, TRUNCATED, Sound
from spkdask.errors import InputError

HEAD_BYTES = 1024
MP3_TAIL_BYTES = 2048
VORBIS_PAGE_FRAMES = 255 * 1024  # the most packets on a page, at the usual largest size


# Programs that write to a pipe cannot go back to fill in the length, and leave a huge one.
UNKNOWN_SIZE = 0x7FFF0000
UNKNOWN_FRAMES = 1 << 62


@contextmanager
def open_sound(path: str, given: IO[bytes] | None = None) -> Iterator[Sound]:
    """Open a recording by its content, whatever its suffix."""
    with given or open_bytes(path) as file, ExitStack() as stack:
        file.seek(0)
        head = file.read(HEAD_BYTES)
        file.seek(0)
        if not head:
            raise InputError(f"{path}: is empty (0 bytes); replace it or leave it out")
        if demuxer := _ffmpeg_demuxer(head):
            yield _FFmpegSound(path, file, demuxer, head, stack)
            return
        try:
            if head.startswith((b"ID3", b"\xff")):
                yield _Mp3Sound(path, file, head, stack)
            else:
                # By name where possible: a Python file object costs a callback for every read.
                yield _LibsndfileSound(path, file if given or is_url(path) else path, head, stack)
        except soundfile.LibsndfileError as error:
            raise InputError(
                f"{path}: is not audio, or {TRUNCATED} ({error.error_string})"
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


class _ForwardReader(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Stops soundfile from seeking after every read, which is slow and garbles MP3."""
        return False


class _LibsndfileSound(Sound):
    def __init__(self, path: str, source: str | IO[bytes], head: bytes, stack: ExitStack) -> None:
        self.name = path
        self.reader = reader = stack.enter_context(_ForwardReader(source))
        self.rate, self.channels = reader.samplerate, reader.channels
        self.floating = reader.subtype in ("FLOAT", "DOUBLE")
        if reader.frames < _sphere_frames(head) or self._log_shows_truncation():
            raise InputError(f"{path}: {TRUNCATED}")
        known = reader.frames < UNKNOWN_FRAMES
        self.promised = reader.frames if known else 0
        self.exact = known and soundfile.SoundFile.seekable(reader)
        if reader.format != "MP3":
            self._check_length(self.promised)

    def _log_shows_truncation(self) -> bool:
        """libsndfile reads a truncated file short without complaint, but logs what it saw."""
        log = self.reader.extra_info
        chunks = "data|SSND|Data Size|riff|Riff size"
        if sizes := re.search(rf"(?:{chunks}) *: (\d+) \(should be (\d+)\)", log):
            return int(sizes[2]) < int(sizes[1]) < UNKNOWN_SIZE
        return self.reader.format == "OGG" and "end-of-stream" in log.lower()

    def _approach(self, frame: int) -> int:
        if not self.exact:
            return 0
        # libsndfile lands on the wrong sample when it seeks into a Vorbis stream's last page.
        margin = VORBIS_PAGE_FRAMES if self.reader.subtype == "VORBIS" else 1
        return self.reader.seek(max(min(frame, self.promised - margin), 0))

    def check_end(self) -> None:
        if self.reader.format == "FLAC":
            list(self.blocks(self.promised - 1))

    def _decode(self, needed: int | None) -> Iterator[Floats]:
        size = min(BLOCK_SAMPLES // self.channels, needed or self.reader.frames + 1)
        while True:
            yield (block := self.reader.read(size, dtype="float32", always_2d=True))
            if len(block) < size:
                return


class _Mp3Sound(_LibsndfileSound):
    """Without a Xing or Info frame, libsndfile guesses an MP3's length and stops there."""

    def __init__(self, path: str, file: IO[bytes], head: bytes, stack: ExitStack) -> None:
        tag = 10 + sum(byte << 7 * at for at, byte in enumerate(head[9:5:-1]))
        file.seek(tag if head.startswith(b"ID3") else 0)
        self.guessed = not re.search(b"Xing|Info", file.read(64))
        file.seek(0)
        super().__init__(path, file, head, stack)
        self.file, self.exact = file, False
        self.promised = 0 if self.guessed else self.promised

    def _approach(self, frame: int) -> int:
        """A frame borrows bits from those before it, so decoding starts well ahead."""
        return self.reader.seek(max(min(frame, self.promised) - 2 * self.rate, 0))

    def _decode(self, needed: int | None) -> Iterator[Floats]:
        yield from super()._decode(needed)
        unread = -self.file.tell() + self.file.seek(0, os.SEEK_END)
        if self.guessed and unread > MP3_TAIL_BYTES:
            raise InputError(
                f"{self.name}: does not state its length and cannot be read to its end; "
                "repair it with: ffmpeg -i OLD.mp3 -c copy NEW.mp3"
            )


class _FFmpegSound(Sound):
    """Always decoded from the start, because seeking in these containers is not exact."""

    def __init__(
        self, path: str, file: IO[bytes], demuxer: str, head: bytes, stack: ExitStack
    ) -> None:
        try:
            import av
        except ImportError:
            raise InputError(
                f"{path}: m4a, AAC, WebM and shorten-coded SPHERE need PyAV; "
                "install the extra spkdask[av]"
            ) from None
        self.name = path
        try:
            self.container = stack.enter_context(av.open(file, "r", format=demuxer))
            self.stream = self.container.streams.audio[0]
            self.rate, self.channels = self.stream.rate, self.stream.channels
        except (av.FFmpegError, IndexError, AttributeError, OSError):
            raise InputError(f"{path}: holds no audio, or {TRUNCATED}") from None
        self.promised = _sphere_frames(head)
        if demuxer == "mov" and self.stream.duration and self.stream.time_base:
            # The stated duration may count a codec's padding, which is not decoded.
            self.promised = int((self.stream.duration * self.stream.time_base - 0.5) * self.rate)
        self._check_length(self.promised)

    def _decode(self, needed: int | None) -> Iterator[Floats]:
        import av

        to_floats = av.AudioResampler("flt", frame_size=1 << 16)
        try:
            for frame in chain(self.container.decode(self.stream), [None]):
                for block in to_floats.resample(frame):
                    yield np.asarray(block.to_ndarray(), np.float32).reshape(-1, self.channels)
        except (av.FFmpegError, ValueError) as error:
            raise InputError(
                f"{self.name}: uses a coding that FFmpeg lacks (convert it to WAV), "
                f"or {TRUNCATED} ({error})"
            ) from None
