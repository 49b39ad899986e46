import numpy as np
import scipy.signal
import soundfile

import spkdask
from spkdask.corpus.inspection import inspect_locally
from spkdask.effects import Chain, Recording
from spkdask.job.conditions import find_conditions


def hiss(length, seed=0):
    return 0.1 * np.random.default_rng(seed).standard_normal(length, np.float32)


def echoes(length, seed=0):
    """An impulse response whose direct sound is at sample 0."""
    response = hiss(length, seed) * np.exp(-8 * np.arange(length, dtype="f") / length) / 4
    response[0] = 0.9
    return response


def saved(path, samples, rate=8000, subtype="FLOAT"):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, samples, rate, subtype)
    return path


def through(effect, samples, rate=8000, name="a"):
    return Chain((effect,))(Recording(samples, rate, id=name))


def found(find=find_conditions, *, seed=0, talkers=(), rate=8000, upsample=False, **tables):
    """What `find` makes of a job's tables."""
    job = spkdask.load_job({"corpus": {"manifest": "x.csv"}, "systems": {"atbc": {}}} | tables)
    reading = {"inspect": inspect_locally, "sample_rate": rate, "upsample": upsample}
    return find(job.settings, seed=seed, talkers=talkers, **reading)


def channel(*, rate=8000, upsample=False, **table):
    """The chain of one channel."""
    return found(rate=rate, upsample=upsample, channels={"one": table})[1].test


def decibels(signal, reference):
    return 10 * np.log10(np.sum(np.square(signal)) / np.sum(np.square(reference)))


def lag(heard, sent):
    return scipy.signal.correlate(heard, sent).argmax() - len(sent) + 1


def gains(heard, sent, rate, hertz):
    """The gain in dB at each frequency."""
    (axis, after), (_, before) = (scipy.signal.welch(x, rate, nperseg=1024) for x in (heard, sent))
    return np.interp(hertz, axis, 10 * np.log10(after / before))
