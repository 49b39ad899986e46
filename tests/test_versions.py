"""The store trusts a stage's key, so the same key must keep giving the same numbers.

If a test here fails, raise the `version` of the class whose method changed (or the module's
`VERSION`, for noise). Then record the new key with `python -m tests.test_versions`, which never
replaces the numbers of a key that it has.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import scipy.signal

from spkdask import conditions
from spkdask.frontend import augment, noise
from spkdask.frontend.level import speech_level
from spkdask.pipeline.recipes import method_key
from spkdask.systems import Model, Stage, Utterance, panel
from spkdask.systems.registry import BUILT_IN, system_class

RECORD = Path(__file__).with_name("stage_outputs.json")
RATE = 8000
LEARNED = 0.05  # learning amplifies the rounding in which processors differ
COMPUTED = 0.002


def syllables(speaker, seconds=6):
    """Not the corpus's voices, which may change without any system changing."""
    rng, parts = np.random.default_rng(speaker), []
    for _ in range(4 * seconds):
        pulses = np.arange(RATE // 4) % int(rng.uniform(40, 50) + 8 * speaker) == 0
        poles = 0.96 * np.exp(1j * np.pi * (rng.uniform(0.1, 0.2) + np.array([0, 0.25, 0.5])))
        voiced = scipy.signal.lfilter([1], np.poly([*poles, *poles.conj()]).real, pulses)
        parts.append(0.1 * np.hanning(len(voiced)) * voiced / voiced.std())
    return (np.concatenate(parts) + rng.normal(0, 1e-3, seconds * RATE)).astype(np.float32)


def outline(arrays):
    return {name: [np.abs(array).mean(dtype=float), array.size] for name, array in arrays.items()}


def noisy_copy(samples, copy):
    babble = noise.babble_track([syllables(9)], sample_rate=RATE)
    return augment.noisy_copy(samples, copy=copy, seed=0, babble=babble, sample_rate=RATE)


@cache
def outputs_of_noise():
    speech = syllables(0)
    pieces = {k: conditions.Noise("n", k, 0).piece("t", 4000, RATE) for k in noise.GENERATORS}
    level = speech_level(speech, sample_rate=RATE)
    mixed = {k: noise.mix(speech[:4000], piece, snr=0, level=level) for k, piece in pieces.items()}
    copies = {str(copy): noisy_copy(speech, copy) for copy in range(1, 7)}
    return {
        f"test noise {conditions.VERSION}": (outline(mixed), COMPUTED),
        f"training noise {augment.VERSION}": (outline(copies), COMPUTED),
    }


@cache
def outputs_of(kind):
    system = system_class(kind)(**({"components": 8} if kind.startswith("gmm") else {}))
    heard = [
        Utterance(str(speaker), system.features(noisy_copy(x, copy) if copy else x), copy)
        for speaker, x in enumerate(map(syllables, range(6)))
        for copy in range(1 + system.augment)
    ]
    state = system.learn(heard) if system.learn_seconds else {}
    coded = [Utterance(u.speaker, system.encode(u.arrays, state), u.copy) for u in heard]
    trained = system.train(coded)
    for _ in range(system.rounds):
        trained = system.update(state | trained, system.accumulate(coded, state | trained))
    state |= trained
    voices = [Utterance(str(n), panel.describe(system, syllables(n), state)) for n in range(6, 10)]
    models = [Model(voice.speaker, panel.enrol(system, [[voice]], state)) for voice in voices]
    scores = system.score(voices[0].arrays, models, state, models)
    outputs = {
        Stage.FEATURES: (outline(heard[0].arrays), COMPUTED),
        Stage.CODES: (outline(coded[0].arrays), LEARNED),
        Stage.BACKGROUND: (outline(trained), LEARNED),
        Stage.ENROLMENT: (outline(models[0].arrays), LEARNED),
        Stage.SCORING: (outline({"scores": scores}), 3 * LEARNED),
    }
    return {f"{stage.name.lower()} {method_key(system, stage)}": outputs[stage] for stage in Stage}


def outputs(kind):
    return outputs_of_noise() if kind == "noise" else outputs_of(kind)


@pytest.mark.parametrize("kind", ["noise", *BUILT_IN])
def test_a_stage_with_the_same_key_gives_the_same_numbers(kind):
    recorded = json.loads(RECORD.read_text())
    for key, (found, tolerance) in outputs(kind).items():
        assert key in recorded, "a new key: run `python -m tests.test_versions`"
        assert found.keys() == recorded[key].keys(), key
        for name in found:
            assert found[name] == pytest.approx(recorded[key][name], rel=tolerance), (key, name)


if __name__ == "__main__":
    recorded = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    current = {
        key: found for kind in ["noise", *BUILT_IN] for key, (found, _) in outputs(kind).items()
    }
    lines = [
        f" {json.dumps(key)}: {json.dumps(recorded.get(key, current[key]))}" for key in current
    ]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
