"""Names for the arrays that every layer passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]

Arrays = dict[str, Array]
"""Features, codes, dictionaries and models are all named numeric arrays of one or more axes."""
