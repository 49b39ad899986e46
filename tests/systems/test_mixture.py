import numpy as np
import pytest
import scipy.stats
from scipy.special import logsumexp
from sklearn.mixture import GaussianMixture

from spkdask.corpus import read_audio
from spkdask.systems import mixture
from spkdask.systems.gmm import GmmMfcc
from spkdask.systems.top_scoring import log_density_shifts, log_likelihood_ratios


def made_up(components, dimensions=7, count=900):
    rng = np.random.default_rng(components)
    means = rng.normal(0, 0.7, (components, dimensions))
    variances = rng.uniform(0.5, 2, means.shape)
    frames = rng.standard_normal((count, dimensions), np.float32)
    return frames, mixture.make_mixture(rng.dirichlet(np.full(components, 5)), means, variances)


def log_densities(frames, ubm, means):
    each = scipy.stats.norm.logpdf(frames[:, None], means, np.sqrt(ubm["variances"]))
    return each.sum(axis=2) + np.log(ubm["weights"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_round_of_em_over_chunks_matches_scikit_learn():
    frames, start = made_up(6)
    weights = start["weights"].astype(float)
    expected = GaussianMixture(
        6,
        covariance_type="diag",
        max_iter=1,
        reg_covar=0,
        weights_init=weights / weights.sum(),
        means_init=start["means"],
        precisions_init=1 / start["variances"],
    ).fit(frames.astype(float))
    found = mixture.maximise(sum(mixture.statistics(part, start) for part in np.split(frames, 3)))
    np.testing.assert_allclose(found["weights"], expected.weights_, atol=1e-4)
    np.testing.assert_allclose(found["means"], expected.means_, atol=1e-3)
    np.testing.assert_allclose(found["variances"], expected.covariances_, atol=1e-3)


def test_a_grown_mixture_fits_unseen_speech_as_well_as_scikit_learns(manifest):
    paths = manifest.path[manifest.role == "background"]
    each = [GmmMfcc().features(read_audio(path, sample_rate=8000))["frames"] for path in paths]
    rng = np.random.default_rng(0)
    held_out, frames = np.split(rng.permutation(np.concatenate(each)), [2000])
    grown = mixture.grow(frames, components=24, rng=rng)
    for _ in range(5):
        grown = mixture.maximise(mixture.statistics(frames, grown))
    ours = logsumexp(log_densities(held_out, grown, grown["means"]), axis=1).mean()
    one, theirs = (
        GaussianMixture(size, covariance_type="diag", random_state=0).fit(frames).score(held_out)
        for size in (1, 24)
    )
    assert len(grown["weights"]) == 24
    assert ours - one > 0.9 * (theirs - one)


def test_map_adaptation_weighs_the_frames_against_the_relevance():
    ubm = mixture.make_mixture(np.array([0.5, 0.5]), np.array([[0.0], [100.0]]), np.ones((2, 1)))
    means = mixture.adapt_means(np.full((48, 1), 2, np.float32), ubm, relevance=16)
    np.testing.assert_allclose(means, [[1.5], [100]], atol=1e-4)


@pytest.mark.parametrize(("components", "top"), [(1, 5), (4, 5), (70, 1), (300, 5), (130, 64)])
def test_top_scoring_matches_a_plain_computation(components, top):
    frames, ubm = made_up(components, count=4200)
    voices = [mixture.adapt_means(frames[:99] + shift, ubm, relevance=4) for shift in (0, 0.5, 3)]
    background = log_densities(frames, ubm, ubm["means"])
    best = np.argsort(-background, axis=1)[:, :top]

    def likelihood(densities):
        return logsumexp(np.take_along_axis(densities, best, axis=1), axis=1).mean()

    expected = [likelihood(log_densities(frames, ubm, v)) - likelihood(background) for v in voices]
    shifts = [log_density_shifts(means, ubm) for means in voices]
    (found,) = log_likelihood_ratios([frames], [shifts], ubm, top=top)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_score_is_exactly_the_same_beside_any_other_tests_and_speakers():
    frames, ubm = made_up(20, count=900)
    rng, tests = np.random.default_rng(0), np.split(frames, [30, 500])
    noises = rng.standard_normal((150, *ubm["means"].shape), np.float32)
    shifts = [log_density_shifts(ubm["means"] + noise / 4, ubm) for noise in noises]
    claims = [[shifts[at] for at in rng.choice(150, count)] for count in (140, 1, 70)]
    together = log_likelihood_ratios(tests, claims, ubm, top=5)
    for test, own, found in zip(tests, claims, together, strict=True):
        alone = [log_likelihood_ratios([test], [[each]], ubm, top=5)[0][0] for each in own]
        assert found.tolist() == alone
