import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from spkdask.frontend import noise
from spkdask.frontend.level import active_level, rms, speech_level

RATE = 8000


def decibels(amplitude):
    return 20 * np.log10(amplitude)


def bursts(seconds_on, seconds_off, count=4):
    time = np.arange(round(count * (seconds_on + seconds_off) * RATE)) / RATE
    sounding = time % (seconds_on + seconds_off) < seconds_on
    return (0.2 * np.sin(2 * np.pi * 300 * time) * sounding).astype(np.float32)


def p56_by_the_book(samples):
    decay = np.exp(-1 / (0.03 * RATE))
    envelope = np.abs(samples)
    for _ in range(2):
        envelope = scipy.signal.lfilter([1 - decay], [1, -decay], envelope)
    previous = None
    for threshold in 2.0 ** np.arange(-15, 0):
        held = np.convolve(envelope >= threshold, np.ones(RATE // 5 + 1))[: len(samples)] > 0.5
        level = 10 * np.log10(np.sum(samples.astype(float) ** 2) / held.sum())
        if (margin := level - decibels(threshold)) <= 15.9:
            return np.interp(15.9, [margin, previous[0]], [level, previous[1]])
        previous = margin, level
    raise AssertionError("the margin was never reached")


def test_active_level_matches_a_plain_reading_of_p56():
    rng = np.random.default_rng(0)
    samples = bursts(0.4, 0.9) * np.repeat(rng.uniform(0.1, 1, 52), 800).astype(np.float32)
    found = decibels(active_level(samples, sample_rate=RATE))
    assert found == pytest.approx(p56_by_the_book(samples), abs=0.1)


def test_pauses_lower_the_whole_file_level_but_not_the_active_level():
    samples, tone = bursts(10, 10, count=2), decibels(0.2 / np.sqrt(2))
    assert decibels(speech_level(samples, sample_rate=RATE)) == pytest.approx(tone, abs=0.15)
    whole = speech_level(samples, sample_rate=RATE, definition="whole-file")
    assert decibels(whole) == pytest.approx(tone - 3.01, abs=0.01)


@given(st.floats(1e-4, 1e4), st.floats(-1, 1))
def test_level_follows_the_gain_and_ignores_an_offset(gain, offset):
    level = speech_level((bursts(0.5, 0.5) + offset) * gain, sample_rate=RATE)
    assert level == pytest.approx(gain * speech_level(bursts(0.5, 0.5), sample_rate=RATE), rel=2e-3)


@given(st.floats(-20, 40), st.sampled_from(sorted(noise.GENERATORS)))
def test_mixing_reaches_the_snr_and_never_clips(snr, name):
    speech = 4 * bursts(0.2, 0.1)
    piece = noise.GENERATORS[name](len(speech), RATE, np.random.default_rng(0))
    added = noise.mix(speech, piece + 3, snr=snr, level=0.5) - speech
    assert decibels(0.5 / rms(added)) == pytest.approx(snr, abs=0.01)
    assert np.corrcoef(added, piece)[0, 1] > 0.9999


@given(st.integers(1, 50), st.integers(0, 200), st.integers(0, 99))
def test_a_piece_goes_round_its_track(size, length, seed):
    piece = noise.looped_piece(np.arange(size, dtype="f"), length, np.random.default_rng(seed))
    assert len(piece) == length
    assert (np.diff(piece) % size == 1 % size).all()


@pytest.mark.parametrize(("name", "slope"), [("white", 0), ("pink", -3), ("simulated-car", -12)])
def test_generated_noise_falls_by_its_decibels_an_octave(name, slope):
    samples = noise.GENERATORS[name](20 * RATE, RATE, np.random.default_rng(0))
    hertz, power = scipy.signal.welch(samples, RATE)
    band = (hertz > 800) & (hertz < 3500)
    assert np.polyfit(np.log2(hertz[band]), 10 * np.log10(power[band]), 1)[0] == pytest.approx(
        slope, abs=0.3
    )


def test_babble_gives_loud_and_quiet_talkers_one_level_and_drops_silent_ones():
    talker = bursts(0.3, 0.2)
    track = noise.babble_track([talker, 0 * talker, 0.01 * talker], sample_rate=RATE)
    np.testing.assert_allclose(*np.split(track, 2), atol=1e-3)
