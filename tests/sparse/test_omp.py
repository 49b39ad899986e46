import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import orthogonal_mp

from spkdask.sparse import omp
from tests.sparse.cases import DICTIONARIES, gaussian, random_atoms, unit


@pytest.mark.parametrize("name", ["overcomplete", "nearly square", "wide", "wide and long"])
@pytest.mark.parametrize("n_nonzero", [1, 2, 8])
def test_codes_equal_scikit_learns(name, n_nonzero):
    atoms = DICTIONARIES[name]
    frames = gaussian(70, atoms.shape[1])
    expected = orthogonal_mp(atoms.T.astype(float), frames.T, n_nonzero_coefs=n_nonzero).T
    codes = omp(frames, atoms, n_nonzero=n_nonzero).toarray()
    np.testing.assert_array_equal(codes != 0, expected != 0)
    np.testing.assert_allclose(codes, expected, atol=1e-4)


@pytest.mark.parametrize("name", DICTIONARIES)
def test_more_atoms_than_the_rank_give_the_projection(name):
    atoms = DICTIONARIES[name]
    frames = unit(gaussian(20, atoms.shape[1]))
    codes = omp(frames, atoms, n_nonzero=10**9)
    assert np.diff(codes.indptr).max() <= np.linalg.matrix_rank(atoms)
    projection = frames @ np.linalg.pinv(atoms, rtol=1e-5) @ atoms
    np.testing.assert_allclose(codes @ atoms, projection, atol=1e-3)


@pytest.mark.parametrize("name", ["overcomplete", "wide and long"])
def test_an_exact_combination_is_recovered_with_no_extra_atoms(name):
    atoms = DICTIONARIES[name]
    codes = omp([3 * atoms[200] - atoms[7]], atoms, n_nonzero=6)
    assert codes.indices.tolist() == [7, 200]
    np.testing.assert_allclose(codes.data, [-1, 3], rtol=1e-5)


@given(st.integers(1, 300), st.integers(1, 70), st.integers(1, 80), st.integers(0, 70))
def test_the_residual_is_orthogonal_to_the_atoms_in_use(n_atoms, dimension, n_nonzero, n_frames):
    atoms, frames = random_atoms(n_atoms, dimension), gaussian(n_frames, dimension)
    codes = omp(frames, atoms, n_nonzero=n_nonzero).toarray().astype(float)
    assert np.count_nonzero(codes, axis=1).max(initial=0) <= min(n_nonzero, dimension)
    assert codes.any(axis=1).all()
    correlations = (frames - codes @ atoms) @ atoms.T
    np.testing.assert_allclose(correlations[codes != 0], 0, atol=1e-3)
