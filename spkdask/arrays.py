"""Names for the arrays that every layer passes around, and two things done to them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]

Arrays = dict[str, Array]
"""Features, codes, dictionaries and models are all named numeric arrays of one or more axes."""


def expand_ranges(starts: Array | int, counts: Array) -> Array:
    """`range(start, start + count)` for each pair, end to end."""
    return np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)


def frozen(arrays: Arrays) -> Arrays:
    """Read-only views of the arrays: an edit to what is shared would change later scores."""
    views = {name: array.view() for name, array in arrays.items()}
    for view in views.values():
        view.flags.writeable = False
    return views
