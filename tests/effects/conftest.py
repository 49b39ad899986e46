import numpy as np
import pytest
import scipy.signal

from spkdask.corpus.voices import draw_session, draw_voice, speak


@pytest.fixture(scope="session")
def speech():
    """Four seconds of a generated voice at 8 kHz, with as little treble as a real one."""
    rng = np.random.default_rng(0)
    samples = speak(rng, draw_session(rng, draw_voice(rng, "m")), 4, 8000)
    return scipy.signal.lfilter([0.1], [1, -0.9], samples - samples.mean()).astype(np.float32)
