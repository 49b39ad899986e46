import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import random_array
from sklearn.decomposition import sparse_encode
from sklearn.metrics import roc_auc_score

from spkdask.corpus.voices import draw_session, draw_voice, speak
from spkdask.effects import CLEAN, Band, Chain, Recording, SimulatedRoom, simulated_copies
from spkdask.frontend import noise
from spkdask.frontend.augment import SNR_RANGE, noisy_copy
from spkdask.frontend.level import rms, speech_level
from spkdask.frontend.mfcc import cosine_transform
from spkdask.systems import Model, Utterance
from spkdask.systems.robust import Robust, network, nuisance
from spkdask.systems.robust.enhancers import DENOISER, RESTORER
from spkdask.systems.robust.pooling import Coded, pool, unit
from spkdask.systems.robust.spectra import BANDS, band_centres, loudness
from spkdask.systems.robust.views import PLAIN, VIEWS, with_motion

seeds = st.integers(0, 2**32 - 1)


class Trial:
    """A system trained on a minute of six generated voices, with six others enrolled on 3 s."""

    def __init__(self, **options):
        self.system = system = Robust(**options)
        rate, rng = system.sample_rate, np.random.default_rng(0)
        sessions = [draw_session(rng, draw_voice(rng, "fm"[at % 2])) for at in range(12)]
        recordings = [speak(rng, session, 10, rate) for session in sessions[:6]]
        babble = noise.babble_track(recordings, sample_rate=rate)
        chains = [CLEAN, *simulated_copies(system.augment, system.augment_with, babble=babble)]
        features = [
            Utterance(str(speaker), system.features(chain(Recording(samples, rate))), copy)
            for speaker, samples in enumerate(recordings)
            for copy, chain in enumerate(chains)
        ]
        self.state = system.learn(features)
        self.state |= system.train(
            [Utterance(u.speaker, system.encode(u.arrays, self.state), u.copy) for u in features]
        )
        self.models = [self.enrol(speak(rng, session, 3, rate)) for session in sessions[6:]]
        self.tests = [speak(rng, session, 2, rate) for session in sessions[6:] for _ in range(3)]

    def encode(self, samples):
        return self.system.encode(self.system.features(samples), self.state)

    def enrol(self, samples):
        return Model("", self.system.enrol([Utterance("", self.encode(samples))], self.state))

    def scores(self, samples):
        return self.system.score(self.encode(samples), self.models, self.state, [])

    def separation(self, heard=lambda samples: samples):
        scores = np.array([self.scores(heard(samples)) for samples in self.tests])
        return roc_auc_score(np.repeat(np.eye(6), 3, axis=0).ravel(), scores.ravel())


@pytest.fixture(scope="module")
def trial():
    return Trial()


def in_white_noise(samples, snr=0):
    hiss = noise.white(len(samples), 8000, np.random.default_rng(1))
    return noise.mix(samples, hiss, snr=snr, level=speech_level(samples, sample_rate=8000))


def test_a_small_background_and_short_recordings_tell_voices_apart_in_quiet_and_noise(trial):
    assert trial.separation() > 0.9
    assert trial.separation(in_white_noise) > 0.8


@pytest.mark.parametrize(
    "options",
    [
        {"sample_rate": 16000, "augment": 4, "denoise": False, "atoms": 16},
        {"augment": 0},
        {"augment": 0, "views": "basic", "within_rank": 0, "between_rank": 0, "warp": 0},
        {"denoise": False, "restore": False, "atoms": 8, "without": "coarse"},
    ],
    ids=str,
)
def test_voices_are_told_apart_under_other_options(options):
    assert Trial(**options).separation() > 0.85


@pytest.mark.parametrize(("gain", "offset"), [(0.01, 0), (30_000, 0), (1, 0.3)])
def test_scores_ignore_gain_and_offset(trial, gain, offset):
    samples = trial.tests[0]
    expected = trial.scores(samples)
    np.testing.assert_allclose(trial.scores(gain * samples + offset), expected, atol=1e-3)


def test_digital_silence_around_a_noisy_test_is_not_taken_for_its_noise(trial):
    samples = in_white_noise(np.concatenate(trial.tests[:3]), snr=5)
    padded = np.pad(samples - samples.mean(), 24_000)
    assert trial.encode(padded)["clearance"] < trial.system.quiet_db
    assert np.corrcoef(trial.scores(padded), trial.scores(samples))[0, 1] > 0.9


