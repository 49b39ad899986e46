import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spkdask.frontend.filterbank import BANDS, SAMPLE_RATE, log_powers, mel_powers

kaldi = pytest.importorskip("kaldi_native_fbank")


def kaldi_filterbank(samples, window):
    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type = 0, window
    options.mel_opts.num_bins = BANDS
    bank = kaldi.OnlineFbank(options)
    bank.accept_waveform(SAMPLE_RATE, samples)
    bank.input_finished()
    return np.reshape([bank.get_frame(t) for t in range(bank.num_frames_ready)], (-1, BANDS))


@given(
    length=st.sampled_from([0, 399, 400, 559, 560, 4000, 90_000]),
    window=st.sampled_from(["povey", "hamming"]),
    scale=st.sampled_from([1, 2**15]),
    level=st.sampled_from([0, 1e-5, 1e-2, 0.3]),
    offset=st.sampled_from([0, 2]),
)
def test_the_filterbank_is_kaldis(length, window, scale, level, offset):
    samples = (level * np.random.default_rng(length).normal(offset, 1, length)).astype(np.float32)
    ours = log_powers(mel_powers(samples, window=window), scale=scale)
    theirs = kaldi_filterbank(samples * scale, window)
    assert ours.dtype == np.float32
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs, atol=0.01)
