"""Write a sample of the current formats: `python -m tests.formats.make_sample NEW.zip`."""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import spkdask
from spkdask.corpus import read_audio, synthesize
from spkdask.verifier.exported import read_exported
from tests.systems.tiny_network import write_network

SYSTEMS = {
    "maxpool": {"atoms": 16},
    "atbc": {"atoms": 24, "penalty": 0.3},
    "gmm-mfcc": {"components": 4, "norm": "s"},
    "gmm-plp": {"components": 4, "augment": 2, "augment_with": "channels"},
    "ivector": {"components": 4, "rank": 6, "norm": "none", "augment": 1},
    "embedding": {"precision": "float32", "augment": 1},
    "robust": {"atoms": 4, "within_rank": 4, "between_rank": 2},
}


def observe(folder):
    """What a user can get from the sample."""
    run = spkdask.open_run(folder / "run")
    speaker, segment = run.results.speaker.values[0], run.results.segment.values[0]
    systems = run.results.system.values.tolist()
    return {
        "scores": run.results.score.values.ravel().tolist(),
        "eers": run.results.eer.values.ravel().tolist(),
        "features": [abs(run.features("maxpool", noise="white", snr=5)).sum().values.item()],
        "codes": [abs(run.codes("atbc")).sum().values.item()],
        "atoms": run.dictionary("maxpool").values[0, 0].tolist(),
        "trials": [run.trial(system, speaker, segment).score for system in systems],
        "llrs": [uncorrected_llr(folder / system, folder / "call.wav") for system in systems],
    }


def uncorrected_llr(model, call):
    """The score under the run's own calibration. A decision's `llr` also rests on local voices."""
    exported = read_exported(model)
    samples = read_audio(call, sample_rate=exported.trained.system.sample_rate)
    setting = exported.trained.setting(exported.trained.describe(samples))
    fitted = exported.policy.for_tests(setting)
    return fitted.calibration(spkdask.Verifier(model).verify("ann", call).score).item()


def main(target):
    with tempfile.TemporaryDirectory() as scratch:
        voices, sample = Path(scratch, "voices"), Path(scratch, "sample")
        seconds = {"enrol_seconds": 5, "test_seconds": 3, "background_seconds": 3}
        synthesize(voices, speakers=3, background_speakers=3, tests=3, seed=1, **seconds)
        (voices / "all.txt").write_text(
            "".join(
                f"spk000{a} spk000{b}-test000 {int(a == b)}\n" for a in range(3) for b in range(3)
            )
        )
        write_network(network := Path(scratch, "network.onnx"))
        job = {
            "corpus": {"manifest": voices / "corpus.csv", "trials": voices / "all.txt"},
            "noise": {"snr": [5], "sources": {"white": "white"}},
            "systems": SYSTEMS | {"embedding": SYSTEMS["embedding"] | {"network": network}},
        }
        spkdask.run(job, sample / "run", workers=1)
        shutil.rmtree(sample / "run/store/lease")  # it names the machine
        shutil.copy(next(voices.rglob("spk0000-test000.wav")), sample / "call.wav")
        for system in SYSTEMS:
            model = spkdask.export(sample / "run", system, sample / system)
            spkdask.Verifier(model).enrol("ann", next(voices.rglob("spk0000-enrol000.wav")))
        (sample / "observed.json").write_text(json.dumps(observe(sample)))
        shutil.make_archive(target.removesuffix(".zip"), "zip", sample)


if __name__ == "__main__":
    main(sys.argv[1])