def test_a_minute_of_digital_silence_leaves_the_best_match_unchanged(trial):
    samples = np.concatenate(trial.tests[:3])
    assert np.argmax(trial.scores(np.pad(samples - samples.mean(), (0, 480_000)))) == 0


def test_silence_and_a_fragment_have_no_features(trial):
    assert trial.system.features(np.zeros(16_000, np.float32)) is None
    assert trial.system.features(trial.tests[0][:1000]) is None


@pytest.mark.parametrize("name", ["tone", "square", "clicks", "hiss"])
def test_sounds_that_are_not_speech_get_finite_scores(trial, name):
    time = np.arange(16_000)
    sounds = {
        "tone": np.sin(np.pi * time / 4),
        "square": time // 40 % 2,
        "clicks": time % 800 == 0,
        "hiss": np.random.default_rng(0).standard_normal(len(time)),
    }
    assert np.isfinite(trial.scores(sounds[name].astype(np.float32))).all()


def test_a_claim_is_scored_as_if_alone(trial):
    codes = trial.encode(trial.tests[0])
    alone = [trial.system.score(codes, [model], trial.state, [])[0] for model in trial.models]
    np.testing.assert_array_equal(alone, trial.scores(trial.tests[0]))


def test_the_tests_own_noise_chooses_the_discriminant(trial):
    probe = trial.models[0].arrays
    model = Model("", {"quiet": probe["quiet"], "noisy": 0 * probe["noisy"]})
    quiet, noisy = (
        trial.system.score(trial.encode(samples), [model], trial.state, [])[0]
        for samples in (trial.tests[0], in_white_noise(trial.tests[0]))
    )
    assert quiet > 0
    assert noisy == 0


def test_the_denoiser_removes_most_of_the_error_for_a_voice_it_has_not_heard(trial):
    samples = np.concatenate(trial.tests[:3])
    clean, noisy = (trial.system.features(x)["powers"] for x in (samples, in_white_noise(samples)))
    denoised = DENOISER(noisy, trial.state)

    def error(powers):
        return np.mean((loudness(powers / clean.mean()) - loudness(clean / clean.mean())) ** 2)

    assert error(denoised) < 0.3 * error(noisy)


@pytest.mark.parametrize("effect", [SimulatedRoom(rt60=1, drr=-8), Band(low=350, high=3100)])
def test_the_restorer_undoes_much_of_a_room_or_a_line(trial, effect):
    samples = np.concatenate(trial.tests[:3])
    changed = Chain((effect,))(Recording(samples, 8000))
    clean, heard = (trial.system.features(x)["powers"] for x in (samples, changed))

    def error(powers):
        return np.mean((loudness(powers / powers.mean()) - loudness(clean / clean.mean())) ** 2)

    assert error(RESTORER(heard, trial.state)) < 0.8 * error(heard)
    assert trial.system.setting(trial.encode(changed)) == "noisy"


def test_speakers_enrolled_together_get_the_models_that_they_would_alone(trial):
    speakers = [[Utterance("", trial.encode(samples))] for samples in trial.tests[:7:3]]
    for model, own in zip(trial.system.enrol_all(speakers, trial.state), speakers, strict=True):
        for name, alone in trial.system.enrol(own, trial.state).items():
            np.testing.assert_allclose(model[name], alone, rtol=2e-3, atol=1e-6)


@pytest.mark.parametrize("view", VIEWS["fine"], ids=lambda view: view.name)
def test_codes_are_scikit_learns_lasso_and_are_sparse(trial, view):
    coded = view.code(trial.encode(trial.tests[0]), trial.state, penalty=trial.system.penalty)
    atoms, centre, scale = (trial.state[view.key(name)] for name in ("atoms", "centre", "scale"))
    frames = unit((coded.frames - centre) * scale).astype(float)
    expected = sparse_encode(frames, atoms.astype(float), alpha=trial.system.penalty)
    np.testing.assert_allclose(coded.codes.toarray(), expected, atol=5e-3)
    assert 1 < coded.codes.nnz / len(frames) < 10


