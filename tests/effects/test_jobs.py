import numpy as np

import spkdask
from spkdask.corpus import synthesize
from spkdask.effects import Effect
from tests.effects.sounds import gains


def test_a_wideband_job_runs_in_channels_and_in_an_effect_of_the_users(local_cluster, tmp_path):
    class Dropouts(Effect):
        loss: float = 0.05

        def apply(self, samples, sample_rate, rng):
            packets = np.arange(len(samples)) // (sample_rate // 50)
            return samples * (rng.random(packets[-1] + 1) >= self.loss)[packets]

    spkdask.register_effect("dropouts", Dropouts)
    sizes = {"enrol_seconds": 6, "test_seconds": 3, "background_seconds": 5, "tests": 8}
    synthesize(tmp_path / "voices", speakers=4, background_speakers=6, sample_rate=16000, **sizes)
    job = {
        "sample_rate": 16000,
        "corpus": {"manifest": tmp_path / "voices" / "corpus.csv"},
        "channels": {
            "call": {"room": {"rt60": 0.4}, "noise": "talker", "snr": 10, "codec": "gsm"},
            "voip": {"effects": [{"kind": "dropouts", "loss": 0.3}], "apply_to": "both"},
        },
        "systems": {"gmm-mfcc": {"components": 8, "augment": 4, "augment_with": "channels"}},
    }
    results = spkdask.run(job, tmp_path / "run", local_cluster, progress=False)
    scores = results.score.values.reshape(3, -1)
    assert np.isfinite(scores).all()
    assert len(np.unique(scores, axis=0)) == 3
    run, segment = spkdask.open_run(tmp_path / "run"), results.segment.values[0]
    clean, call, voip = (run.audio(segment, channel=name).values for name in results.channel.values)
    assert gains(call, clean, 16000, [5000]) < -40
    assert 0.15 < np.mean(voip == 0) < 0.45
