import os
import pkgutil
import time
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import spkdask
from spkdask.frontend.trajectories import warp
from spkdask.halves import halved
from spkdask.store import lease
from spkdask.store.batches import Refs, is_whole, read_batch, read_items, write_batch
from spkdask.store.files import Folder
from spkdask.store.folder import RunFolder, Store
from spkdask.store.shelves import Shelf


def item(rows, seed=0):
    rng = np.random.default_rng(seed)
    frames = rng.normal(size=(rows, 9)).astype(np.float32)
    return {
        "plain": rng.normal(size=(rows, 200)).astype(np.float32),
        "half": halved(frames),
        "warped": warp(frames, window=301) if rows else frames,
        "atoms": rng.integers(250 + seed, size=rows, dtype=np.uint16),
        "total": np.array([seed]),
    }


@given(
    rows=st.lists(st.none() | st.integers(0, 400), min_size=1, max_size=6),
    wanted=st.lists(st.integers(0, 99), min_size=1),
    url=st.sampled_from(["memory://batches", None]),
)
def test_any_items_come_back_exactly_in_any_order(tmp_path_factory, rows, wanted, url):
    store = Store.at(url or tmp_path_factory.mktemp("store"))
    items = [None if count is None else item(count, 3 * at) for at, count in enumerate(rows)]
    write_batch(store, batch := f"kind/key/{rows}", range(len(items)), items)
    wanted = [at % len(items) for at in wanted]
    found = read_items(store, Refs([batch], [0] * len(wanted), wanted))
    for arrays, at in zip(found, wanted, strict=True):
        assert (arrays or {}).keys() == (items[at] or {}).keys()
        for name in arrays or ():
            np.testing.assert_array_equal(arrays[name], items[at][name], strict=True)


def test_zarr_opens_a_batch_and_packing_saves_bytes(tmp_path):
    items = [item(900), None, item(700, 1)]
    write_batch(Store.at(tmp_path), "batch", [1, 2, 3], items)
    group = zarr.open_group(tmp_path / "batch", mode="r")
    np.testing.assert_array_equal(group["plain"], np.vstack([items[0]["plain"], items[2]["plain"]]))
    size = {
        name: sum(a.nbytes for n, a in group.arrays() if n.startswith(name)) for name in items[0]
    }
    assert size["half"] == 1600 * 9 * 2
    assert size["warped"] < 1600 * 9 * 1.5


def test_one_item_is_read_without_its_neighbours(tmp_path, monkeypatch):
    store, read = Store.at(tmp_path), []
    write_batch(store, "batch", range(50), [{"x": np.full(1000, at + 0.1)} for at in range(50)])
    original = Folder.read_ranges
    monkeypatch.setattr(Folder, "read_ranges", lambda *a: read.extend(a[2]) or original(*a))
    (found,) = read_items(store, Refs(["batch"], [0], [20]))
    assert read == [(20 * 8000, 21 * 8000)]
    assert found["x"].base is None


def test_no_name_is_looked_up_before_it_exists(tmp_path, monkeypatch):
    """A stand-in for NFS, which goes on saying that a name is missing once it has said so."""
    store, missing = Store.create(tmp_path), set()

    def remembering(call):
        def look_up(path, *arguments, **options):
            if isinstance(path, str | Path) and str(path).startswith(str(tmp_path)):
                if missing & {Path(path), *Path(path).parents}:
                    raise FileNotFoundError(path)
                if not os.access(path, os.F_OK):
                    missing.add(Path(path))
            return call(path, *arguments, **options)

        return look_up

    def as_the_driver():
        with monkeypatch.context() as patch:
            for name in ("os.stat", "os.lstat", "os.listdir", "os.scandir", "builtins.open"):
                patch.setattr(name, remembering(pkgutil.resolve_name(name)))
            return Shelf(store, "kind/key").batches, is_whole(store, "kind/key/batch")

    assert as_the_driver() == ([], False)
    write_batch(store, "kind/key/batch", [1], [item(3)])
    assert as_the_driver() == (["kind/key/batch"], True)
    assert read_batch(store, "kind/key/batch")[0]["total"] == 0


def test_a_holder_whose_clock_is_behind_is_seen_to_be_alive(tmp_path, monkeypatch):
    folder = RunFolder.create(tmp_path)
    record = {"token": "t", "host": "elsewhere", "pid": 1}
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.1)
    monkeypatch.setattr(lease.Lease, "_record", lambda self: record | {"time": time.time() - 45})
    with lease.Lease(folder, "t") as held:
        assert lease.is_held(folder)
    folder.write_record("store/lease/1.json", held._record())
    assert not lease.is_held(folder)


@pytest.mark.parametrize("protocol", ["sftp", "ftp", "smb", "https"])
def test_an_output_that_cannot_work_is_refused_before_any_connection(protocol, monkeypatch):
    monkeypatch.setattr("socket.socket", None)
    with pytest.raises(spkdask.InputError, match=f"{protocol} cannot copy files"):
        RunFolder.create(f"{protocol}://127.0.0.1/run")
