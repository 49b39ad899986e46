"""A run's catalog and store: the recordings, models and trained systems behind its results."""

import json
import math
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from spkdask.arrays import Arrays, Floats
from spkdask.corpus.rows import ROLES
from spkdask.corpus.utterances import clips_of, item_keys, sound_keys, speakers_of
from spkdask.effects import Chain, Noise, Recording
from spkdask.errors import InputError, RunError
from spkdask.evaluation.conditions import require_known
from spkdask.store.batches import Refs, read_items
from spkdask.store.catalog import Catalog, Cell, StoredSystem, catalog_name, read_catalog
from spkdask.store.folder import RunFolder, Store
from spkdask.store.loading import load_scorer, load_state
from spkdask.store.shelves import Shelf
from spkdask.store.tables import read_table
from spkdask.systems import System
from spkdask.systems.background import talkers_of
from spkdask.systems.registry import restored, restored_parts, system_class
from spkdask.systems.saving import load
from spkdask.systems.trained import Trained, speaker_digests


class StoredRun:
    def __init__(self, folder: RunFolder, results: xr.Dataset) -> None:
        self.folder, self.results = folder, results
        self._shelf = cache(lambda name: Shelf(self.store, name))

    @cached_property
    def catalog(self) -> Catalog:
        return read_catalog(self.folder, self.results.attrs["key"])

    @cached_property
    def store(self) -> Store:
        store = Store(self.catalog.store) if self.catalog.store else self.folder.own_store
        if self.catalog.store and not store.identity():
            raise InputError(
                f"{store.url}: held this run's features and models, and is gone; run the job "
                "again, with --store where it is now"
            )
        return store

    @cached_property
    def utterances(self) -> pd.DataFrame:
        """A row for each recording in each role, or for each `piece` of a long one."""
        if self.catalog.utterances:
            return read_table(self.store, self.catalog.utterances)
        from spkdask.store import format1

        return format1.utterances(self._format_1_record())

    @property
    def job(self) -> dict:
        """The job that made the results, with every default filled in."""
        return json.loads(self.results.attrs["job"])

    def system(self, system: str, *, seed: int | None = None) -> System:
        require_known("system", [system], self.catalog.systems)
        table, job = self.job["systems"][system], self.job
        kind, seed = table.pop("kind"), self.cell(seed=seed)[1].seed
        table.pop("trained", None)
        version = self.catalog.versions[system] or system_class(kind).version
        try:
            return restored(
                kind, version, table | {"seed": seed, "sample_rate": job["sample_rate"]}
            )
        except InputError as error:
            raise InputError(f"{system}: {error}") from None

    def cell(
        self, *, noise: str | None = None, snr: float = math.inf, **labels: Any
    ) -> tuple[int, Cell]:
        """The condition with these labels, and its number. Other axes take their first label."""
        cells = self.catalog.cells
        require_known("axis", labels, ["channel", "seed", "test_seconds", "enrol_seconds"])
        wanted = {axis: label for axis, label in labels.items() if label is not None}
        for axis, label in wanted.items():
            require_known(axis, [label], [getattr(cell, axis) for cell in cells])
        is_clean = snr == math.inf and noise in (None, "none")
        wanted |= {"noise": "none" if is_clean else noise, "snr": snr}
        for at, cell in enumerate(cells):
            if wanted.items() <= vars(cell).items():
                return at, cell
        known = dict.fromkeys((cell.noise, cell.snr) for cell in cells if cell.snr != math.inf)
        choices = "".join(f", or {name} at {level:g}" for name, level in known)
        raise InputError(f"the run has no noise={noise!r} at snr={snr:g}; give neither{choices}")

    def rows(self, role: str, cell: Cell) -> pd.DataFrame:
        require_known("role", [role], ROLES)
        table, length = self.utterances, getattr(cell, f"{role}_seconds", math.inf)
        return table[(table["role"] == role) & (table["length"] == length)]

    def parts(self, system: str, at: int) -> dict[str, StoredSystem]:
        """For the condition numbered `at`. A system that is no fusion has the one part ""."""
        require_known("system", [system], self.catalog.systems)
        places = {name: by_cell[at] for name, by_cell in self.catalog.systems[system].items()}
        if None in places.values():
            raise InputError(f"{system}: hears no audio, so it was not scored in that condition")
        return {name: self.catalog.stored[place or 0] for name, place in places.items()}

    def locate(self, shelf: str, chain: str, rows: pd.DataFrame) -> tuple[pd.DataFrame, Refs]:
        """Those of `rows` that a shelf holds, and where."""
        found, keys = self._shelf(shelf), item_keys(rows, self.catalog.chains[chain].uses_id)
        if not found.has(keys).any():
            keys = item_keys(rows, True, by_audio=False)
        return rows[present := found.has(keys)], found.refs(keys[present])

    def described(self, part: StoredSystem, chain: str, rows: pd.DataFrame) -> list[Arrays | None]:
        """What a system's chain of steps made of each of `rows`."""
        present, refs = self.locate(part.shelves[chain][-1], chain, rows)
        if len(present) < len(rows):
            raise RunError(f"{self.store.url}: lacks some recordings' features; run the job again")
        return read_items(self.store, refs)

    def heard(self, chain: str, rows: pd.DataFrame) -> Floats:
        """The pieces of one recording, read from the corpus and passed through a chain."""
        effects, rate = Chain.from_json(self.catalog.chains[chain].effects), self.job["sample_rate"]
        recordings = (Recording(clip, rate, self.catalog.upsample) for clip in clips_of(rows))
        return np.concatenate(list(map(effects, recordings)))

    def trained(self, system: str, **labels: Any) -> Trained:
        """The system as the run trained it, to score with or to `spkdask.save`."""
        (at, cell), table = self.cell(**labels), self.job["systems"].get(system, {})
        stored = self.parts(system, at)
        if "trained" in table:
            return load(table["trained"])
        method = self.system(system, seed=cell.seed)
        parts = {
            name: (weight, self._trained(part, stored[name], cell))
            for name, (weight, part) in self.weighted_parts(system, method).items()
        }
        return parts[""][1] if "" in parts else Trained.fused(method, parts)

    def weighted_parts(self, label: str, system: System) -> dict[str, tuple[float, System]]:
        """Named as in `parts`, and as they were when the run was made."""
        return restored_parts(system, self.catalog.parts.get(label, {})) or {"": (1.0, system)}

    def _trained(self, system: System, stored: StoredSystem, cell: Cell) -> Trained:
        rows = self.rows("background", cell)
        scorers = {g: load_scorer(self.store, system, each) for g, each in stored.scorers.items()}
        babble = np.empty(0, np.float32)
        if system.enrolment_copies:
            babble = self._babble(rows, system.seed).track(
                system.sample_rate, self.catalog.upsample
            )
        if system.background is not None and self.catalog.utterances:
            rows = rows[rows["set"] == system.background]
        seen = {"speakers": np.unique(speaker_digests(speakers_of(rows).unique()))}
        if "fingerprint" in rows:
            seen["audio"] = np.unique(sound_keys(rows))
        first, *others = stored.model_dump(include={"scorers"})["scorers"].values()
        is_one = others and all(each == first for each in others)
        # Claims of one gender say nothing of how the other would fare.
        judges_alike = not (system.by_gender or system.rival_count or system.norm != "none")
        if is_one or judges_alike:
            scorers = {"": next(iter(scorers.values()))}
        return Trained(system, load_state(self.store, stored.state), scorers, babble, seen)

    def _babble(self, rows: pd.DataFrame, seed: int) -> Noise:
        if not self.catalog.utterances:
            return Noise(**self._format_1_record()["training_babble"])
        talkers = talkers_of(rows, seed)[1]
        return Noise(name="training babble", kind="babble", seed=seed, clips=talkers)

    def _format_1_record(self) -> dict[str, Any]:
        return self.folder.read_record(catalog_name(self.results.attrs["key"]))
