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
MIN_VOICED_SECONDS = 0.35
MIN_VOICED_SHARE = 0.08  # of the frames that the energy detector keeps

WINDOW_SECONDS = 0.05
BIN_HERTZ = 12.5
TOP_HERTZ = 2000
PITCHES = np.geomspace(65, 420, 160)  # about 1.2% apart
HARMONICS = 8
CONTRAST = 0.9  # mean log ratio of harmonics to the gaps between them
LASTING_FRAMES = 6
LARGEST_STEP = 4  # in pitches, from one frame to the next

RESTLESS_DB = 2.4  # steady noise varies by 1.5 dB in a band; a crowd by 3 or more
RISE_OVER_CROWD_DB = 9.5


def missing_speech(samples: Floats, *, sample_rate: int) -> str:
    """Why the recording cannot be taken for one person speaking; empty if it can."""
    speech = speech_frames(frame_energies(samples, sample_rate=sample_rate))
    if speech is None or len(speech) < MIN_SPEECH_SECONDS * FRAMES_PER_SECOND:
        return "too little speech"
    power = _low_spectra(without_offset(samples), sample_rate)
    pitch, voiced = _voicing(power)
    if voiced.sum() < max(MIN_VOICED_SECONDS * FRAMES_PER_SECOND, MIN_VOICED_SHARE * len(speech)):
        return "no voice can be heard"
    if _holds_its_pitch(power, pitch, voiced):
        return "tones, not a voice"
    if _is_a_crowd(power, voiced):
        return "no voice stands out from the noise"
    return ""


def _low_spectra(samples: Floats, sample_rate: int) -> Floats:
    n_fft, bins = round(sample_rate / BIN_HERTZ), round(TOP_HERTZ / BIN_HERTZ)
    blocks = power_spectra(
        samples, sample_rate=sample_rate, window_seconds=WINDOW_SECONDS, n_fft=n_fft
    )
    power = np.concatenate([block[:, :bins].copy() for block in blocks])
    return power + np.float32(1e-12 * power.max() + 1e-30)


def _voicing(power: Floats) -> tuple[Array, Array]:
    """Each frame's likeliest pitch, as an index into PITCHES, and whether the frame is voiced."""
    # Nothing far under a frame's peak counts, or the side lobes of one tone would make a comb.
    floor = np.maximum(np.median(power[::3], axis=0), 1e-3 * power.max(axis=1, keepdims=True))
    prominence = np.log1p(power / floor)
    contrast = prominence @ _combs()
    pitch = contrast.argmax(axis=1)
    peaks = np.take_along_axis(prominence, _harmonic_bins()[pitch], axis=1)
    strong = (contrast.max(axis=1) > CONTRAST) & (np.sort(peaks, axis=1)[:, -3] > 1)
    strong &= np.abs(np.diff(pitch, prepend=pitch[0])) <= LARGEST_STEP
    return pitch, scipy.ndimage.binary_opening(strong, np.ones(LASTING_FRAMES))


def _holds_its_pitch(power: Floats, pitch: Array, voiced: Array) -> bool:
    """A voice glides within each syllable and ranges between them. A buzzer or a bell does not."""
    lasting = voiced[3:] & voiced[:-3]
    gliding = np.mean(pitch[3:][lasting] != pitch[:-3][lasting])
    on_one_note = np.convolve(np.bincount(pitch[voiced]), np.ones(3)).max()
    on_one_partial = np.bincount(power[voiced].argmax(axis=1)).max()
    return gliding < 0.3 or max(on_one_note, on_one_partial) > 0.8 * voiced.sum()


def _is_a_crowd(power: Floats, voiced: Array) -> bool:
    """Babble is full of voices, but never falls quiet, and none rises far above the rest."""
    decibels = 10 * np.log10(np.convolve(power[:, 6:].sum(axis=1), np.ones(10), "same"))
    floor, quiet = np.quantile(decibels, [0.05, 0.3])
    if np.median(decibels[voiced]) - floor >= RISE_OVER_CROWD_DB:
        return False
    lulls = power[decibels <= quiet, 8:152]
    bands = (lulls / np.median(lulls, axis=0)).reshape(len(lulls), 6, -1).mean(axis=2)
    return (10 * np.log10(bands)).std(axis=0).mean() > RESTLESS_DB


@cache
def _harmonic_bins(offset: float = 0) -> Array:
    """(pitches, harmonics). Those past the top fall on the bin at 0 Hz, which is empty."""
    bins = np.rint(np.outer(PITCHES, np.arange(1, HARMONICS + 1) + offset) / BIN_HERTZ).astype(int)
    inside = np.outer(PITCHES, np.arange(2, HARMONICS + 2)) < TOP_HERTZ
    return bins * inside


@cache
def _combs() -> Floats:
    """(bins, pitches): the mean over a pitch's harmonics, less that over the gaps beside them."""
    combs = np.zeros((len(PITCHES), round(TOP_HERTZ / BIN_HERTZ)), np.float32)
    for offset, weight in ((0, 1), (-0.5, -0.5), (0.5, -0.5)):
        np.add.at(combs, (np.arange(len(PITCHES))[:, None], _harmonic_bins(offset)), weight)
    return np.ascontiguousarray(
        (combs / np.count_nonzero(_harmonic_bins(), axis=1)[:, None]).T, np.float32
    )
