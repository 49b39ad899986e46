import numpy as np
import pytest
from sklearn.decomposition import sparse_encode

from spkdask.corpus import read_audio
from spkdask.systems import Model
from spkdask.systems.atbc import Atbc, sines_and_cosines, tune
from spkdask.systems.gmm import GmmMfcc, GmmPlp
from spkdask.systems.maxpool import MaxPool, divergence_scores


@pytest.fixture(scope="module")
def speech(manifest):
    return read_audio(manifest.path[0], sample_rate=8000)[:24000]


def speakers(count):
    atoms = np.random.default_rng(0).standard_normal((count, 12, 9), np.float32)
    atoms /= np.linalg.norm(atoms, axis=2, keepdims=True)
    return [Model(str(at), {"atoms": each}) for at, each in enumerate(atoms)]


FRAMES = np.random.default_rng(1).standard_normal((60, 9), np.float32)


@pytest.mark.parametrize(("system", "size"), [(MaxPool(), 34), (GmmMfcc(), 34), (GmmPlp(), 39)])
def test_features_have_the_papers_sizes_and_ignore_gain_and_offset(system, size, speech):
    frames = system.features(speech)["frames"]
    assert frames.shape[1] == size
    assert np.abs(system.features(0.1 * speech + 0.3)["frames"] - frames).mean() < 1e-3


def test_divergence_is_the_worked_example_and_its_sign_is_the_decision():
    pooled = np.array([[[3, 1], [1, 1], [0, 0]], [[0, 0], [1, 1], [3, 1]]], np.float32)
    np.testing.assert_allclose(divergence_scores(pooled), [4 * 1 / 6, (-2 - 1) / 6])


@pytest.mark.parametrize("coding", ["joint", "separate"])
@pytest.mark.parametrize("sparsity", [{"n_nonzero": 1}, {"n_nonzero": 3}, {"penalty": 0.8}])
def test_pooled_codes_match_scikit_learn(coding, sparsity):
    claim, *rivals = speakers(5)
    system = MaxPool(coding=coding, cohort_size=3, **sparsity)

    def pool(models):
        atoms = np.concatenate([model.arrays["atoms"] for model in models]).astype(float)
        options = {"algorithm": "omp", "n_nonzero_coefs": sparsity.get("n_nonzero")}
        if "penalty" in sparsity:
            options = {"algorithm": "lasso_lars", "alpha": sparsity["penalty"]}
        return np.abs(sparse_encode(FRAMES.astype(float), atoms, **options)).max(axis=0)

    cohort = [claim, *rivals[:3]]
    expected = pool(cohort) if coding == "joint" else [pool([model]) for model in cohort]
    found = system.pooled(FRAMES, [claim], rivals)
    np.testing.assert_allclose(found.ravel(), np.ravel(expected), atol=2e-3)


def test_a_claim_is_never_its_own_rival_and_is_scored_as_if_alone():
    everyone, system = speakers(6), MaxPool(cohort="enrolled", cohort_size=3)
    rivals = everyone[:4]
    assert [rival.speaker for rival in system.opponents(everyone[1], rivals)] == ["0", "2", "3"]
    alone = [system.score({"frames": FRAMES}, [claim], {}, rivals)[0] for claim in everyone]
    np.testing.assert_allclose(system.score({"frames": FRAMES}, everyone, {}, rivals), alone, 1e-6)


def test_the_residual_score_is_the_energy_that_the_best_atom_leaves():
    (claim,), system = speakers(1), MaxPool(scoring="residual")
    left = (FRAMES**2).sum(axis=1) - ((FRAMES @ claim.arrays["atoms"].T) ** 2).max(axis=1)
    assert system.score({"frames": FRAMES}, [claim], {}, [])[0] == pytest.approx(-left.mean(), 1e-4)
    assert system.norm == "t"


@pytest.mark.parametrize(("rho", "expected"), [(3, [4, 0.01]), (2, [8, 0.001]), (np.inf, [1, 1])])
def test_the_tuning_function_follows_equations_6_to_8(rho, expected):
    np.testing.assert_allclose(tune(np.array([-8, 0.001], np.float32), rho=rho), expected, 1e-5)


def test_the_start_is_86_cosines_and_85_sines():
    atoms, phase = sines_and_cosines(171, 160), np.pi * np.arange(160) / 86
    for row, wave in [(0, np.ones(160)), (85, np.cos(85 * phase)), (86, np.sin(phase))]:
        np.testing.assert_allclose(atoms[row], wave / np.linalg.norm(wave), atol=1e-6)


def test_the_sparse_expectation_matches_scikit_learn(speech):
    system, dictionary = Atbc(rho=3), {"atoms": sines_and_cosines(171, 160)}
    features = system.features(speech)
    frames = np.array(
        [features["samples"][80 * t : 80 * t + 160] for t in features["speech"]], float
    )
    frames /= np.linalg.norm(frames, axis=1, keepdims=True)
    codes = sparse_encode(frames, dictionary["atoms"].astype(float), alpha=0.1)
    found = system.expectation([system.encode(features, dictionary)], dictionary)
    np.testing.assert_allclose(found, (np.abs(codes) ** (2 / 3)).mean(axis=0), atol=2e-4)
