"""The results of a run, replaced so that a whole copy exists at every moment."""

import warnings

import xarray as xr
from zarr.codecs import Crc32cCodec
from zarr.errors import ZarrUserWarning

from spkdask.errors import InputError, RunError
from spkdask.hashing import digest
from spkdask.store.folder import RESULTS, RunFolder
from spkdask.store.zarrs import SIGNS_OF_DAMAGE, zarr_store

DRAFT = "store/results.draft"
NEXT = "store/results.next.json"
TRIALS_PER_CHUNK = 1 << 19


def write_results(folder: RunFolder, results: xr.Dataset) -> None:
    """Write a draft, record that it is whole, and only then move it over the old results."""
    finish_replacing(folder)
    folder.remove(DRAFT)
    results = results.assign_attrs(contents=_contents(results))
    encoding = {
        name: {
            "chunks": tuple(_chunk_size(variable, dim) for dim in variable.dims),
            "compressors": [Crc32cCodec()],
            "chunk_key_encoding": {"name": "default", "separator": "."},
        }
        for name, variable in results.variables.items()
    }
    store = zarr_store(folder, DRAFT, read_only=False)
    results.to_zarr(
        store,
        mode="w-",
        zarr_format=3,
        consolidated=False,
        write_empty_chunks=True,
        encoding=encoding,
    )
    folder.write_record(NEXT, True)
    finish_replacing(folder)


def finish_replacing(folder: RunFolder) -> None:
    if not folder.read_record(NEXT):
        return
    if _load(folder, DRAFT) is not None:  # otherwise it has been moved already
        folder.remove(RESULTS)
        folder.move(DRAFT, RESULTS)
    folder.remove(NEXT)
    folder.remove(DRAFT)


def whole_results(folder: RunFolder) -> xr.Dataset | None:
    """The results, in memory, or None if there are none or they are damaged."""
    draft = _load(folder, DRAFT) if folder.read_record(NEXT) else None
    return _load(folder, RESULTS) if draft is None else draft


def read_results(folder: RunFolder) -> xr.Dataset:
    if (results := whole_results(folder)) is not None:
        return results
    if folder.find(RESULTS):
        raise RunError(f"{folder.url}/{RESULTS}: is damaged; run the job again to restore it")
    raise InputError(f"{folder.url}: has no results yet; see `spkdask status`, or run the job")


def _load(folder: RunFolder, name: str) -> xr.Dataset | None:
    if folder.read_json(f"{name}/zarr.json") is None:
        return None
    try:
        store = zarr_store(folder, name)
        with (
            warnings.catch_warnings(action="ignore", category=ZarrUserWarning),  # of damage
            xr.open_zarr(store, chunks=None, consolidated=False, zarr_format=3) as stored,
        ):
            results = stored.load().drop_encoding()
    except SIGNS_OF_DAMAGE:
        return None
    if results.attrs.pop("contents", None) != _contents(results):
        return None
    text = {n: v.astype(object) for n, v in results.coords.variables.items() if v.dtype.kind == "T"}
    return results.assign_coords(text)


def _chunk_size(variable: xr.Variable, dim: object) -> int:
    if dim == "trial":
        return min(TRIALS_PER_CHUNK, variable.sizes[dim])
    one_condition_a_chunk = "trial" in variable.dims and variable.size > TRIALS_PER_CHUNK
    return 1 if one_condition_a_chunk else variable.sizes[dim]


def _contents(results: xr.Dataset) -> str:
    """Checksums guard the chunks; this guards the metadata that says what they hold."""
    layout = {
        str(name): [variable.dims, variable.shape, variable.attrs, name in results.coords]
        for name, variable in results.variables.items()
    }
    return digest(layout, {name: str(value) for name, value in results.attrs.items()})
