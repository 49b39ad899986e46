import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import MiniBatchDictionaryLearning

from spkdask.errors import InputError
from spkdask.sparse import Coder, learn_dictionary
from tests.sparse.cases import gaussian, random_atoms, unit

OPTIONS = [{}, {"n_nonzero": 3}, {"penalty": 0.2}]
TRUTH = random_atoms(30, 20)


def mixtures(n_frames, n_nonzero):
    used = gaussian(n_frames, 30, seed=3).argsort(axis=1) < n_nonzero
    return (gaussian(n_frames, 30) * used) @ TRUTH + 0.01 * gaussian(n_frames, 20)


def objective(frames, atoms, options):
    codes = Coder(atoms, **options)(frames)
    error = np.square(frames - codes @ atoms).sum() / 2
    return error + options.get("penalty", 0) * np.abs(codes.data).sum()


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_the_atoms_that_made_the_frames_are_found(options):
    atoms = learn_dictionary(mixtures(6000, 3 if options else 1), n_atoms=60, rounds=20, **options)
    assert np.mean(np.abs(TRUTH @ atoms.T).max(axis=1) > 0.98) >= 0.9


def test_held_out_frames_are_coded_as_well_as_by_scikit_learn():
    train, held_out = np.split(mixtures(2000, 3), 2)
    peer = MiniBatchDictionaryLearning(45, alpha=0.2, max_iter=3, random_state=0).fit(train)
    options = {"penalty": 0.2}
    ours = objective(held_out, learn_dictionary(train, n_atoms=45, **options), options)
    assert ours <= objective(held_out, unit(peer.components_), options)


def test_learning_is_steady_when_every_frame_shares_an_offset():
    frames, options = gaussian(800, 34) + 5, {"penalty": 0.5}
    objectives = [
        objective(frames, learn_dictionary(frames, n_atoms=64, rounds=rounds, **options), options)
        for rounds in range(8)
    ]
    assert (np.diff(objectives) < 0).all()


@given(st.integers(0, 80), st.integers(1, 70), st.integers(1, 20), st.sampled_from(OPTIONS))
def test_any_amount_of_speech_gives_unit_atoms(n_frames, n_atoms, dimension, options):
    frames = gaussian(n_frames, dimension)
    frames[::4] = 0
    atoms = learn_dictionary(frames, n_atoms=n_atoms, rounds=3, **options)
    assert (atoms.shape, atoms.dtype) == ((n_atoms, dimension), np.float32)
    np.testing.assert_allclose(np.linalg.norm(atoms, axis=1), 1, rtol=1e-5)


def test_fewer_frames_than_atoms_are_each_an_atom_once():
    frames = gaussian(10, 20)
    matches = np.abs(unit(frames) @ learn_dictionary(frames, n_atoms=25).T) > 0.9999
    assert matches.sum(axis=1).tolist() == [1] * 10


def test_the_seed_decides_the_result():
    first, again, other = (learn_dictionary(mixtures(900, 1), n_atoms=9, seed=s) for s in (4, 4, 5))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("scale", [2.0**-80, 2.0**80])
def test_the_scale_of_the_frames_does_not_matter(scale):
    frames = mixtures(500, 3)
    atoms = learn_dictionary(frames * scale, n_atoms=9, n_nonzero=2)
    np.testing.assert_allclose(atoms, learn_dictionary(frames, n_atoms=9, n_nonzero=2), atol=1e-4)


def test_a_good_start_is_refined_in_order_and_not_overwritten():
    start = unit(TRUTH + 0.05 * gaussian(30, 20))
    kept = start.copy()
    atoms = learn_dictionary(mixtures(3000, 3), n_atoms=30, n_nonzero=3, start=start)
    assert (atoms * TRUTH).sum(axis=1).min() > 0.999
    np.testing.assert_array_equal(start, kept)


def test_unused_atoms_are_replaced():
    frames, start = mixtures(3000, 1), np.tile(TRUTH[0], (30, 1))
    atoms = learn_dictionary(frames, n_atoms=30, start=start)
    assert len(set(Coder(atoms)(frames).indices)) == 30


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_atoms": 0}, "n_atoms"),
        ({"n_atoms": 10**9}, "at most"),
        ({"n_atoms": 5, "rounds": -1}, "rounds"),
        ({"n_atoms": 5, "start": TRUTH}, "start has 30 atoms"),
        ({"n_atoms": 30, "start": 2 * TRUTH}, "start atoms: row 0"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        learn_dictionary(mixtures(50, 1), **options)
