import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csr_array

from spkdask.errors import InputError
from spkdask.sparse import Coder, lasso, omp
from spkdask.sparse.coder import BLOCK_FRAMES
from tests.sparse.cases import DICTIONARIES, gaussian, random_atoms, unit

OPTIONS = [{}, {"n_nonzero": 4}, {"penalty": 0.3}]
ATOMS, FRAMES = random_atoms(20, 6), gaussian(10, 6)


@pytest.fixture(params=OPTIONS, ids=str)
def options(request):
    return request.param


@pytest.fixture(params=["overcomplete", "wide"])
def atoms(request):
    return DICTIONARIES[request.param]


def test_codes_are_canonical_float32_and_silence_has_none(atoms, options):
    frames = gaussian(150, atoms.shape[1])
    frames[::3] = 0
    codes = Coder(atoms, **options)(frames)
    assert isinstance(codes, csr_array)
    assert (codes.shape, codes.dtype) == ((150, len(atoms)), np.float32)
    assert codes.has_canonical_format
    assert codes.data.all()
    np.testing.assert_array_equal(np.diff(codes.indptr) > 0, frames.any(axis=1))


def test_no_frames_give_no_codes(atoms, options):
    assert Coder(atoms, **options)(atoms[:0]).shape == (0, len(atoms))


def test_a_code_does_not_depend_on_the_other_frames(atoms, options):
    coder, frames = Coder(atoms, **options), gaussian(BLOCK_FRAMES + 77, atoms.shape[1])
    codes = coder(frames)
    for picks in ([BLOCK_FRAMES + 3], np.random.default_rng(0).permutation(len(frames))[:333]):
        np.testing.assert_array_equal(coder(frames[picks]).toarray(), codes[picks].toarray())


@pytest.mark.parametrize("scale", [2.0**-90, 2.0**90])
def test_codes_scale_with_the_frames(atoms, options, scale):
    frames = gaussian(40, atoms.shape[1])
    scaled = {"penalty": options["penalty"] * scale} if "penalty" in options else options
    codes = Coder(atoms, **scaled)(frames * scale).toarray() / scale
    np.testing.assert_allclose(codes, Coder(atoms, **options)(frames).toarray(), atol=1e-5)


@pytest.mark.parametrize("offset", [10, 100])
@pytest.mark.parametrize("extreme", [{"n_nonzero": 999}, {"penalty": 1e-9}], ids=str)
def test_atoms_too_alike_for_float32_still_explain_most_of_a_frame(offset, extreme):
    atoms, frames = unit(gaussian(900, 129) + offset), unit(gaussian(100, 129))
    residuals = frames - Coder(atoms, **extreme)(frames).astype(float) @ atoms
    assert np.square(residuals).sum(axis=1).max() < 0.25


def test_layout_and_type_do_not_matter(options):
    frozen = FRAMES.copy()
    frozen.flags.writeable = False
    coder = Coder(np.asfortranarray(ATOMS, float), **options)
    expected = Coder(ATOMS, **options)(FRAMES).toarray()
    for frames in (frozen, FRAMES.tolist(), FRAMES.astype(">f4"), FRAMES.repeat(2, 1)[:, ::2]):
        np.testing.assert_array_equal(coder(frames).toarray(), expected)


def test_a_coder_keeps_its_own_atoms(options):
    atoms = ATOMS.copy()
    coder = Coder(atoms, **options)
    atoms[:] = 0
    assert (coder(FRAMES) != Coder(ATOMS, **options)(FRAMES)).nnz == 0


def test_threads_can_share_a_coder(atoms, options):
    coder, frames = Coder(atoms, **options), gaussian(8, 500, atoms.shape[1])
    with ThreadPoolExecutor(4) as pool:
        for codes, utterance in zip(pool.map(coder, frames), frames, strict=True):
            assert (codes != coder(utterance)).nnz == 0


@pytest.mark.parametrize(("n_frames", "n_atoms"), [(360_000, 256), (50, 50_000)])
def test_memory_follows_the_input_and_the_codes(n_frames, n_atoms):
    frames, atoms = gaussian(n_frames, 8), random_atoms(n_atoms, 8)
    omp(frames[:1], atoms, n_nonzero=3)
    tracemalloc.start()
    omp(frames, atoms, n_nonzero=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6


@pytest.mark.slow
def test_a_processor_without_wide_vectors_gives_the_same_codes(tmp_path):
    cases = [("nearly square", {"penalty": 0.3}), ("wide", {"n_nonzero": 4}), ("wide", {})]
    script = (
        "import sys, numpy, spkdask.sparse as sparse, tests.sparse.cases as cases\n"
        f"for index, (name, options) in enumerate({cases}):\n"
        "    atoms = cases.DICTIONARIES[name]\n"
        "    codes = sparse.Coder(atoms, **options)(cases.gaussian(70, atoms.shape[1]))\n"
        "    numpy.save(f'{sys.argv[1]}/{index}.npy', codes.toarray())\n"
    )
    environment = os.environ | {
        "NUMBA_CPU_NAME": "generic",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    subprocess.run([sys.executable, "-c", script, tmp_path], env=environment, check=True)
    for index, (name, options) in enumerate(cases):
        atoms = DICTIONARIES[name]
        codes = Coder(atoms, **options)(gaussian(70, atoms.shape[1])).toarray()
        np.testing.assert_allclose(np.load(tmp_path / f"{index}.npy"), codes, atol=1e-3)


def with_value(rows, value):
    rows = rows.astype(float)
    rows[4, 2] = value
    return rows


@pytest.mark.parametrize(
    ("frames", "atoms", "message"),
    [
        (with_value(FRAMES, np.nan), ATOMS, "frames: row 4 holds NaN"),
        (with_value(FRAMES, -np.inf), ATOMS, "frames: row 4"),
        (with_value(FRAMES, 1e200), ATOMS, "frames: row 4"),
        (FRAMES[0], ATOMS, r"frames .* shape \(6,\)"),
        (FRAMES.T, ATOMS, "10 columns where 6"),
        (FRAMES * 1j, ATOMS, "real numbers"),
        ([[1, 2], [3]], ATOMS, "one length"),
        (FRAMES, with_value(ATOMS, np.nan), "atoms: row 4 has norm nan"),
        (FRAMES, 2 * ATOMS, "atoms: row 0 has norm 2"),
        (FRAMES, ATOMS[:0], "from 1 to"),
    ],
)
def test_bad_arrays_are_named(frames, atoms, message):
    with pytest.raises(InputError, match=message):
        lasso(frames, atoms, penalty=0.1)


@pytest.mark.parametrize(
    "options",
    [{"n_nonzero": n_nonzero} for n_nonzero in (0, 2.5, "3")]
    + [{"penalty": penalty} for penalty in (0, -1, np.nan, np.inf, "0.1")]
    + [{"n_nonzero": 1, "penalty": 1}],
    ids=str,
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Coder(ATOMS, **options)