@pytest.mark.parametrize("factor", [0.85, 1, 1.15])
def test_warping_moves_a_formant_as_a_longer_or_shorter_vocal_tract_would(factor):
    view, hertz = PLAIN, band_centres(8000)

    def formant(centre):
        spectrum = np.exp(-(((hertz / centre - 1) / 0.2) ** 2))
        return spectrum[None] @ cosine_transform(BANDS, view.cepstra)

    warped = view.warped({view.name: formant(1500)}, factor, sample_rate=8000)
    np.testing.assert_allclose(warped[view.name], formant(1500 / factor), atol=0.02)


def test_motion_is_the_first_and_second_central_difference():
    time = np.arange(9, dtype=np.float32)
    frames = with_motion(np.column_stack([time, time**2]), np.array([0, 4]))
    np.testing.assert_array_equal(frames, [[0, 0, 1, 1, 2, 4], [4, 16, 2, 16, 0, 8]])


@given(seeds, st.integers(1, 4))
def test_pooling_is_a_product_with_the_positive_and_negative_coefficients(seed, pieces):
    rng = np.random.default_rng(seed)
    frames, weights = rng.standard_normal((24, 3), "f"), rng.random(24, "f")
    codes = random_array((24, 5), density=0.3, format="csr", dtype="f", rng=rng)
    codes.data -= 0.5
    cells = np.dstack([-codes.toarray(), codes.toarray()]).clip(0).reshape(pieces, -1, 10)
    extended = (np.insert(frames, 0, 1, axis=1) * weights[:, None]).reshape(pieces, -1, 4)
    coded = Coded(frames, weights, codes)
    expected = cells.transpose(0, 2, 1) @ extended
    np.testing.assert_allclose(pool(coded, pieces=pieces), expected, atol=1e-5)


@given(seeds)
def test_at_full_rank_the_discriminants_invert_the_covariances(seed):
    rng = np.random.default_rng(seed)
    speakers = np.repeat(np.arange(16), 5)
    vectors = rng.standard_normal((80, 6), "f") + rng.standard_normal((16, 6), "f")[speakers]
    means = vectors.reshape(16, 5, 6).mean(axis=1)
    scatter = 80 * np.cov(vectors - means[speakers], rowvar=False, bias=True)
    within = scatter + 2 * np.trace(scatter) / 6 * np.eye(6)
    between = 80 * nuisance.SESSION_SHARE * np.cov(means, rowvar=False, bias=True)
    learned = nuisance.learn_nuisance(
        vectors, speakers, ridge=2, within_rank=6, between_rank=6, seed=0
    )
    vector = rng.standard_normal(6, "f")
    expected = np.linalg.inv([within, within + between]) @ (vector - means.mean(axis=0))
    found = nuisance.discriminants(vector[None], learned)[:, 0]
    np.testing.assert_allclose(unit(found), unit(expected), atol=1e-3)


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    shapes, contexts = [(3, 5), (15, 4), (4, 2)], [(-2, 0, 1), (0,)]
    layers = [network.random_layer(*shape, rng).astype(float) + 0.1 for shape in shapes]
    inputs = rng.standard_normal((7, 3))
    values = network.activations(inputs, layers, contexts)
    gradients = network.gradients(values, layers, values[-1], contexts)
    for layer, found in zip(layers, gradients, strict=True):
        for at in np.ndindex(layer.shape):
            layer[at] += 1e-6
            moved = network.activations(inputs, layers, contexts)[-1]
            rise = (moved**2 - values[-1] ** 2).sum() / 2
            layer[at] -= 1e-6
            assert found[at] == pytest.approx(rise / 1e-6, abs=1e-3)


@given(st.integers(1, 9), seeds, st.booleans())
def test_a_copy_is_the_speech_plus_noise_in_range_at_any_gain(trial, copy, seed, has_babble):
    samples = trial.tests[0]
    babble = np.concatenate(trial.tests[3:]) if has_babble else np.empty(0, np.float32)
    options = {"copy": copy, "seed": seed, "babble": babble, "sample_rate": 8000}
    heard = noisy_copy(samples, **options)
    snr = 20 * np.log10(speech_level(samples, sample_rate=8000) / rms(heard - samples))
    assert SNR_RANGE[0] - 0.01 < snr < SNR_RANGE[1] + 0.01
    np.testing.assert_allclose(noisy_copy(samples / 4, **options), heard / 4, atol=1e-5)
    assert not np.allclose(noisy_copy(samples, **options | {"copy": copy + 1}), heard)
