"""Whether a recording holds speech at all, rather than silence, tones, music or noise.

An energy detector takes the louder part of anything for speech. This looks for a voice: a comb of
harmonics that stands above the recording's steady spectrum, lasts, and changes its pitch.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.frontend.framing import FRAMES_PER_SECOND, frame_energies, power_spectra
from spkdask.frontend.level import without_offset
from spkdask.frontend.speech import speech_frames

TOO_LITTLE = "too little speech"
NO_VOICE = "no voice can be heard"

MIN_SPEECH_SECONDS = 0.5
MIN_VOICED_SECONDS = 0.15
FAINT_DB = 12
FAINT_VOICED_SECONDS = 0.35  # noise has stray harmonics, so a voice that rises little needs more
FAINT_VOICED_SHARE = 0.08  # of the frames that the energy detector keeps

WINDOW_SECONDS = 0.05
BIN_HERTZ = 12.5
TOP_HERTZ = 2000
PITCHES = np.geomspace(65, 420, 160)  # about 1.2% apart
HARMONICS = 8
CONTRAST = 0.9  # mean log ratio of harmonics to the gaps between them
THIRD_SHARE = 0.4  # of the best contrast; a voice that is truly that high gives a quarter
LASTING_FRAMES = 6
LARGEST_STEP = 4  # in pitches, from one frame to the next

HELD_FRAMES = 10  # over which the partials of a note stay correlated
HELD_STRIDE = 5

RESTLESS_DB = 2.4  # steady noise varies by 1.5 dB in a band; a crowd by 3 or more
RISE_DB = 10.25
GLIDING_DB = 6.5  # what a voice that glides all the time may lack of that
RISE_OVER_PAUSE_DB = 9.5  # for speech that hardly stops
RISE_OVER_HUM_DB = 14.5  # once every frequency is divided by its own lulls


class Hearing(NamedTuple):
    problem: str
    """Why the recording cannot be taken for one person speaking; empty if it can."""
    speech_seconds: float = 0.0
    pitch: float = math.nan
    """The voice's median, in Hz."""


