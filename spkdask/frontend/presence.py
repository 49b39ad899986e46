"""Whether a recording holds speech at all, rather than silence, tones or noise.

An energy detector takes the louder part of anything for speech. This looks for a voice: a comb of
harmonics that stands above the recording's steady spectrum, lasts, and changes its pitch.
"""

from functools import cache

import numpy as np
import scipy.ndimage

from spkdask.arrays import Array, Floats
from spkdask.frontend.framing import FRAMES_PER_SECOND, frame_energies, power_spectra
from spkdask.frontend.level import without_offset
from spkdask.frontend.speech import speech_frames

MIN_SPEECH_SECONDS = 0.75
MIN_VOICED_SECONDS = 0.2
MIN_VOICED_SHARE = 0.08
MIN_GLIDING_SHARE = 0.25

WINDOW_SECONDS = 0.05
BIN_HERTZ = 12.5
TOP_HERTZ = 2000
PITCHES = np.geomspace(65, 420, 160)  # about 1.2% apart
HARMONICS = 8
CONTRAST = 0.9  # mean log ratio of harmonics to the gaps between them
LASTING_FRAMES = 6
LARGEST_STEP = 4  # in pitches, from one frame to the next


def missing_speech(samples: Floats, *, sample_rate: int) -> str:
    """Why the recording cannot be taken for someone speaking; empty if it can."""
    speech = speech_frames(frame_energies(samples, sample_rate=sample_rate))
    if speech is None or len(speech) < MIN_SPEECH_SECONDS * FRAMES_PER_SECOND:
        return "too little speech"
    pitch, voiced = _voicing(without_offset(samples), sample_rate)
    enough = max(MIN_VOICED_SECONDS * FRAMES_PER_SECOND, MIN_VOICED_SHARE * len(speech))
    if voiced.sum() < enough:
        return "no voice can be heard"
    lasting = voiced[3:] & voiced[:-3]
    if np.mean(pitch[3:][lasting] != pitch[:-3][lasting]) < MIN_GLIDING_SHARE:
        return "tones, not a voice"
    return ""


def _voicing(samples: Floats, sample_rate: int) -> tuple[Array, Array]:
    """Each frame's likeliest pitch, as an index into PITCHES, and whether the frame is voiced."""
    spectra = power_spectra(
        samples,
        sample_rate=sample_rate,
        window_seconds=WINDOW_SECONDS,
        n_fft=round(sample_rate / BIN_HERTZ),
    )
    power = np.concatenate([block[:, : round(TOP_HERTZ / BIN_HERTZ)].copy() for block in spectra])
    # Nothing far under a frame's peak counts, or the side lobes of one tone would make a comb.
    steady = np.quantile(power[::3], 0.5, axis=0).astype(np.float32)
    floor = np.maximum(steady, 1e-3 * power.max(axis=1, keepdims=True)) + np.float32(1e-20)
    prominence = np.log1p(power / floor)
    contrast = prominence @ _combs()
    pitch = contrast.argmax(axis=1)
    peaks = np.take_along_axis(prominence, _harmonic_bins()[pitch], axis=1)
    strong = (contrast.max(axis=1) > CONTRAST) & (np.sort(peaks, axis=1)[:, -3] > 1)
    strong &= np.abs(np.diff(pitch, prepend=pitch[0])) <= LARGEST_STEP
    return pitch, scipy.ndimage.binary_opening(strong, np.ones(LASTING_FRAMES))


@cache
def _harmonic_bins(offset: float = 0) -> Array:
    """(pitches, harmonics). Those past the top fall on the bin at 0 Hz, which is empty."""
    bins = np.rint(np.outer(PITCHES, np.arange(1, HARMONICS + 1) + offset) / BIN_HERTZ).astype(int)
    inside = np.outer(PITCHES, np.arange(2, HARMONICS + 2)) < TOP_HERTZ
    return bins * inside


@cache
def _combs() -> Floats:
    """(bins, pitches): the mean over a pitch's harmonics, less the mean over the gaps beside them."""
    combs = np.zeros((len(PITCHES), round(TOP_HERTZ / BIN_HERTZ)), np.float32)
    for offset, weight in ((0, 1), (-0.5, -0.5), (0.5, -0.5)):
        np.add.at(combs, (np.arange(len(PITCHES))[:, None], _harmonic_bins(offset)), weight)
    return np.ascontiguousarray(
        (combs / np.count_nonzero(_harmonic_bins(), axis=1)[:, None]).T, np.float32
    )
