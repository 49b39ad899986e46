"""Runs of format 1, migrated in memory as they are read. Their files are never changed."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import zarr

from spkdask.arrays import Array
from spkdask.corpus.clips import Clip
from spkdask.effects import CLEAN, AddedNoise, Chain
from spkdask.hashing import hex_keys, joined_keys, text_keys
from spkdask.store.batches import Layout, Refs
from spkdask.store.catalog import Catalog, Cell, Members, StoredChain, StoredScorer, StoredSystem
from spkdask.store.folder import RESULTS, RunFolder, Store
from spkdask.store.zarrs import SIGNS_OF_DAMAGE, zarr_store

VERSIONS = {"robust": 5}


def item_keys(names: Sequence[str]) -> Array:
    """Recordings were named by their audio's key and, in test noise, their id after it."""
    if len(names[0].partition(" ")[0]) != 24:
        return text_keys(names)
    ids = [name[25:] for name in names]
    return joined_keys(hex_keys(names), text_keys(ids)) if ids[0] else hex_keys(names)


def read_rows(store: Store, name: str, layout: Layout, positions: Array) -> list[Array]:
    """Arrays were in several chunks, each with a checksum of Zarr's."""
    starts = layout.starts[positions[0] :] - (first := layout.starts[positions[0]])
    try:
        array = zarr.open_array(zarr_store(store, name), zarr_format=3, mode="r")
        rows = np.asarray(array[first : layout.starts[positions[-1] + 1]])
    except SIGNS_OF_DAMAGE as error:
        raise ValueError(str(error)) from error
    if array.shape != (layout.starts[-1], *layout.row_shape):
        raise ValueError(f"{name} has the wrong shape")
    return [rows[starts[at] : starts[at + 1]].copy() for at in positions - positions[0]]


def migrated_catalog(folder: RunFolder, record: dict[str, Any]) -> Catalog:
    job = json.loads(folder.read_json(f"{RESULTS}/zarr.json")["attributes"]["job"])
    conditions = [("none", math.inf, CLEAN)] + [
        (each["noise"]["name"], each["snr"], Chain((AddedNoise(**each),)))
        for each in record["noisy"]
    ]
    whole = {"seed": job["seed"], "test_seconds": math.inf, "enrol_seconds": math.inf}
    systems = record["systems"]
    return Catalog(
        models=(models := sorted(next(iter(systems.values()), {"models": {}})["models"])),
        cells=[
            Cell(**whole, channel="none", noise=noise, snr=snr, test=chain.key, enrol=CLEAN.key)
            for noise, snr, chain in conditions
        ],
        chains={chain.key: StoredChain.of(chain) for *_, chain in conditions},
        stored=[
            _system(each, models, [chain.key for *_, chain in conditions])
            for each in systems.values()
        ],
        systems={label: {"": [at] * len(conditions)} for at, label in enumerate(systems)},
        versions={label: VERSIONS.get(job["systems"][label]["kind"], 0) for label in systems},
        batches=list(map(_within_store, record["batches"])),
    )


def utterances(record: dict[str, Any]) -> pd.DataFrame:
    """Their table, without the columns that format 1 did not keep."""
    rows = [[*clip, role] for role, clips in record["clips"].items() for clip in clips]
    table = pd.DataFrame(rows, columns=[*Clip._fields, "role"])
    table = table.astype({"start": float, "end": float})
    unknown = dict.fromkeys(["gender", "session", "set"], "")
    return table.assign(
        key=hex_keys(table["key"]), model=table["speaker"], piece=0, length=math.inf, **unknown
    )


def _system(record: dict[str, Any], models: list[str], chains: list[str]) -> StoredSystem:
    scorers = {
        gender: StoredScorer(_refs(state), *map(_members, members))
        for gender, (state, *members) in record["panels"].items()
    }
    state = next(iter(scorers.values())).state.batches
    shelves = zip(chains, record["shelves"], strict=True)
    return StoredSystem(
        state=Refs.whole(*(batch for batch in state if batch.startswith("dictionary/"))),
        shelves={chain: [_within_store(shelf)] for chain, shelf in shelves},
        scorers=scorers,
        claims=_members([record["models"][name] for name in models]),
    )


def _members(entries: list[list]) -> Members:
    refs, spreads = (_refs([entry[at] for entry in entries if entry[at]]) for at in (1, 2))
    return Members([entry[0] for entry in entries], refs, spreads)


def _refs(pairs: list[list]) -> Refs:
    batch_of, batches = pd.factorize(np.array([_within_store(name) for name, _ in pairs], object))
    return Refs(batches.tolist(), batch_of, [position for _, position in pairs])


def _within_store(name: str) -> str:
    return name.removeprefix("store/")