def listen(samples: Floats, *, sample_rate: int) -> Hearing:
    speech = speech_frames(frame_energies(samples, sample_rate=sample_rate))
    if speech is None or len(speech) < MIN_SPEECH_SECONDS * FRAMES_PER_SECOND:
        return Hearing(TOO_LITTLE)
    power = _low_spectra(without_offset(samples), sample_rate)
    quiet, steady = np.sort(power[::3], axis=0)[[len(power) // 10, len(power) // 6]]
    # Nothing far under a frame's peak counts, or the side lobes of one tone would make a comb.
    prominence = np.log1p(power / np.maximum(steady, 1e-3 * power.max(axis=1, keepdims=True)))
    pitch, voiced = _voicing(prominence)
    if voiced.sum() < MIN_VOICED_SECONDS * FRAMES_PER_SECOND:
        return Hearing(NO_VOICE)
    decibels = _smoothed_decibels(power)
    rise = _rise(decibels, voiced)
    plenty = max(FAINT_VOICED_SECONDS * FRAMES_PER_SECOND, FAINT_VOICED_SHARE * len(speech))
    if voiced.sum() < plenty and rise < FAINT_DB:
        return Hearing(NO_VOICE)
    steps = np.abs(pitch[3:] - pitch[:-3])[voiced[3:] & voiced[:-3]]
    if _holds_its_notes(prominence, pitch, voiced, moving=np.mean(steps > 0)):
        return Hearing("tones, not a voice")
    # A crowd is full of voices, but none rises far over the rest, and few are heard to glide.
    lead = np.median(decibels[voiced]) - np.median(decibels[~voiced]) if not voiced.all() else 0
    if (
        rise + min(lead, GLIDING_DB * np.mean(steps > 1)) < RISE_DB
        and np.median(decibels[voiced]) - np.quantile(decibels, 0.05) < RISE_OVER_PAUSE_DB
        and _rise(_smoothed_decibels(power / quiet), voiced) < RISE_OVER_HUM_DB
        and _is_restless(power[decibels <= np.quantile(decibels, 0.3)])
    ):
        return Hearing("no voice stands out from the noise")
    return Hearing("", len(speech) / FRAMES_PER_SECOND, _median_pitch(prominence[voiced]))


def _low_spectra(samples: Floats, sample_rate: int) -> Floats:
    n_fft, bins = round(sample_rate / BIN_HERTZ), round(TOP_HERTZ / BIN_HERTZ)
    blocks = power_spectra(
        samples, sample_rate=sample_rate, window_seconds=WINDOW_SECONDS, n_fft=n_fft
    )
    power = np.concatenate([block[:, :bins].copy() for block in blocks])
    return power + np.float32(1e-12 * power.max() + 1e-30)


def _voicing(prominence: Floats) -> tuple[Array, Array]:
    """Each frame's likeliest pitch, as an index into PITCHES, and whether the frame is voiced."""
    contrast = prominence @ _combs()
    pitch = contrast.argmax(axis=1)
    peaks = np.take_along_axis(prominence, _harmonic_bins()[pitch], axis=1)
    strong = (contrast.max(axis=1) > CONTRAST) & ((peaks > 1).sum(axis=1) >= 3)
    strong &= np.abs(np.diff(pitch, prepend=pitch[0])) <= LARGEST_STEP
    run = np.ones(LASTING_FRAMES, int)
    return pitch, np.convolve(np.convolve(strong, run, "valid") == LASTING_FRAMES, run) > 0


def _median_pitch(prominence: Floats) -> float:
    """A telephone drops a low voice's first harmonics, and three times its pitch then fits best."""
    contrast = prominence @ _combs()
    frames, best = np.arange(len(contrast)), contrast.argmax(axis=1)
    third = best - np.searchsorted(PITCHES, 3 * PITCHES[0])
    fits = contrast[frames, third.clip(0)] > THIRD_SHARE * contrast[frames, best]
    return float(np.median(PITCHES[np.where(fits & (third >= 0), third, best)]))


def _smoothed_decibels(power: Floats) -> Array:
    return 10 * np.log10(np.convolve(power[:, 6:].sum(axis=1), np.ones(10), "same"))


def _rise(decibels: Array, voiced: Array) -> float:
    """How far the louder voiced frames stand above the lulls."""
    heard, every = np.sort(decibels[voiced]), np.sort(decibels)
    return heard[len(heard) * 4 // 5] - every[len(every) * 3 // 20]


def _is_restless(lulls: Floats) -> bool:
    middle = lulls[:, 8:152]
    bands = (middle / np.median(middle, axis=0)).reshape(len(lulls), 6, -1).mean(axis=2)
    return (10 * np.log10(bands)).std(axis=0).mean() > RESTLESS_DB


def _holds_its_notes(prominence: Floats, pitch: Array, voiced: Array, moving: float) -> bool:
    """A voice glides within each syllable and ranges between them. Music and buzzers do not.

    `moving` is the share of voiced frames in which the pitch changes.
    """
    on_one_note = np.convolve(np.bincount(pitch[voiced]), np.ones(3)).max()
    on_one_partial = np.bincount(prominence[voiced].argmax(axis=1)).max()
    if max(on_one_note, on_one_partial) > 0.8 * voiced.sum():
        return True
    partials, heard = prominence[::HELD_STRIDE] @ _sharpener(), voiced[::HELD_STRIDE]
    lag = HELD_FRAMES // HELD_STRIDE
    partials /= np.sqrt(np.einsum("ij,ij->i", partials, partials))[:, None] + 1e-9
    held = np.einsum("ij,ij->i", partials[lag:], partials[:-lag])
    return held[heard[lag:] | heard[:-lag]].mean() > moving


@cache
def _sharpener() -> Floats:
    """(bins, bins): takes from each bin the mean of those around it, which leaves the partials."""
    bins = np.arange(round(TOP_HERTZ / BIN_HERTZ))
    near = np.abs(bins[:, None] - bins) <= 4
    return (np.eye(len(bins)) - near / near.sum(axis=0)).astype(np.float32)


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
