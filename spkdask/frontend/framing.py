"""Short frames of audio, their energies and their power spectra."""

from collections.abc import Iterator

import numpy as np
import scipy.fft

from spkdask.arrays import Floats
from spkdask.jit import kernel

FRAMES_PER_SECOND = 100
WINDOW_SECONDS = 0.02
BLOCK_FRAMES = 512  # a block's spectra stay in cache, and long recordings need no more memory


def frame_sizes(sample_rate: int, window_seconds: float = WINDOW_SECONDS) -> tuple[int, int]:
    """The window and the hop, in samples."""
    return round(window_seconds * sample_rate), round(sample_rate / FRAMES_PER_SECOND)


def fft_size(window: int) -> int:
    return 1 << (window - 1).bit_length()


def framed(samples: Floats, *, sample_rate: int, window_seconds: float = WINDOW_SECONDS) -> Floats:
    """A read-only view (frames, window) of every whole frame. Nothing is padded or centred."""
    window, hop = frame_sizes(sample_rate, window_seconds)
    if len(samples) < window:
        return np.empty((0, window), np.float32)
    return np.lib.stride_tricks.sliding_window_view(samples, window)[::hop]


def frame_energies(
    samples: Floats, *, sample_rate: int, window_seconds: float = WINDOW_SECONDS
) -> Floats:
    """Each frame's mean square about its own mean, so that a DC offset counts for nothing."""
    return _variances(samples, *frame_sizes(sample_rate, window_seconds))


def power_spectra(
    samples: Floats,
    *,
    sample_rate: int,
    window_seconds: float = WINDOW_SECONDS,
    pre_emphasis: float = 0.0,
    n_fft: int | None = None,
) -> Iterator[Floats]:
    """Blocks (frames, n_fft // 2 + 1) of the power spectra of Hamming-windowed frames."""
    window, hop = frame_sizes(sample_rate, window_seconds)
    taper = np.hamming(window).astype(np.float32)
    count = max(0, (len(samples) - window) // hop + 1)
    padded = np.zeros((min(count, BLOCK_FRAMES), n_fft or fft_size(window)), np.float32)
    for first in range(0, count, BLOCK_FRAMES):
        block = padded[: count - first]
        _taper_frames(samples, first * hop, hop, taper, np.float32(pre_emphasis), block)
        yield _squared_magnitudes(scipy.fft.rfft(block).view(np.float32))


@kernel
def _variances(samples: Floats, window: int, hop: int) -> Floats:
    variances = np.empty(max(0, (len(samples) - window) // hop + 1), np.float32)
    for t in range(len(variances)):
        frame = samples[t * hop : t * hop + window]
        total = squares = np.float32(0)
        for i in range(window):
            step = frame[i] - frame[0]  # a constant frame then gives exactly zero
            total += step
            squares += step * step
        variances[t] = max(float(squares - total * total / window), 0.0) / window
    return variances


@kernel
def _taper_frames(
    samples: Floats, offset: int, hop: int, taper: Floats, pre_emphasis: np.float32, out: Floats
) -> None:
    for t in range(len(out)):
        start = offset + t * hop
        frame, row = samples[start : start + len(taper)], out[t]
        row[0] = taper[0] * (frame[0] - pre_emphasis * samples[max(start - 1, 0)])
        for i in range(len(taper) - 1):
            row[i + 1] = taper[i + 1] * (frame[i + 1] - pre_emphasis * frame[i])


@kernel
def _squared_magnitudes(pairs: Floats) -> Floats:
    power = np.empty((len(pairs), pairs.shape[1] // 2), np.float32)
    flat_power, flat_pairs = power.reshape(-1), pairs.reshape(-1)
    for k in range(len(flat_power)):
        real, imaginary = flat_pairs[2 * k], flat_pairs[2 * k + 1]
        flat_power[k] = real * real + imaginary * imaginary
    return power
