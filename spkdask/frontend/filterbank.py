"""Kaldi's log mel filterbank, which pretrained speaker networks take as input."""

from functools import cache
from typing import Literal

import numpy as np
import scipy.fft

from spkdask.arrays import Array, Floats
from spkdask.frontend.framing import BLOCK_FRAMES, _squared_magnitudes
from spkdask.jit import kernel

SAMPLE_RATE = 16000
WINDOW, HOP, FFT_SIZE = 400, 160, 512
BANDS = 80
LOW_HERTZ = 20
PRE_EMPHASIS = np.float32(0.97)
POWER_FLOOR = np.finfo(np.float32).eps

Window = Literal["povey", "hamming"]


def mel_powers(samples: Floats, *, window: Window) -> Floats:
    """Band powers (frames, BANDS) of 16 kHz audio: 25 ms every 10 ms, with no dither or padding."""
    count = max(0, (len(samples) - WINDOW) // HOP + 1)
    powers = np.empty((count, BANDS), np.float32)
    padded = np.zeros((min(count, BLOCK_FRAMES), FFT_SIZE), np.float32)
    for first in range(0, count, BLOCK_FRAMES):
        block = padded[: count - first]
        _taper_frames(samples[first * HOP :], _taper(window), block)
        spectra = _squared_magnitudes(scipy.fft.rfft(block).view(np.float32))
        np.matmul(spectra, _filters(), out=powers[first : first + len(block)])
    return powers


def log_powers(powers: Floats, *, scale: float = 1) -> Floats:
    """What Kaldi gives for the same samples times `scale`. Its floor does not move with them."""
    return np.log(np.maximum(powers * np.float32(scale**2), POWER_FLOOR))


def band_centres() -> Array:
    """Each band's peak, in Hz."""
    return 700 * np.expm1(_band_edges()[1:-1])


def _band_edges() -> Array:
    """On the mel scale, less its constant factor."""
    low, high = np.log1p(np.array([LOW_HERTZ, SAMPLE_RATE / 2]) / 700)
    return np.linspace(low, high, BANDS + 2)


@cache
def _filters() -> Floats:
    """(bins, BANDS). Unlike librosa's, these are triangles in mels and have peaks of 1."""
    edges = _band_edges()
    bins = np.log1p(scipy.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE) / 700)
    distances = np.abs(bins[:, None] - edges[1:-1]) / (edges[1] - edges[0])
    return np.maximum(1 - distances, 0).round(9).astype(np.float32)


@cache
def _taper(window: Window) -> Floats:
    taper = np.hamming(WINDOW) if window == "hamming" else np.hanning(WINDOW) ** 0.85
    return taper.astype(np.float32)


@kernel
def _taper_frames(samples: Floats, taper: Floats, out: Floats) -> None:
    """Kaldi removes each frame's own mean, and pre-emphasises within the frame."""
    for t in range(len(out)):
        frame, row = samples[t * HOP : t * HOP + WINDOW], out[t]
        total = np.float32(0)
        for i in range(WINDOW):
            total += frame[i]
        offset = (np.float32(1) - PRE_EMPHASIS) * total / np.float32(WINDOW)
        row[0] = taper[0] * (frame[0] - PRE_EMPHASIS * frame[0] - offset)
        for i in range(WINDOW - 1):
            row[i + 1] = taper[i + 1] * (frame[i + 1] - PRE_EMPHASIS * frame[i] - offset)
