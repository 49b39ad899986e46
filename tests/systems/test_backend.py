"""The back ends, against scikit-learn, SciPy's densities and vectors drawn from PLDA's model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.preprocessing import normalize

from spkdask import InputError
from spkdask.systems import Model, Stage, Step, Utterance, plda
from spkdask.systems.backend import BackendSystem
from spkdask.systems.fitting import fit
from spkdask.systems.steps import add_up

SIZE = 8
_rng = np.random.default_rng(0)
MEAN = _rng.normal(size=SIZE)
VOICES = _rng.normal(size=(SIZE, SIZE)) * 0.5
SESSIONS = _rng.normal(size=(SIZE, SIZE)) * np.geomspace(2, 0.05, SIZE)[:, None]


class Given(BackendSystem):
    """Its recordings are their own vectors."""

    def vector_steps(self):
        def transform(heard, state):
            return {"vector": heard["samples"][None]}

        return [Step("vectors", self.recipe(Stage.BACKGROUND), transform=transform)]


def speakers(counts, seed=0):
    rng = np.random.default_rng(seed)
    return [
        MEAN + rng.normal(size=SIZE) @ VOICES + rng.normal(size=(count, SIZE)) @ SESSIONS
        for count in counts
    ]


def utterances(vectors, speaker=""):
    return [Utterance(speaker, {"vector": vector[None].astype(np.float32)}) for vector in vectors]


def learned(system, background):
    chunk = [u for at, vectors in enumerate(background) for u in utterances(vectors, str(at))]
    state = {}
    for step in system.steps()[1:]:
        state |= step.update(state, step.accumulate(chunk, state))
    return state


def scores(system, state, enrolments, tests):
    models = [Model("", system.enrol(utterances(vectors), state)) for vectors in enrolments]
    return np.array([system.score(test.arrays, models, state, []) for test in utterances(tests)])


def test_covariances_recover_the_model_though_half_the_speakers_have_one_vector():
    mean, within, between = plda.covariances(plda.scatter(speakers([1, 1, 2, 7] * 2500)))
    for found, true in [(within, SESSIONS.T @ SESSIONS), (between, VOICES.T @ VOICES)]:
        assert np.linalg.norm(found - true) < 0.1 * np.linalg.norm(true)
    np.testing.assert_allclose(mean, MEAN, atol=0.1)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 5), min_size=2, max_size=12), st.data())
def test_statistics_do_not_depend_on_the_chunks(counts, data):
    everyone, cut = speakers(counts), data.draw(st.integers(1, len(counts) - 1))
    parts = add_up([plda.scatter(everyone[:cut]), plda.scatter(everyone[cut:])])
    for name, whole in plda.scatter(everyone).items():
        np.testing.assert_allclose(parts[name], whole, atol=1e-9)


@pytest.mark.parametrize("count", [1, 3])
def test_plda_is_the_ratio_of_joint_gaussian_densities(count):
    totals = plda.scatter(speakers([6] * 4000))
    mean, within, between = plda.covariances(totals)
    between += 0.3 * within  # clear of zero, where the estimate is clipped
    totals["between"] += 0.3 * within * 3999
    basis = plda.diagonalise(totals, ridge=0)

    def log_density(vectors):
        n = len(vectors)
        joint = np.kron(np.ones((n, n)), between) + np.kron(np.eye(n), within)
        return multivariate_normal(np.tile(mean, n), joint).logpdf(vectors.ravel())

    (vectors,) = speakers([count + 1], seed=1)
    expected = log_density(vectors) - log_density(vectors[1:]) - log_density(vectors[:1])
    test, *enrolment = (vectors - basis.mean) @ basis.axes
    model = plda.model_terms(np.mean(enrolment, axis=0), count, basis.between)
    assert model @ plda.trial_terms(test) == pytest.approx(expected, rel=1e-4)


def test_lda_finds_scikit_learns_directions():
    background = speakers([5] * 60)
    state = learned(Given(backend="lda", ridge=0), background)
    theirs = LinearDiscriminantAnalysis(solver="eigen")
    theirs.fit(normalize(np.concatenate(background)), np.repeat(np.arange(60), 5))
    for kept in (1, 3, 6):
        assert subspace_angles(state["lda.axes"][:, :kept], theirs.scalings_[:, :kept]).max() < 1e-3


@pytest.mark.parametrize("backend", ["cosine", "centring", "wccn"])
def test_cosines_are_the_textbooks(backend):
    background, (enrolment, tests) = speakers([4] * 30), speakers([3, 5], seed=1)
    units = [normalize(vectors) for vectors in background]
    mean = np.concatenate(units).mean(axis=0) * (backend != "cosine")
    within = np.mean([np.cov(vectors.T) for vectors in units], axis=0)
    ridged = within + 0.5 * np.eye(SIZE) * within.diagonal().mean()
    whitener = np.linalg.cholesky(np.linalg.inv(ridged)) if backend == "wccn" else np.eye(SIZE)
    model = normalize((normalize(enrolment) - mean) @ whitener).mean(axis=0, keepdims=True)
    system = Given(backend=backend, ridge=0.5)
    np.testing.assert_allclose(
        scores(system, learned(system, background), [enrolment], tests),
        cosine_similarity((normalize(tests) - mean) @ whitener, model),
        atol=1e-5,
    )


@pytest.mark.parametrize("backend", ["wccn", "lda", "plda"])
def test_trained_back_ends_beat_the_cosine_on_vectors_from_the_model(backend):
    background, trials = speakers([1, 4] * 300), speakers([2] * 100, seed=1)

    def errors(system):
        state = learned(system, background)
        table = scores(system, state, [own[:1] for own in trials], [own[1] for own in trials])
        return 1 - roc_auc_score(np.eye(100).ravel(), table.ravel())

    assert errors(Given(backend=backend)) < 0.5 * errors(Given(backend="cosine"))


@pytest.mark.parametrize("backend", ["centring", "wccn", "lda", "plda"])
def test_fewer_speakers_than_dimensions_still_train(backend):
    rng = np.random.default_rng(0)
    voices = rng.normal(size=(6, 1, 64))
    vectors = (0.1 * (voices + 0.3 * rng.normal(size=(6, 2, 64)))).astype(np.float32)
    trained = fit(Given(backend=backend), vectors[:4].reshape(8, 64), list("aabbccdd"))
    scorer = trained.scorer()
    models = [Model("", scorer.enrol([trained.enrolment_copies(own[0])])) for own in vectors[4:]]
    same, other = scorer.score(trained.describe(vectors[4, 1]), models)
    assert same > other


def test_a_background_without_repeats_is_refused():
    with pytest.raises(InputError, match="two recordings that differ"):
        learned(Given(), speakers([1] * 9))


def test_cosine_is_plain_unless_told_otherwise():
    class Augmented(Given):
        augment: int = 3

    plain = Augmented(backend="cosine")
    assert (plain.norm, plain.augment) == ("none", 0)
    assert not any(step.learns for step in plain.steps())
    assert Augmented(backend="cosine", norm="as").norm == "as"
    assert (Augmented().norm, Augmented().augment) == ("t", 3)


def test_a_sweep_shares_vectors_and_statistics():
    chains = [Given(backend=name).steps() for name in ("plda", "lda", "wccn", "cosine")]
    for chain in chains[1:]:
        assert [(s.name, s.recipe) for s in chain] == [
            (s.name, s.recipe) for s in chains[0][: len(chain)]
        ]
