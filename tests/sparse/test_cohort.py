import numpy as np
import pytest

from spkdask.errors import InputError
from spkdask.sparse import Coder, pooled_codes, residual_energy
from spkdask.sparse.coder import BLOCK_FRAMES
from tests.sparse.cases import gaussian, random_atoms

DICTIONARIES = [random_atoms(101, 7, seed=seed) for seed in range(7)]
FRAMES = gaussian(BLOCK_FRAMES + 50, 7)


@pytest.fixture(params=[{}, {"n_nonzero": 3}, {"penalty": 0.8}], ids=str)
def options(request):
    return request.param


@pytest.mark.parametrize(
    "groups",
    [[[3], [0]], [[0, 1], [2, 1], [1, 1]], [[0, 2, 3, 4, 5], [1, 2, 3, 4, 5], [6, 0, 6, 4, 2]]],
    ids=["separate", "pairs", "joint"],
)
def test_pooling_is_the_largest_code_on_each_groups_atoms_alone(groups, options):
    pooled = pooled_codes(FRAMES, DICTIONARIES, groups, **options)
    assert (pooled.shape, pooled.dtype) == ((*np.shape(groups), 101), np.float32)
    for group, peaks in zip(groups, pooled, strict=True):
        codes = Coder(np.concatenate([DICTIONARIES[index] for index in group]), **options)(FRAMES)
        np.testing.assert_array_equal(peaks.ravel(), np.abs(codes.toarray()).max(axis=0))


def test_dictionaries_compete_for_a_frame():
    axes, diagonal = [[1, 0], [0, 1]], [[0.6, 0.8], [0.8, -0.6]]
    pooled = pooled_codes([[-3, -4], [2, 0], [1, 0]], [axes, diagonal], [[0, 1]])
    np.testing.assert_allclose(pooled, [[[2, 0], [5, 0]]], rtol=1e-6)


@pytest.mark.parametrize("frames", [FRAMES[:0], 0 * FRAMES[:5]], ids=["none", "silent"])
def test_nothing_to_code_gives_zeros(frames, options):
    assert not pooled_codes(frames, DICTIONARIES, [[0, 1, 2, 3]], **options).any()
    assert residual_energy(frames, DICTIONARIES, **options).tolist() == [0] * 7


def test_no_groups_give_an_empty_result(options):
    assert pooled_codes(FRAMES, DICTIONARIES, np.zeros((0, 4), int), **options).shape == (0, 4, 101)


def test_residual_energy_is_the_mean_squared_error(options):
    dictionaries = [*DICTIONARIES[:2], random_atoms(900, 7)]
    expected = [
        np.square(FRAMES - Coder(atoms, **options)(FRAMES) @ atoms).sum(axis=1).mean()
        for atoms in dictionaries
    ]
    energies = residual_energy(FRAMES, dictionaries, **options)
    np.testing.assert_allclose(energies, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("dictionaries", "groups", "message"),
    [
        (DICTIONARIES, [[0, 7]], "dictionary 7, but there are 7"),
        (DICTIONARIES, [[-1, 0]], "dictionary -1"),
        (DICTIONARIES, [0, 1], "groups must be"),
        (DICTIONARIES, [[0.5]], "whole numbers"),
        ([DICTIONARIES[0], DICTIONARIES[1][:9]], [[0, 1]], r"not \[9, 101\]"),
        ([DICTIONARIES[0], 2 * DICTIONARIES[1]], [[0, 1]], "dictionary 1: row 0 has norm 2"),
        ([random_atoms(5, 8)], [[0]], "8 columns where 7"),
    ],
)
def test_bad_groups_and_dictionaries_are_named(dictionaries, groups, message):
    with pytest.raises(InputError, match=message):
        pooled_codes(FRAMES, dictionaries, groups)
