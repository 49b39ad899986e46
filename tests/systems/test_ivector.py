"""I-vectors, against the textbook's equations and on data drawn from their own model."""

import re
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError
from scipy.linalg import subspace_angles
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture

from spkdask import InputError
from spkdask.corpus.voices import draw_session, draw_voice, speak
from spkdask.systems import Model, mixture, registry, variability
from spkdask.systems.fitting import fit
from spkdask.systems.gmm import GmmMfcc
from spkdask.systems.ivector import Ivector
from spkdask.systems.steps import add_up

COMPONENTS, WIDTH = 6, 4


def drawn(rank, recordings, seed=0):
    """True loadings and i-vectors, and the counts and whitened sums that they give rise to."""
    rng = np.random.default_rng(seed)
    loadings = 0.3 * rng.normal(size=(rank, COMPONENTS * WIDTH))
    hidden = rng.normal(size=(recordings, rank))
    counts = rng.gamma(1, 10, (recordings, COMPONENTS))
    wide = counts.repeat(WIDTH, axis=1)
    sums = wide * (hidden @ loadings) + np.sqrt(wide) * rng.normal(size=wide.shape)
    return loadings, hidden, counts.astype(np.float32), sums.astype(np.float32)


def textbook_posteriors(counts, sums, loadings):
    for count, first in zip(counts, sums, strict=True):
        precision = np.eye(len(loadings)) + loadings @ np.diag(count.repeat(WIDTH)) @ loadings.T
        covariance = np.linalg.inv(precision)
        yield covariance @ loadings @ first, covariance


def test_statistics_follow_scikit_learns_posteriors():
    frames = np.random.default_rng(0).normal(size=(400, WIDTH)).astype(np.float32)
    theirs = GaussianMixture(COMPONENTS, covariance_type="diag", random_state=0).fit(frames)
    ubm = mixture.make_mixture(theirs.weights_, theirs.means_, theirs.covariances_)
    counts, sums = variability.baum_welch([frames[:50], frames[50:90]], ubm)
    shares = theirs.predict_proba(frames[50:90])
    whitened = (frames[50:90, None] - theirs.means_) / np.sqrt(theirs.covariances_)
    np.testing.assert_allclose(counts[1], shares.sum(axis=0), atol=5e-3)
    np.testing.assert_allclose(sums[1], np.einsum("tc,tcd->cd", shares, whitened).flat, atol=5e-3)


@pytest.mark.parametrize("rank", [1, 4, 5])  # odd and even sizes are packed differently
def test_ivectors_and_a_round_of_em_are_the_textbooks(rank):
    loadings, _, counts, sums = drawn(rank, 40)
    extractor = variability.make_extractor(loadings, COMPONENTS)
    means, covariances = map(
        np.array, zip(*textbook_posteriors(counts, sums, loadings), strict=True)
    )
    np.testing.assert_allclose(variability.ivectors(counts, sums, extractor), means, atol=1e-4)

    moments = covariances + means[:, :, None] * means[:, None]
    blocks = [
        np.linalg.solve(np.tensordot(count, moments, 1), means.T @ first)
        for count, first in zip(counts.T, np.hsplit(sums, COMPONENTS), strict=True)
    ]
    expected = np.linalg.cholesky(moments.mean(axis=0)).T @ np.hstack(blocks)
    chunks = slice(15), slice(15, None)
    totals = add_up(variability.expectations(counts[c], sums[c], extractor) for c in chunks)
    np.testing.assert_allclose(variability.maximise(totals)["loadings"], expected, atol=1e-4)


def test_em_raises_the_likelihood_and_recovers_the_model():
    true, _, counts, sums = drawn(3, 1000)
    extractor = variability.start(counts, sums, rank=3, rng=np.random.default_rng(0))
    likelihoods = []
    for _ in range(4):
        posteriors = textbook_posteriors(counts, sums, extractor["loadings"].astype(float))
        likelihoods.append(
            sum(m @ np.linalg.solve(c, m) + np.linalg.slogdet(c)[1] for m, c in posteriors)
        )
        extractor = variability.maximise(variability.expectations(counts, sums, extractor))
    assert (np.diff(likelihoods) > 0).all()
    found = extractor["loadings"]
    assert subspace_angles(found.T, true.T).max() < 0.08
    assert np.linalg.norm(found.T @ found - true.T @ true) < 0.12 * np.linalg.norm(true.T @ true)


