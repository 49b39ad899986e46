"""Lists of named arrays as one NumPy archive, which is checksummed and holds no pickle."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from spkdask.arrays import Arrays


def pack(items: Sequence[Arrays | None]) -> bytes:
    named = {f"{at}/{name}": a for at, item in enumerate(items) for name, a in (item or {}).items()}
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, count=len(items), **named)
    return archive.getvalue()


def unpack(source: Path | IO[bytes]) -> list[Arrays]:
    """The packed items. One that was None comes back empty."""
    with np.load(source) as archive:
        items: list[Arrays] = [{} for _ in range(archive["count"])]
        for key in archive:
            at, _, name = key.partition("/")
            if name:
                items[int(at)][name] = archive[key]
    return items
