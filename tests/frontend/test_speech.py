import numpy as np
import pytest
import scipy.signal
from sklearn.mixture import GaussianMixture

from spkdask.corpus import read_audio
from spkdask.frontend import noise
from spkdask.frontend.level import speech_level
from spkdask.frontend.presence import listen
from spkdask.frontend.speech import fit_three_gaussians, speech_frames

RATE = 8000
TIME = np.arange(4 * RATE) / RATE


def energies(*stretches):
    rng = np.random.default_rng(0)
    decibels = np.concatenate([rng.normal(level, 1.5, count) for level, count in stretches])
    return (10 ** (decibels / 10)).astype(np.float32)


@pytest.mark.parametrize("detector", ["energy", "three-gaussian"])
@pytest.mark.parametrize("gain", [1, 1e-3])
@pytest.mark.parametrize("padding", [0, 5000])
def test_detectors_drop_the_pauses_at_any_gain_and_with_any_padding(detector, gain, padding):
    loudness = np.pad(gain * energies((-55, 200), (-15, 150), (-25, 150)), (0, padding))
    assert speech_frames(loudness, detector=detector).tolist() == list(range(200, 500))


@pytest.mark.parametrize("loudness", [energies((-20, 10)), energies((-95, 500)), np.zeros(0, "f")])
def test_silence_and_scraps_have_no_speech(loudness):
    assert speech_frames(loudness) is None


def test_three_gaussians_match_scikit_learn():
    decibels = 10 * np.log10(energies((-50, 300), (-35, 500), (-20, 200))).astype(float)
    means, _ = fit_three_gaussians(np.sort(decibels), np.ones(len(decibels)))
    expected = GaussianMixture(3, random_state=0).fit(decibels[:, None]).means_.ravel()
    np.testing.assert_allclose(np.sort(means), np.sort(expected), atol=0.01)


@pytest.mark.parametrize("hertz", [100, 220, 1000])
@pytest.mark.parametrize("shape", [np.sin, scipy.signal.square, scipy.signal.sawtooth])
@pytest.mark.parametrize("gate", [TIME >= 0, TIME % 0.6 < 0.25])
def test_tones_and_beeps_are_not_a_voice(hertz, shape, gate):
    samples = (0.3 * gate * shape(2 * np.pi * hertz * TIME)).astype(np.float32)
    assert listen(samples, sample_rate=RATE).problem


@pytest.mark.parametrize("name", noise.GENERATORS)
def test_generated_noise_is_not_a_voice(name):
    samples = noise.GENERATORS[name](len(TIME), RATE, np.random.default_rng(1))
    assert listen(samples, sample_rate=RATE).problem


@pytest.mark.parametrize("name", ["street", "cafe", "train", "rain", "wind", "boat"])
def test_recorded_noise_is_not_a_voice(shared_corpus, name):
    track = read_audio(shared_corpus / "noise" / f"{name}.ogg", sample_rate=RATE)
    rng = np.random.default_rng(5)
    pieces = [noise.looped_piece(track, seconds * RATE, rng) for seconds in range(1, 13)]
    assert all(listen(piece, sample_rate=RATE).problem for piece in pieces)


def test_music_is_seldom_a_voice(shared_corpus):
    tracks = [read_audio(path, sample_rate=RATE) for path in (shared_corpus / "music").iterdir()]
    pieces = [track[5 * RATE : 12 * RATE] for track in tracks]
    assert sum(not listen(piece, sample_rate=RATE).problem for piece in pieces) <= 2


@pytest.mark.parametrize("name", ["white", "cafe", "hum"])
def test_real_speech_is_a_voice_even_at_5_db(shared_corpus, name):
    rng = np.random.default_rng(0)
    track = {
        "white": noise.white(len(TIME), RATE, rng),
        "cafe": read_audio(shared_corpus / "noise/cafe.ogg", sample_rate=RATE),
        "hum": scipy.signal.sawtooth(2 * np.pi * 50 * TIME).astype(np.float32),
    }[name]
    refused = 0
    for path in sorted((shared_corpus / "audio").rglob("*.ogg"))[::60]:
        speech = read_audio(path, sample_rate=RATE)[: 8 * RATE]
        piece = noise.looped_piece(track, len(speech), rng)
        noisy = noise.mix(speech, piece, snr=5, level=speech_level(speech, sample_rate=RATE))
        refused += bool(listen(noisy, sample_rate=RATE).problem)
    assert refused <= 1


def test_the_pitch_of_a_gliding_voice_is_found():
    hertz = 150 * 2 ** (0.2 * np.sin(2 * np.pi * 1.7 * TIME))
    voice = (TIME % 0.5 < 0.3) * scipy.signal.sawtooth(2 * np.pi * np.cumsum(hertz) / RATE)
    heard = listen(voice.astype(np.float32), sample_rate=RATE)
    assert heard.pitch == pytest.approx(150, rel=0.05)