def test_a_component_that_no_frame_reaches_does_no_harm():
    loadings, _, counts, sums = drawn(3, 20)
    counts[:, 0], sums[:, :WIDTH] = 0, 0
    totals = variability.expectations(
        counts, sums, variability.make_extractor(loadings, COMPONENTS)
    )
    found = variability.maximise(totals)["loadings"]
    assert not found[:, :WIDTH].any()
    assert np.isfinite(found).all()


@pytest.fixture(scope="module")
def speech():
    """Four recordings each of fourteen generated voices."""
    rng = np.random.default_rng(0)
    sessions = [draw_session(rng, draw_voice(rng, "fm"[at % 2])) for at in range(14)]
    return [[speak(rng, session, 4, 8000) for _ in range(4)] for session in sessions]


def separation(system, speech):
    background = [recording for own in speech[:8] for recording in own]
    trained = fit(system, background, np.repeat(list("abcdefgh"), 4))
    scorer = trained.scorer()
    models = [Model("", scorer.enrol([*map(trained.enrolment_copies, s[:3])])) for s in speech[8:]]
    scores = [scorer.score(trained.describe(own[3]), models) for own in speech[8:]]
    return roc_auc_score(np.eye(6).ravel(), np.ravel(scores))


@pytest.mark.parametrize("options", [{}, {"backend": "plda", "piece_frames": 0, "rank": 20}])
def test_voices_are_told_apart_though_the_background_is_small_for_the_rank(speech, options):
    assert separation(Ivector(components=16, passes=2, **options), speech) > 0.9


def test_the_manuals_new_feature_works_in_both_systems(speech, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    page = (Path(__file__).parents[2] / "docs" / "vectors.md").read_text(encoding="utf-8")
    exec(re.search(r"## Your own features.*?```python\n(.*?)```", page, re.DOTALL)[1], {})
    kinds = [registry.system_class(kind) for kind in ("lfcc-gmm", "lfcc-ivector")]
    gmm, ivector = (kind(components=16, coefficients=12) for kind in kinds)
    assert gmm.features(speech[0][0])["frames"].shape[1] == 12
    assert gmm.steps()[0].recipe == ivector.steps()[0].recipe != Ivector().steps()[0].recipe
    assert min(separation(gmm, speech), separation(ivector, speech)) > 0.8


@pytest.mark.parametrize("kind", [GmmMfcc, Ivector])
def test_features_may_be_double_precision_but_not_nan(speech, kind):
    class Double(kind):
        def features(self, samples):
            return {"frames": np.asfortranarray(super().features(samples)["frames"], float)}

    class Faulty(kind):
        def features(self, samples):
            return {"frames": np.full((50, 3), np.nan)}

    recordings, speakers = [own[0] for own in speech[:4]], list("aabc")
    usual, double = (fit(k(components=4), recordings, speakers).scorer() for k in (kind, Double))
    for name, array in usual.state.items():
        np.testing.assert_array_equal(double.state[name], array)
    with pytest.raises(InputError, match="give finite values"):
        fit(Faulty(), recordings, speakers)


def test_steps_are_shared_with_the_gmm_and_across_sweeps():
    def recipes(system):
        return [(step.name, step.recipe) for step in system.steps()]

    usual = recipes(Ivector())
    assert usual[:2] == recipes(GmmMfcc(components=128)) == recipes(Ivector(rank=50))[:2]
    assert usual[1] != recipes(GmmMfcc())[1]
    assert usual[2] != recipes(Ivector(rank=50))[2]
    assert usual[:3] == recipes(Ivector(backend="cosine"))


def test_an_extractor_too_large_for_a_worker_is_refused():
    with pytest.raises(ValidationError, match="over the limit"):
        Ivector(components=2048, rank=400)
