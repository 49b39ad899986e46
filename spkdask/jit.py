"""How every Numba kernel is compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import llvmlite.binding as llvm
import numba

from spkdask.hashing import digest

Function = TypeVar("Function", bound=Callable[..., Any])

# Everything in fastmath but the promises that NaN and infinity never occur.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}

# Numba writes its cache's index without a lock, so on a shared install one processor could load
# another's code. Each kind of processor therefore gets files of its own.
PROCESSOR = digest(
    numba.config.CPU_NAME or llvm.get_host_cpu_name(),  # type: ignore[attr-defined]
    numba.config.CPU_FEATURES or llvm.get_host_cpu_features().flatten(),  # type: ignore[attr-defined]
)[:8]


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and keep the machine code for later processes.

    Numba notices edits to a kernel's own file only: after editing a callee in another file,
    delete the `__pycache__` of its callers.
    """
    function.__qualname__ += f"_{PROCESSOR}"  # which names the cache's files
    options: dict[str, Any] = {"nogil": True, "fastmath": FAST_MATH, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install nor the home folder is writable
        return numba.njit(**options)(function)
