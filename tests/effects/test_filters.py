import shutil
import subprocess

import numpy as np
import pytest
import scipy.signal
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from spkdask.effects import Band, Codec, Recording, SimulatedRoom
from tests.effects.sounds import channel, decibels, echoes, gains, hiss, lag, saved, through

CODECS = ["ulaw", "alaw", "gsm", "g726", "opus", "mp3"]
needs_sox = pytest.mark.skipif(not shutil.which("sox"), reason="SoX is not installed")


def sox(*arguments):
    subprocess.run(["sox", "-D", *map(str, arguments)], check=True)


def test_a_room_is_a_convolution_from_its_direct_sound_at_the_speechs_level(speech, tmp_path):
    response = np.pad(echoes(3000), (500, 0))
    response[900] = 1  # a reflection that is louder than the direct sound
    heard = channel(room=saved(tmp_path / "room.wav", response))(Recording(speech, 8000))
    expected = scipy.signal.lfilter(response[500:], 1, speech - speech.mean())
    np.testing.assert_allclose(heard, expected * speech.std() / expected.std(), atol=1e-4)


@pytest.mark.parametrize("rate", [8000, 44100])
def test_a_resampled_response_keeps_its_spectrum(rate, tmp_path):
    taps, hertz = [0.9, -0.7, 0.2], np.array([200, 1000, 2000, 3300])
    chain = channel(microphone=saved(tmp_path / "m.wav", taps, 16000), rate=rate, upsample=True)
    sent = hiss(4 * rate)
    expected = 20 * np.log10(np.abs(scipy.signal.freqz(taps, worN=hertz, fs=16000)[1]))
    assert np.ptp(gains(chain(Recording(sent, rate)), sent, rate, hertz) - expected) < 0.2


@pytest.mark.parametrize(("rt60", "drr", "rate"), [(0.3, 5, 8000), (1.2, -6, 16000)])
def test_a_simulated_room_has_the_rt60_that_schroeders_method_measures(rt60, drr, rate):
    click = np.zeros(2 * rate, np.float32)
    click[:2] = 1, -1
    response = through(SimulatedRoom(rt60=rt60, drr=drr), click, rate).astype(float)
    decay = 10 * np.log10(np.cumsum(response[:1:-1] ** 2)[::-1] + 1e-30)
    fitted = np.flatnonzero((decay < decay[0] - 5) & (decay > decay[0] - 35))
    assert -60 / np.polyfit(fitted / rate, decay[fitted], 1)[0] == pytest.approx(rt60, rel=0.05)
    assert decibels(response[:2], response[2:]) == pytest.approx(drr, abs=0.5)


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize(
    ("band", "passed", "edges", "stopped"),
    [
        ((300, 3400), [370, 1000, 3330], [300, 3400], [100, 220, 3480, 3900]),
        ((0, 1000), [30, 900], [1000], [1100, 3000]),
        ((500, 4000), [600, 3900], [500], [50, 400]),
    ],
)
def test_a_band_is_flat_inside_and_gone_outside(band, passed, edges, stopped, rate):
    sent = hiss(8 * rate) * np.hanning(8 * rate).astype("f")
    heard = through(Band(low=band[0], high=band[1]), sent, rate)
    assert gains(heard, sent, rate, passed) == pytest.approx(0, abs=0.1)
    assert gains(heard, sent, rate, edges) == pytest.approx(-6, abs=0.7)
    assert gains(heard, sent, rate, stopped).max() < -55
    assert lag(heard, sent) == 0


@needs_sox
def test_a_band_matches_sox(tmp_path):
    sent = hiss(16000)
    filters = ["sinc", "-t", 100, 300, "sinc", "-t", 100, -3400]
    sox(saved(tmp_path / "in.wav", sent), tmp_path / "out.wav", *filters)
    expected, _ = soundfile.read(tmp_path / "out.wav")
    assert decibels(through(Band(low=300, high=3400), sent) - expected, expected) < -30


@needs_sox
@pytest.mark.parametrize(("name", "suffix"), [("ulaw", "ul"), ("alaw", "al"), ("gsm", "gsm")])
def test_a_telephone_codec_matches_sox(name, suffix, speech, tmp_path):
    gain = 10 ** (-26 / 20) / Recording(speech, 8000).level("p56")
    sent = gain * speech
    sox(saved(tmp_path / "in.wav", sent), coded := tmp_path / f"coded.{suffix}")
    sox("-r", 8000, "-c", 1, coded, "-b", 16, tmp_path / "out.wav")
    expected = soundfile.read(tmp_path / "out.wav")[0][: len(sent)]
    heard = gain * through(Codec(name=name), speech)
    assert decibels(heard - sent, expected - sent) == pytest.approx(0, abs=1)
    # Coders that round their input differently make errors that are alike, but not the same.
    assert np.corrcoef(heard - sent, expected - sent)[0, 1] > 0.3


@pytest.mark.parametrize(
    ("name", "kbps", "rate"),
    [
        *((name, None, 8000) for name in CODECS),
        ("gsm", None, 16000),
        ("mp3", 8, 8000),
        ("mp3", 16, 16000),
        ("mp3", 64, 20000),
        ("opus", 24, 22050),
    ],
)
def test_a_codec_keeps_the_timing_and_does_not_clip_loud_speech(name, kbps, rate, speech):
    sent = 500 * soxr.resample(speech[:12001], 8000, rate)
    heard = through(Codec(name=name, kbps=kbps), sent, rate)
    assert (heard.shape, heard.dtype) == (sent.shape, np.float32)
    assert abs(lag(heard, sent)) <= (name == "opus")  # its filters are not of linear phase
    assert decibels(heard, sent) == pytest.approx(0, abs=1.5)
    assert -45 < decibels(heard - sent, sent) < -4


@pytest.mark.parametrize(("name", "rates"), [("mp3", (8, 24, 64)), ("opus", (6, 24, 64))])
def test_more_bits_leave_less_error(name, rates, speech):
    sent = speech[:12000]
    errors = [decibels(through(Codec(name=name, kbps=k), sent) - sent, sent) for k in rates]
    assert np.diff(errors).max() < -1


def test_a_telephone_codec_runs_at_8_khz_in_a_wideband_job():
    sent = hiss(32000)
    heard = through(Codec(name="ulaw"), sent, 16000)
    inside, outside = gains(heard, sent, 16000, [3000, 4500])
    assert abs(inside) < 0.2
    assert outside < -60


@given(
    st.sampled_from(
        [*(Codec(name=name) for name in CODECS), Band(low=300, high=3400), SimulatedRoom(rt60=0.2)]
    ),
    st.sampled_from([8000, 11050, 16000]),
    st.sampled_from([0, 1, 2, 159, 700]),
    st.sampled_from([0, 1e-6, 1]),
)
def test_short_and_silent_recordings_keep_their_length(effect, rate, length, gain):
    heard = through(effect, gain * hiss(length), rate)
    assert (heard.shape, heard.dtype) == ((length,), np.float32)
    assert np.abs(heard).sum() <= gain * length
