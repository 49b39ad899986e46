"""Tables in batches, a block of rows to an item, so that a task reads only the rows it needs."""

import json
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from spkdask.arrays import Array, Arrays
from spkdask.store.batches import Refs, contents, read_items, write_batch
from spkdask.store.folder import Store

BLOCK_ROWS = 2048
TEXT = ".json"


def write_table(store: Store, batch: str, table: pd.DataFrame) -> None:
    blocks = [table.iloc[at : at + BLOCK_ROWS] for at in range(0, len(table), BLOCK_ROWS)]
    write_batch(store, batch, range(len(blocks)), [dict(_columns(block)) for block in blocks])


def read_table(store: Store, batch: str, *, columns: Sequence[str] = ()) -> pd.DataFrame:
    """All of it, or only some numeric `columns`."""
    found = contents(store, batch)
    skip = found.arrays.keys() - set(columns) if columns else ()
    blocks = (Refs([batch], [0], [block]) for block in range(len(found.keys)))
    frames = (_frame(read_items(store, block, skip=skip)[0]) for block in blocks)
    return pd.concat(frames, ignore_index=True)


def read_rows(store: Store, batch: str, rows: Array) -> pd.DataFrame:
    """Some rows, in the order given."""
    order = np.argsort(rows, kind="stable")
    blocks, starts = np.unique(rows[order] // BLOCK_ROWS, return_index=True)
    parts = [
        _frame(read_items(store, Refs([batch], [0], [block]))[0], chosen % BLOCK_ROWS)
        for block, chosen in zip(blocks, np.split(rows[order], starts[1:]), strict=True)
    ]
    return pd.concat(parts, ignore_index=True).take(np.argsort(order))


def _columns(block: pd.DataFrame) -> Iterable[tuple[str, Array]]:
    for name, column in block.items():
        if column.dtype.kind in "biuf":
            yield str(name), column.to_numpy()
        else:
            yield f"{name}{TEXT}", np.frombuffer(json.dumps(column.tolist()).encode(), np.uint8)


def _frame(arrays: Arrays | None, chosen: Array | slice = slice(None)) -> pd.DataFrame:
    columns = {
        name.removesuffix(TEXT): (
            np.array(json.loads(array.tobytes()), object) if name.endswith(TEXT) else array
        )[chosen]
        for name, array in (arrays or {}).items()
    }
    return pd.DataFrame(columns)
