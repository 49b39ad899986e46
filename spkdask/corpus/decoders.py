"""Audio files as streams of float32 blocks: libsndfile's, and FFmpeg's through PyAV."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import IO, Any

import numpy as np
import soundfile

from spkdask.arrays import Floats
from spkdask.corpus.containers import LIBSNDFILE, MPEG, Container, unknown_format
from spkdask.corpus.paths import is_url, open_bytes
from spkdask.corpus.sounds import BLOCK_SAMPLES, MAX_CHANNELS, TRUNCATED, Sound, spool
from spkdask.errors import InputError

MP3_TAIL_BYTES = 2048
UNKNOWN_FRAMES = 1 << 62
MAX_RATE = 768_000


@contextmanager
def open_sound(name: str, file: IO[bytes] | None = None) -> Iterator[Sound]:
    """Open the recording at the path `name`, or the one that a seekable `file` holds."""
    with ExitStack() as stack:
        is_local = file is None and not is_url(name)
        file = file or stack.enter_context(open_bytes(name))
        if is_local and not file.seekable():  # a named pipe, or /dev/stdin
            file, is_local = stack.enter_context(spool(file))[1], False
        container = Container(name, file)
        reader = container.format.reader
        try:
            sound: Sound
            if reader == MPEG:
                sound = _Mp3Sound(name, container, container, stack)
            elif reader != LIBSNDFILE:
                sound = _FFmpegSound(name, container, stack)
            elif is_local and container.is_unchanged:
                # A Python file object would cost a callback for every read.
                os.lseek(file.fileno(), 0, os.SEEK_SET)
                sound = _LibsndfileSound(name, container, os.dup(file.fileno()), stack)
            else:
                sound = _LibsndfileSound(name, container, container, stack)
            if not (0 < sound.rate <= MAX_RATE and 0 < sound.channels <= MAX_CHANNELS):
                raise InputError(
                    f"{name}: states {sound.channels} channels at {sound.rate} Hz, so {TRUNCATED}"
                )
            yield sound
        except soundfile.LibsndfileError as error:
            if reader == MPEG:
                raise unknown_format(name) from None
            raise InputError(f"{name}: {TRUNCATED} ({error.error_string})") from None


def _sphere_frames(head: bytes) -> int:
    found = re.search(rb"\nsample_count -i (\d+)", head) if head.startswith(b"NIST_1A") else None
    return int(found[1]) if found else 0


class _ForwardReader(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Stops soundfile from seeking after every read, which is slow and garbles MP3."""
        return False


class _LibsndfileSound(Sound):
    def __init__(self, name: str, container: Container, source: Any, stack: ExitStack) -> None:
        self.name, self.container = name, container
        _, coding, rate = container.format
        stated = (rate, 1, coding, "LITTLE" if coding == "PCM_16" else None, "RAW") if rate else ()
        self.reader = reader = stack.enter_context(_ForwardReader(source, "r", *stated))
        self.rate, self.channels = reader.samplerate, reader.channels
        self.floating = reader.subtype in ("FLOAT", "DOUBLE")
        if reader.frames < _sphere_frames(container.head):
            raise InputError(f"{name}: {TRUNCATED}")
        known = reader.frames < UNKNOWN_FRAMES
        self.promised = reader.frames if known else 0
        self.exact = known and soundfile.SoundFile.seekable(reader)
        if reader.format != "MP3":
            self._check_length(self.promised)

    def _approach(self, frame: int) -> int:
        if not self.exact:
            return 0
        if self.reader.subtype == "VORBIS":
            # libsndfile lands on the wrong sample when it seeks into a Vorbis stream's last page.
            frame = min(frame, self.container.last_page - 1)
        return self.reader.seek(max(min(frame, self.promised - 1), 0))

    def _decode(self, needed: int | None) -> Iterator[Floats]:
        size = min(BLOCK_SAMPLES // self.channels, needed or self.reader.frames + 1)
        while True:
            yield (block := self.reader.read(size, dtype="float32", always_2d=True))
            if len(block) < size:
                return


class _Mp3Sound(_LibsndfileSound):
    """libsndfile stops at the length that a Xing or Info frame states, or that it guesses."""

    def __init__(self, name: str, container: Container, source: Any, stack: ExitStack) -> None:
        super().__init__(name, container, source, stack)
        self.guessed = not re.search(b"Xing|Info", container.head[:64])
        self.exact = False
        self.promised = 0 if self.guessed else self.promised

    def _approach(self, frame: int) -> int:
        """A frame borrows bits from those before it, so decoding starts well ahead."""
        return self.reader.seek(max(min(frame, self.promised) - 2 * self.rate, 0))

    def _decode(self, needed: int | None) -> Iterator[Floats]:
        yield from super()._decode(needed)
        unread = self.container.size - self.container.tell()
        tagged = b"APETAGEX" in self.container.peek(self.container.size - 160, 160)
        if unread > MP3_TAIL_BYTES * (1 if self.guessed else 2) and not tagged:
            raise InputError(
                f"{self.name}: does not state its true length and cannot be read to its end; "
                "repair it with: ffmpeg -i OLD.mp3 -c copy NEW.mp3"
            )


class _FFmpegSound(Sound):
    """Always decoded from the start, because seeking in these containers is not exact."""

    def __init__(self, name: str, container: Container, stack: ExitStack) -> None:
        demuxer, coding, _ = container.format
        try:
            import av
        except ImportError:
            raise InputError(
                f"{name}: {coding or f'its format ({demuxer})'} needs PyAV; "
                "install the extra spkdask[av]"
            ) from None
        self.name = name
        self.unreadable = InputError(
            f"{name}: has {coding or 'a coding'} that FFmpeg cannot decode (convert it to PCM "
            f"WAV), or {TRUNCATED}"
        )
        try:
            self.file = stack.enter_context(av.open(container, "r", format=demuxer))
            self.stream = self.file.streams.audio[0]
            codec = self.stream.codec_context
            self.rate, self.channels = codec.rate, codec.channels
        except IndexError:
            raise InputError(f"{name}: holds no audio; replace it or leave it out") from None
        except (av.FFmpegError, AttributeError, OSError):
            raise (unknown_format(name) if demuxer == "aac" else self.unreadable) from None
        self.promised = _sphere_frames(container.head)
        if demuxer == "mov" and self.stream.duration and self.stream.time_base:
            # The stated duration may count a codec's padding, which is not decoded.
            self.promised = int((self.stream.duration * self.stream.time_base - 0.5) * self.rate)
        self._check_length(self.promised)

    def _decode(self, needed: int | None) -> Iterator[Floats]:
        import av

        to_floats = av.AudioResampler("flt", frame_size=1 << 16)
        try:
            for frame in chain(self.file.decode(self.stream), [None]):
                for block in to_floats.resample(frame):
                    yield np.asarray(block.to_ndarray(), np.float32).reshape(-1, self.channels)
        except (av.FFmpegError, ValueError):
            raise self.unreadable from None
