import numpy as np
import pytest

import spkdask
from spkdask.corpus import read_audio
from spkdask.sparse import omp


@pytest.fixture(scope="module")
def run(finished_run):
    return spkdask.open_run(finished_run)


def test_features_are_lazy_labelled_and_those_of_the_noisy_audio(run):
    features = run.features("gmm-mfcc", noise="crowd", snr=0)
    assert features.chunks is not None
    segment = run.results.segment.values[-1]
    expected = run.system("gmm-mfcc").features(run.audio(segment, noise="crowd", snr=0).values)
    np.testing.assert_allclose(features[features.id == segment], expected["frames"], atol=1e-6)


def test_atbc_codes_and_dictionary_rebuild_the_speech(run, manifest):
    row = manifest[manifest.role == "enrol"].iloc[3]
    codes = run.codes("atbc", role="enrol")
    rebuilt = codes[codes.id == row.id].values @ run.dictionary("atbc").values
    features = run.system("atbc").features(read_audio(row.path, sample_rate=8000))
    frames = np.array([features["samples"][80 * t : 80 * t + 160] for t in features["speech"]])
    cosines = (
        (rebuilt * frames).sum(1) / np.linalg.norm(rebuilt, axis=1) / np.linalg.norm(frames, axis=1)
    )
    assert np.median(cosines) > 0.75


def test_each_speakers_enrolment_codes_are_on_their_own_dictionary(run):
    frames, codes = run.features("maxpool", role="enrol"), run.codes("maxpool", role="enrol")
    atoms = run.dictionary("maxpool").sel(model="spk0005").values
    expected = omp(frames[frames.speaker == "spk0005"].values, atoms, n_nonzero=1).toarray()
    np.testing.assert_allclose(
        codes[codes.speaker == "spk0005"].sum("frame"), expected.sum(0), atol=0.01
    )


@pytest.mark.parametrize("system", ["maxpool", "atbc", "gmm-mfcc", "gmm-plp", "robust"])
def test_an_opened_trial_has_the_score_in_the_results(run, system):
    cell = run.results.score.sel(system=system, noise="white", snr=10)[77]
    trial = run.trial(system, cell.speaker.item(), cell.segment.item(), noise="white", snr=10)
    assert trial.score == pytest.approx(cell.item(), abs=1e-4)
    assert trial.cohort.index[0] == cell.speaker.item()
    assert all(name.startswith("bg") for name in trial.cohort.index[1:])
    assert (trial.pooled is not None) == (system == "maxpool")
    assert "<audio" in trial._repr_html_()
    assert all(array.sizes["row"] for array in run.arrays(system).values())


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda run: run.features("nope"), "choose from maxpool"),
        (lambda run: run.features("atbc"), "use codes"),
        (lambda run: run.features("maxpool", noise="white", snr=3), "white at 10"),
        (lambda run: run.dictionary("gmm-mfcc"), "no dictionary"),
        (lambda run: run.dictionary("robust", name="nope", gender="m"), "plain_atoms"),
        (lambda run: run.trial("atbc", "spk0000", "nope"), "no segment 'nope'"),
    ],
)
def test_asking_for_what_is_not_there_says_what_is(run, ask, words):
    with pytest.raises(spkdask.InputError, match=words):
        ask(run)
