import librosa
import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from spkdask.frontend.framing import frame_energies, framed
from spkdask.frontend.mfcc import mel_filters, mfcc
from spkdask.frontend.plp import all_pole_cepstra, bark_filters, plp
from spkdask.frontend.trajectories import deltas, warp, with_deltas


def hiss(seconds, rate=8000):
    return np.random.default_rng(0).standard_normal(round(seconds * rate), np.float32)


@pytest.mark.parametrize(("rate", "n_fft"), [(8000, 256), (16000, 512)])
def test_mfcc_matches_librosa_across_blocks(rate, n_fft):
    samples, window = hiss(6, rate), rate // 50
    spectra = librosa.stft(
        np.pad(samples, (n_fft - window) // 2),  # librosa centres the window in the transform
        n_fft=n_fft,
        win_length=window,
        hop_length=rate // 100,
        window=np.hamming(window),
        center=False,
    )
    response = scipy.signal.freqz([1, -0.97], worN=n_fft // 2 + 1, include_nyquist=True)[1]
    emphasised = np.abs(spectra * response[:, None]) ** 2
    power = librosa.feature.melspectrogram(S=emphasised, sr=rate, n_mels=24, fmin=100)
    expected = librosa.feature.mfcc(S=np.log(power), n_mfcc=17).T
    found = mfcc(samples, sample_rate=rate, n_bands=24, low_hertz=100)
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_deltas_match_librosa():
    frames = hiss(1).reshape(-1, 16)
    expected = librosa.feature.delta(frames, width=5, axis=0, mode="nearest")
    np.testing.assert_allclose(deltas(frames), expected, atol=1e-6)
    np.testing.assert_array_equal(with_deltas(frames, orders=2)[:, 32:], deltas(deltas(frames)))


@given(
    arrays(np.float32, st.tuples(st.integers(1, 150), st.just(3)), elements=st.integers(-9, 9)),
    st.sampled_from([1, 5, 71, 301]),
)
def test_warping_gives_the_normal_quantile_of_the_mean_rank(frames, window):
    size = min(window, len(frames))
    for t, row in enumerate(warp(frames, window=window)):
        start = min(max(t - size // 2, 0), len(frames) - size)
        ranks = scipy.stats.rankdata(frames[start : start + size], axis=0)[t - start]
        np.testing.assert_allclose(row, scipy.special.ndtri((ranks - 0.5) / size), atol=1e-6)


def test_all_pole_cepstra_are_those_of_the_yule_walker_model():
    signal = scipy.signal.lfilter([1], [1, -1.2, 0.8], hiss(1))
    lags = np.array([signal[k:] @ signal[: len(signal) - k] for k in range(13)])
    poles = scipy.linalg.solve_toeplitz(lags[:-1], lags[1:])
    spectrum = (lags[0] - poles @ lags[1:]) / np.abs(np.fft.rfft([1, *-poles], 4096)) ** 2
    expected = np.fft.irfft(np.log(spectrum))[:13]
    np.testing.assert_allclose(all_pole_cepstra(lags[:, None])[:, 0], expected, atol=1e-8)


def test_plp_compresses_power_by_a_cube_root():
    quiet, loud = (plp(gain * hiss(1), sample_rate=8000) for gain in (1, 10))
    np.testing.assert_allclose(loud[:, 0] - quiet[:, 0], np.log(100) / 3, atol=1e-3)
    np.testing.assert_allclose(loud[:, 1:], quiet[:, 1:], atol=1e-3)


def test_bark_bands_are_even_in_bark_and_weighted_for_loudness():
    filters = bark_filters(8000, 8192, 15, 0.0)
    flat_tops = filters > 0.999 * filters.max(axis=0)
    barks = 6 * np.arcsinh(np.fft.rfftfreq(8192, 1 / 8000) / 600)
    centres = [(barks[top].min() + barks[top].max()) / 2 for top in flat_tops.T]
    np.testing.assert_allclose(centres, np.arange(1, 16) * 15.575 / 16, atol=0.02)
    assert (np.diff(filters.max(axis=0)) > 0).all()


@pytest.mark.parametrize("analyse", [mfcc, plp])
@pytest.mark.parametrize("length", [0, 159, 160, 8000])
def test_digital_silence_of_any_length_gives_finite_cepstra(analyse, length):
    cepstra = analyse(np.zeros(length, np.float32), sample_rate=8000)
    assert len(cepstra) == max(0, (length - 160) // 80 + 1)
    assert np.isfinite(cepstra).all()


def test_frame_energy_is_the_variance_whatever_the_offset():
    expected = framed(hiss(1), sample_rate=8000).var(axis=1)
    np.testing.assert_allclose(frame_energies(hiss(1) + 30, sample_rate=8000), expected, rtol=1e-3)


@pytest.mark.parametrize(
    ("rate", "n_fft", "bands", "low"),
    [(8000, 256, 40, 100), (8000, 256, 32, 0), (16000, 512, 24, 1200)],
)
def test_mel_filters_are_librosas(rate, n_fft, bands, low):
    expected = librosa.filters.mel(sr=rate, n_fft=n_fft, n_mels=bands, fmin=low)
    np.testing.assert_allclose(mel_filters(rate, n_fft, bands, low), expected.T, 1e-7, 1e-12)
