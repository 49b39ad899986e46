"""Sparse codes as named arrays: how many atoms each frame uses, which, and how much of each."""

import numpy as np
from scipy.sparse import csr_array

from spkdask.arrays import Arrays

CODE_ARRAYS = ("code_counts", "code_atoms", "code_values")


def pack_codes(codes: csr_array) -> Arrays:
    return {
        "code_counts": np.diff(codes.indptr).astype(np.uint16),
        "code_atoms": codes.indices.astype(np.uint16),
        "code_values": codes.data,
    }


def unpack_codes(arrays: Arrays, *, n_atoms: int) -> csr_array:
    counts, atoms, values = (arrays[name] for name in CODE_ARRAYS)
    starts = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
    return csr_array((values, atoms, starts), shape=(len(counts), n_atoms))
