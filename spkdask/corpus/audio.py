"""Recordings and arrays as one channel of float32 samples at the job's rate."""

import math
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
import soxr
from numpy.typing import ArrayLike

from spkdask.arrays import Floats
from spkdask.corpus.decoders import open_sound
from spkdask.corpus.paths import Location
from spkdask.corpus.rows import NO_CHANNEL, parse_channel
from spkdask.corpus.sounds import ArraySound, Sound, spool
from spkdask.errors import InputError

Audio = Location | bytes | bytearray | memoryview | IO[bytes] | ArrayLike

END_TOLERANCE = 0.5
"""Seconds by which a segment may overrun its recording, as in Kaldi: lists round their times."""

SAME_CHANNELS = 1e-4
"""Channels whose difference has under this share of their energy are one signal, coded twice."""

IDLE_SWING = 16 / 32768
"""An unused channel holds zeros, dither, or A-law's two smallest codes, this far apart."""

LOWEST_RATE = 8000
RESAMPLED_SECONDS = 60


def as_samples(
    audio: Audio,
    *,
    sample_rate: int,
    rate: int | None = None,
    channel: int | str | None = None,
    upsample: bool = False,
) -> Floats:
    """Turn audio in any form into samples of shape (n,) at `sample_rate`.

    `audio` is a path or URL, a whole file as bytes or as a binary file object, or an array sampled
    at `rate` Hz, of shape (n,), (n, channels) or (channels, n).
    """
    options: dict[str, Any] = {"sample_rate": sample_rate, "channel": channel, "upsample": upsample}
    if isinstance(audio, str | os.PathLike):
        return read_audio(audio, **options)
    if isinstance(audio, bytes | bytearray | memoryview) or hasattr(audio, "read"):
        with spool(audio) as (name, file), open_sound(name, file) as sound:
            return _read(sound, **options)
    return _read(ArraySound(audio, rate), **options)


def read_audio(
    path: Location,
    *,
    sample_rate: int,
    start: float | None = None,
    end: float | None = None,
    channel: int | str | None = None,
    upsample: bool = False,
) -> Floats:
    """Read a recording from `start` to `end` seconds, as samples of shape (n,) at `sample_rate`.

    `channel` is a number from 0 or a letter, and is needed if the channels differ. A NaN time and
    a channel of -1 mean "not given", as they do in `Corpus.utterances`. Audio under `sample_rate`
    is refused, unless `upsample` is set and it has 8 kHz or more.
    """
    path = os.fspath(path)
    start = 0.0 if start is None or math.isnan(start) else start
    end = None if end is None or math.isnan(end) else end
    if start < 0 or (end is not None and end < start):
        raise InputError(f"{path}: cannot read from {start} to {end} s; 0 ≤ start ≤ end is needed")
    with open_sound(path) as sound:
        span = round(start * sound.rate), None if end is None else round(end * sound.rate)
        samples = _read(sound, *span, sample_rate=sample_rate, channel=channel, upsample=upsample)
    if (start > 0 and end is None and not len(samples)) or (
        end is not None and start + len(samples) / sample_rate < end - END_TOLERANCE
    ):
        raise InputError(f"{path}: ends before {end or start:g} s; correct the segment's times")
    return samples


def read_utterance(row: Any, *, sample_rate: int) -> Floats:
    """Read the audio of one row of `Corpus.utterances`, from `itertuples` or `iloc`."""
    return read_audio(
        row.path, sample_rate=sample_rate, start=row.start, end=row.end, channel=row.channel
    )


def _read(
    sound: Sound,
    first: int = 0,
    last: int | None = None,
    *,
    sample_rate: int,
    channel: int | str | None,
    upsample: bool,
) -> Floats:
    if sound.rate < (lowest := lowest_rate(sample_rate, upsample)):
        raise InputError(low_rate_problem(sound.name, sound.rate, lowest))
    mono = _one_channel(sound, sound.blocks(first, last), channel)
    joined = bytearray()  # grows in place, where concatenating would hold a long recording twice
    for block in _resample(mono, sound.rate, sample_rate):
        joined += block.data
    return np.frombuffer(joined, np.float32)


class ChannelWatch:
    """Follows a recording block by block, to tell whether its channels hold one signal."""

    def __init__(self) -> None:
        self.differ = False
        self._live: list[int] = []

    def pick(self, block: Floats) -> Floats:
        """The block's one signal, which means nothing once `differ` is set."""
        if block.shape[1] > 1:
            tracks = np.ascontiguousarray(block.T)
            live = np.flatnonzero(np.ptp(tracks, axis=1) > IDLE_SWING).tolist()
            if live and _agree(tracks):
                live = list(range(len(tracks)))
            self._live = self._live or live
            if live and (live != self._live or not _agree(tracks[live])):
                self.differ = True
        return block[:, self._live[0] if self._live else 0]


def _agree(tracks: Floats) -> bool:
    difference = np.square(tracks[1:] - tracks[:1]).sum(dtype=np.float64)
    return bool(difference <= SAME_CHANNELS * np.square(tracks).sum(dtype=np.float64))


def channel_problem(name: str, channels: int, channel: int) -> str:
    """Why `channel` will not do: it is past the last, or it is -1 and the channels differ."""
    if channel >= channels:
        return f"{name}: has no channel {channel}; it has {channels}, counted from 0"
    return (
        f"{name}: has {channels} channels that differ, and may hold two people; "
        "state the channel to use (0 or A, 1 or B)"
    )


def lowest_rate(sample_rate: int, upsample: bool) -> int:
    return min(sample_rate, LOWEST_RATE) if upsample else sample_rate


def low_rate_problem(name: str, rate: int, target: int) -> str:
    return (
        f"{name}: is sampled at {rate} Hz, below the job's {target} Hz; lower the job's "
        "sample_rate, or leave this audio out"
    )


def _one_channel(
    sound: Sound, blocks: Iterable[Floats], channel: int | str | None
) -> Iterator[Floats]:
    try:
        number = NO_CHANNEL if channel in (None, NO_CHANNEL) else parse_channel(str(channel))
    except ValueError as error:
        raise InputError(f"{sound.name}: {error}") from None
    if number >= sound.channels:
        raise InputError(channel_problem(sound.name, sound.channels, number))
    watch = ChannelWatch()
    for block in blocks:
        mono = watch.pick(block) if number == NO_CHANNEL else block[:, number]
        if watch.differ:
            raise InputError(channel_problem(sound.name, sound.channels, number))
        yield np.ascontiguousarray(mono)


def _resample(blocks: Iterable[Floats], rate: int, target: int) -> Iterator[Floats]:
    """Resample a minute at a time, with a second of overlap that hides the joins."""
    if rate == target:
        yield from blocks
        return

    def resampled(samples: Floats) -> Floats:
        length = math.ceil(len(samples) * (target / rate))  # soxr rounds, and librosa rounds up
        result = soxr.resample(samples, rate, target)[:length]
        return np.append(result, np.zeros(length - len(result), np.float32))

    held: Floats = np.empty(0, np.float32)
    skip = 0
    for block in blocks:
        held = np.concatenate([held, block])
        if (seconds := len(held) // rate) > RESAMPLED_SECONDS:
            yield resampled(held)[skip : (seconds - 1) * target]
            held, skip = held[(seconds - 2) * rate :], target
    if len(held):
        yield resampled(held)[skip:]
