"""Recordings and arrays as one channel of float32 samples at the job's rate."""

import math
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spkdask.arrays import Floats
from spkdask.corpus.decoders import BLOCK_SAMPLES, MAX_HOURS, open_sound
from spkdask.corpus.paths import Location
from spkdask.errors import InputError

END_TOLERANCE = 0.5
"""Seconds by which a segment may overrun its recording, as in Kaldi: lists round their times."""

SAME_CHANNELS = 1e-4
"""Channels whose difference has under this share of their energy are one signal, coded twice."""

MAX_CHANNELS = 64
RESAMPLED_SECONDS = 60


def read_audio(
    path: Location,
    *,
    sample_rate: int,
    start: float | None = None,
    end: float | None = None,
    channel: int | None = None,
) -> Floats:
    """Read a recording from `start` to `end` seconds, as samples of shape (n,) at `sample_rate`.

    `channel` counts from 0, and is needed if the channels differ. A NaN time and a channel of -1
    mean "not given", as they do in `Corpus.utterances`.
    """
    path = os.fspath(path)
    start = 0.0 if start is None or math.isnan(start) else start
    end = None if end is None or math.isnan(end) else end
    if start < 0 or (end is not None and end < start):
        raise InputError(f"{path}: cannot read from {start} to {end} s; 0 ≤ start ≤ end is needed")
    with open_sound(path) as sound:
        first = round(start * sound.rate)
        blocks = sound.blocks(first, None if end is None else round(end * sound.rate))
        mono = _one_channel(path, blocks, sound.channels, channel)
        samples = _join(_resample(path, mono, sound.rate, sample_rate))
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


def conform(
    samples: ArrayLike, *, rate: int, sample_rate: int, channel: int | None = None
) -> Floats:
    """Turn an array at `rate` Hz into what `read_audio` would return for it.

    `samples` has shape (n,) or (n, channels). Integers span their type's range, as in a WAV file;
    64-bit ones, which no audio format has, are taken as 16-bit values.
    """
    name = "the audio array"
    given = np.asarray(samples)
    if given.dtype.kind not in "iuf":
        raise InputError(f"{name} holds {given.dtype}; pass integer or floating-point samples")
    frames = given[:, None] if given.ndim == 1 else given
    if frames.ndim != 2 or not 0 < frames.shape[1] <= MAX_CHANNELS:
        raise InputError(f"{name} has shape {given.shape}; pass (samples,) or (samples, channels)")
    if not (rate >= 1 and float(rate).is_integer()):
        raise InputError(f"{name} has the rate {rate}; pass a whole number of Hz")
    if len(frames) > MAX_HOURS * 3600 * rate:
        raise InputError(f"{name} is over the limit of {MAX_HOURS} hours; split it")
    scale, zero = 1, 0.0
    if given.dtype.kind != "f":
        scale = 1 << (15 if given.itemsize == 8 else 8 * given.itemsize - 1)
        zero = float(scale if given.dtype.kind == "u" else 0)
    blocks = (
        np.divide(frames[at : at + BLOCK_SAMPLES] - zero, scale, dtype=np.float32)
        for at in range(0, len(frames), BLOCK_SAMPLES)
    )
    mono = _one_channel(name, blocks, frames.shape[1], channel)
    return _join(_resample(name, mono, int(rate), sample_rate))


def check_finite(name: str, block: Floats) -> None:
    if not np.isfinite(block).all():
        raise InputError(f"{name}: has NaN or infinite samples; make it again from its source")


def channels_differ(block: Floats) -> bool:
    difference = np.square(block[:, 1:] - block[:, :1]).sum(dtype=np.float64)
    return bool(difference > SAME_CHANNELS * np.square(block).sum(dtype=np.float64))


def channel_problem(name: str, channels: int, channel: int) -> str:
    """Why `channel` will not do: it is past the last, or it is -1 and the channels differ."""
    if channel >= channels:
        return f"{name}: has no channel {channel}; it has {channels}, counted from 0"
    return (
        f"{name}: has {channels} channels that differ, and may hold two people; "
        "state the channel to use (0 or A, 1 or B)"
    )


def low_rate_problem(name: str, rate: int, target: int) -> str:
    return (
        f"{name}: is sampled at {rate} Hz, below the job's {target} Hz; lower the job's "
        "sample_rate, or leave this audio out"
    )


def _one_channel(
    name: str, blocks: Iterable[Floats], channels: int, channel: int | None
) -> Iterator[Floats]:
    channel = -1 if channel is None else channel
    if channel >= channels:
        raise InputError(channel_problem(name, channels, channel))
    for block in blocks:
        check_finite(name, block)
        if channel < 0 and channels > 1 and channels_differ(block):
            raise InputError(channel_problem(name, channels, channel))
        yield np.ascontiguousarray(block[:, max(channel, 0)])


def _resample(name: str, blocks: Iterable[Floats], rate: int, target: int) -> Iterator[Floats]:
    """Resample a minute at a time, with a second of overlap that hides the joins."""
    if rate < target:
        raise InputError(low_rate_problem(name, rate, target))
    if rate == target:
        yield from blocks
        return
    import librosa

    held: Floats = np.empty(0, np.float32)
    skip = 0
    for block in blocks:
        held = np.concatenate([held, block])
        if (seconds := len(held) // rate) > RESAMPLED_SECONDS:
            resampled = librosa.resample(held, orig_sr=rate, target_sr=target)
            yield resampled[skip : (seconds - 1) * target]
            held, skip = held[(seconds - 2) * rate :], target
    if len(held):
        yield librosa.resample(held, orig_sr=rate, target_sr=target)[skip:]


def _join(blocks: Iterable[Floats]) -> Floats:
    """A bytearray grows in place, where concatenating would hold a long recording twice."""
    joined = bytearray()
    for block in blocks:
        joined += block.data
    return np.frombuffer(joined, np.float32)
