"""A recording as a stream of float32 blocks, and the forms that audio takes in memory."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.errors import InputError

MAX_HOURS = 6
MAX_CHANNELS = 64
MAX_STREAM_BYTES = 1 << 32
BLOCK_SAMPLES = 1 << 20
TRUNCATED = "is truncated or damaged; replace it with a whole copy, or leave it out"

FLOAT_HEADROOM = 16
"""Floating-point samples may overshoot 1. Past this they are integers that were cast."""

LOUDEST_SPEECH = 0.35
"""An RMS, of full scale, that speech stays under and that bytes misread as samples exceed."""


class Sound(ABC):
    """An open recording."""

    name: str
    """What messages call it: its path, if it has one."""
    rate: int
    channels: int
    promised: int
    """The frames that the header says it has at least."""
    exact: bool = False
    """Whether `promised` is the length, and a seek leads straight to any frame."""
    floating: bool = False
    """Whether it is stored as floating point, and so can hold NaN."""

    def blocks(self, first: int = 0, last: int | None = None) -> Iterator[Floats]:
        """Frames `first` to `last` or the end, in blocks of shape (frames, channels)."""
        position = self._approach(first)
        for block in self._decode(None if last is None else max(last - position, 1)):
            wanted = block[max(first - position, 0) : None if last is None else last - position]
            position += len(block)
            self._check_length(position)
            if not np.isfinite(wanted).all():
                raise InputError(
                    f"{self.name}: has NaN or infinite samples; make it again from its source"
                )
            if len(wanted):
                yield wanted
            if last is not None and position >= last:
                return
        if position < self.promised:
            raise InputError(f"{self.name}: {TRUNCATED}")

    def _approach(self, frame: int) -> int:
        """Move to `frame` or before it, and return the position."""
        return 0

    @abstractmethod
    def _decode(self, needed: int | None) -> Iterator[Floats]:
        """Blocks from here to the end, of which the caller will use `needed` frames."""

    def _check_length(self, frames: int) -> None:
        if frames > MAX_HOURS * 3600 * self.rate:
            raise InputError(f"{self.name}: is over the limit of {MAX_HOURS} hours; split it")


class ArraySound(Sound):
    """Samples of shape (n,), (n, channels) or (channels, n)."""

    name = "the audio array"

    def __init__(self, samples: Any, rate: object) -> None:
        try:
            given = np.asarray(samples)
        except (ValueError, TypeError, RuntimeError):
            given = np.empty(0, object)
        if given.dtype.kind not in "iuf":
            raise InputError(
                f"the audio is a {type(samples).__name__} of {given.dtype}; pass a path, a file's "
                "bytes, a binary file object, or an array of integer or floating-point samples"
            )
        frames = given[:, None] if given.ndim == 1 else given
        if frames.ndim == 2 and frames.shape[1] > MAX_CHANNELS:
            frames = frames.T
        if frames.ndim != 2 or not 0 < frames.shape[1] <= MAX_CHANNELS:
            raise InputError(
                f"{self.name} has shape {given.shape}; pass (samples,), (samples, channels) or "
                f"(channels, samples), with up to {MAX_CHANNELS} channels"
            )
        if rate is None:
            raise InputError("an array does not say how fast it was sampled; pass sample_rate")
        if not (isinstance(rate, Real) and float(rate) >= 1 and float(rate).is_integer()):
            raise InputError(f"{self.name} has the rate {rate!r}; pass a whole number of Hz")
        self.frames, self.rate = frames, int(float(rate))
        self.promised, self.channels = frames.shape
        self._check_length(self.promised)

    def _decode(self, needed: int | None) -> Iterator[Floats]:
        kind = self.frames.dtype.kind
        scale = _full_scale(self.frames)
        zero = float(scale if kind == "u" else 0)
        may_be_bytes = kind == "u" or self.frames.itemsize == 1
        for at in range(0, self.promised, BLOCK_SAMPLES):
            block = np.divide(self.frames[at : at + BLOCK_SAMPLES] - zero, scale, dtype=np.float32)
            if may_be_bytes and np.square(block).mean() > LOUDEST_SPEECH**2:
                raise InputError(
                    f"{self.name} of {self.frames.dtype} is not on the scale of samples around "
                    f"{zero:.0f}; pass a file as bytes, and decode µ-law or other codes to floats"
                )
            yield block


def _full_scale(frames: Array) -> int:
    """Wide types often hold narrower samples, as after `astype(int)`, so the values decide."""
    if frames.dtype.kind != "f" and frames.itemsize <= 2:
        return 1 << (8 * frames.itemsize - 1)
    peak = max(float(frames.max(initial=0)), -float(frames.min(initial=0)))
    if frames.dtype.kind == "f" and not FLOAT_HEADROOM < peak < np.inf:
        return 1
    if peak > 1 << 32:
        raise InputError(f"the audio array reaches {peak:g}; scale its samples to between -1 and 1")
    if frames.dtype.kind == "i" and peak < 1 << 24 and not np.any(frames % np.int32(1 << 16)):
        return 1 << 31  # a quiet 16-bit recording, widened by a decoder
    return next(scale for scale in (1 << 15, 1 << 23, 1 << 31) if peak <= 2 * scale)


@contextmanager
def spool(audio: Any) -> Iterator[tuple[str, IO[bytes]]]:
    """A name and a seekable copy, for a file's bytes or a file object such as a pipe."""
    if not hasattr(audio, "read"):
        yield "the audio's bytes", io.BytesIO(bytes(audio))
        return
    name = label if isinstance(label := getattr(audio, "name", 0), str) else "the file object"
    source = getattr(audio, "buffer", audio)  # sys.stdin is a text wrapper
    with SpooledTemporaryFile(1 << 26) as copy:
        try:
            if hasattr(source, "seekable") and source.seekable():
                source.seek(0)  # one that was just written, or read once, stands at its end
            while (piece := source.read(1 << 20)) != b"":
                copy.write(piece)
                if copy.tell() > MAX_STREAM_BYTES:
                    raise ValueError("it is over the limit of 4 GB")
        except (OSError, TypeError, ValueError) as error:
            raise InputError(
                f"{name}: cannot be read ({error}); pass a file's bytes, or a file object that is "
                "open, binary and blocking"
            ) from None
        yield name, copy
