import itertools

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import lars_path

from spkdask.sparse import lasso
from tests.sparse.cases import DICTIONARIES, gaussian, kkt_error, random_atoms, unit


def homotopy(frames, atoms, penalty):
    options = {"method": "lasso", "alpha_min": penalty / atoms.shape[1], "return_path": False}
    design = atoms.T.astype(float)
    return np.array([lars_path(design, frame, **options)[2] for frame in frames.astype(float)])


@pytest.mark.parametrize("name", ["overcomplete", "nearly square", "coherent", "wide"])
@pytest.mark.parametrize("penalty", [0.5, 0.1])
def test_codes_equal_scikit_learns(name, penalty):
    atoms = DICTIONARIES[name]
    frames = gaussian(6, atoms.shape[1])
    expected, codes = homotopy(frames, atoms, penalty), lasso(frames, atoms, penalty=penalty)
    np.testing.assert_array_equal(codes.toarray() != 0, np.abs(expected) > 1e-12)
    np.testing.assert_allclose(codes.toarray(), expected, atol=2e-3)


@pytest.mark.parametrize("name", DICTIONARIES)
@pytest.mark.parametrize(
    ("penalty", "tolerance"), [(0.2, 1e-5), (1e-2, 1e-5), (1e-4, 1e-4), (1e-300, 1e-3)]
)
def test_codes_meet_the_kkt_conditions(name, penalty, tolerance):
    atoms = DICTIONARIES[name]
    frames = unit(gaussian(20, atoms.shape[1]))
    assert kkt_error(frames, atoms, lasso(frames, atoms, penalty=penalty), penalty) < tolerance


@given(st.integers(1, 300), st.integers(1, 90), st.floats(0, 2), st.floats(1e-3, 1))
def test_any_size_and_coherence_meets_the_kkt_conditions(n_atoms, dimension, offset, penalty):
    atoms, frames = unit(gaussian(n_atoms, dimension, seed=1) + offset), gaussian(9, dimension)
    assert kkt_error(frames, atoms, lasso(frames, atoms, penalty=penalty), penalty) < 2e-4


@pytest.mark.parametrize("copies", [1, 5])
@pytest.mark.parametrize("penalty", [0.05, 0.5, 1])
def test_exact_ties_are_solved(copies, penalty):
    corners = [corner for corner in itertools.product([-1, 0, 1], repeat=4) if any(corner)]
    atoms = np.tile(unit(np.array(corners)), (copies, 1))
    frames = np.array(list(itertools.product(range(-2, 4), repeat=4)))
    assert kkt_error(frames, atoms, lasso(frames, atoms, penalty=penalty), penalty) < 1e-5


def test_an_orthonormal_dictionary_gives_soft_thresholding():
    codes = lasso([[3, -0.5, 1, -2]], np.eye(4), penalty=1)
    assert codes.indices.tolist() == [0, 3]
    np.testing.assert_allclose(codes.data, [2, -1], rtol=1e-6)


def test_a_huge_penalty_gives_no_atoms():
    assert lasso(gaussian(5, 9), random_atoms(20, 9), penalty=1e300).nnz == 0


@pytest.mark.parametrize("penalty", [0.1, 0.03])
def test_speech_on_a_dictionary_of_speech_has_the_right_support(shared_corpus, penalty):
    samples, _ = soundfile.read(min((shared_corpus / "audio").rglob("*.ogg")))
    frames = unit(samples[: 200 * 160].reshape(-1, 160))
    frames, atoms = frames[::7], np.delete(frames, slice(None, None, 7), axis=0)
    codes = lasso(frames, atoms, penalty=penalty).toarray()
    assert np.mean((codes != 0) == (np.abs(homotopy(frames, atoms, penalty)) > 1e-12)) > 0.9995
