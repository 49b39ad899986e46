"""A run's results, and the features, codes and models behind them."""

import html
import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from spkdask.arrays import Array
from spkdask.corpus.paths import Location
from spkdask.errors import InputError
from spkdask.evaluation import closing_text, summary_table
from spkdask.evaluation.conditions import require_known
from spkdask.evaluation.tables import describe_trials
from spkdask.explore.stored import StoredRun
from spkdask.explore.trial import Contest, Trial
from spkdask.store.catalog import Cell, StoredSystem
from spkdask.store.folder import RunFolder
from spkdask.store.loading import load_claims, load_scorer, load_state
from spkdask.store.results import read_results
from spkdask.systems.codes import CODE_ARRAYS

if TYPE_CHECKING:
    from spkdask.explore.lazy import LazyItems


def open_results(out: Location) -> xr.Dataset:
    """The scores and metrics of the run in the folder or URL `out`."""
    return open_run(out).results


def open_run(out: Location) -> "Run":
    folder = RunFolder.existing(out)
    return Run(folder, read_results(folder))


class Run(StoredRun):
    """Stored arrays come back lazy: nothing is read until their values are asked for.

    `role` is "test", "enrol" or "background". `labels` choose a condition: `noise` and `snr`, and
    any other axis that the results have. `part` chooses among the parts of a fusion.
    """

    def features(self, system: str, *, role: str = "test", **labels: Any) -> xr.DataArray:
        """Speech frames (frame, feature), each labelled with its recording's id and speaker."""
        stored = self._items(system, role, "frames", **labels)
        if "frames" not in stored.shapes:
            raise InputError(f"{system}: stores {', '.join(stored.shapes)}; use codes or arrays")
        return stored.rows("frames", ("frame", "feature"))

    def codes(self, system: str, *, role: str = "test", **labels: Any) -> xr.DataArray:
        """Sparse codes (frame, atom). Max pooling keeps only those of its enrolment."""
        stored = self._items(system, role, CODE_ARRAYS[0], **labels)
        if CODE_ARRAYS[0] not in stored.shapes and role == "enrol":
            stored = self._models(system, **labels)
        if CODE_ARRAYS[0] not in stored.shapes:
            raise InputError(f"{system}: stores no codes by frame for {role} speech; use arrays")
        return stored.codes(self.dictionary(system).sizes["atom"])

    def vectors(self, system: str, *, role: str = "test", **labels: Any) -> xr.DataArray:
        """Embeddings or i-vectors (recording, dimension), before the back end."""
        stored = self._items(system, role, "vector", **labels)
        if "vector" not in stored.shapes:
            raise InputError(f"{system}: stores {', '.join(stored.shapes)}, no vector; use arrays")
        return stored.rows("vector", ("recording", "dimension"))

    def arrays(self, system: str, *, role: str = "test", **labels: Any) -> dict[str, xr.DataArray]:
        """Whatever any system stores for its recordings, each array joined along `row`."""
        stored = self._items(system, role, None, **labels)
        return {
            name: stored.rows(name, ("row", *(f"axis_{at + 1}" for at in range(len(shape)))))
            for name, shape in stored.shapes.items()
        }

    def dictionary(
        self, system: str, *, name: str | None = None, gender: str | None = None, **labels: Any
    ) -> xr.DataArray:
        """Atoms (atom, feature), or (model, atom, feature) where each speaker has a dictionary.

        A system with several, like `robust`, gives its first unless `name` or `gender` is stated.
        """
        scorers = self._part(system, **labels)[0].scorers
        require_known("gender", [gender := gender or next(iter(scorers))], scorers)
        state = load_state(self.store, scorers[gender].state)
        if shared := [key for key in state if key.endswith("atoms")]:
            require_known("dictionary", [name := name or shared[0]], shared)
            return xr.DataArray(state[name].copy(), dims=("atom", "feature"), name=name)
        models = self._models(system, **labels)
        if "atoms" not in models.shapes:
            raise InputError(f"{system}: has no dictionary")
        atoms = models.rows("atoms", ("atom", "feature"))
        size = atoms.sizes["atom"] // len(set(atoms.id.values))
        return xr.DataArray(
            atoms.data.reshape(-1, size, atoms.sizes["feature"]),
            dims=("model", "atom", "feature"),
            coords={"model": atoms.id.values[::size]},
            name="atoms",
        ).sortby("model")

    def audio(self, segment: str, *, role: str = "test", **labels: Any) -> xr.DataArray:
        """A recording's samples (time), exactly as the systems heard them."""
        cell, rate = self.cell(**labels)[1], self.job["sample_rate"]
        samples = self.heard(self._chain(role, cell), self._pieces(segment, role, cell))
        time = ("time", np.arange(len(samples)) / rate, {"units": "s"})
        return xr.DataArray(samples, {"time": time}, "time", segment, {"sample_rate": rate})

    def write_audio(self, to: str | os.PathLike[str]) -> list[Path]:
        """Write all that the systems heard into a new folder, and list its Kaldi directories."""
        from spkdask.explore.audio import write_audio

        return write_audio(self, Path(to))

    def trial(self, system: str, speaker: str, segment: str, **labels: Any) -> Trial:
        """Score a test against a claimed speaker afresh, to see what went into the score."""
        at, cell = self.cell(**labels)
        stored, method = self.parts(system, at), self.system(system, seed=cell.seed)
        require_known("speaker", [speaker], self.catalog.models)
        rows, claim = self._pieces(segment, "test", cell), [self.catalog.models.index(speaker)]
        gender = self.results.gender.values[np.argmax(self.results.speaker.values == speaker)]
        contests = [
            Contest(
                weight,
                load_scorer(self.store, part, stored[name].scorers[gender]),
                load_claims(self.store, stored[name].claims.take(claim))[0],
                list(filter(None, self.described(stored[name], cell.test, rows))),
            )
            for name, (weight, part) in self.weighted_parts(system, method).items()
        ]
        heard_in = [cell.channel] * (cell.channel != "none")
        heard_in += [f"{cell.noise} at {cell.snr:g} dB"] * (cell.snr != math.inf)
        return Trial(
            title=f"{system}: {segment} claims {speaker}, {', '.join(heard_in) or 'clean'}",
            test_speaker=rows["speaker"].iloc[0],
            parts=contests,
            listen=lambda: self.audio(segment, **labels),
        )

    def example_dictionaries(self) -> dict[str, Array]:
        """For the report: one dictionary of each kind of system that has any."""
        examples = {}
        for label in self._first_of_each_kind().values():
            try:
                atoms = self.dictionary(label)
            except InputError:
                continue
            if "model" in atoms.dims:
                atoms, label = atoms[0], f"{label}, speaker {atoms.model.values[0]}"
            examples[label] = atoms.values
        return examples

    def example_pooled(self) -> xr.DataArray | None:
        """For the report: the pooled codes of the first clean target trial under max pooling."""
        if not (label := self._first_of_each_kind().get("maxpool")):
            return None
        scores = self.results.score.sel(system=label).values
        scored = ~np.isnan(scores.reshape(-1, scores.shape[-1])[0])
        at = np.argmax(scored * (1 + self.results.get("target", scored).data))
        names = self.results.speaker.values[at], self.results.segment.values[at]
        return self.trial(label, *names).pooled

    def __repr__(self) -> str:
        return f"Run at {self.folder.url}\n{closing_text(self.results)}"

    def _repr_html_(self) -> str:
        table = summary_table(self.results).T.to_html() if "target" in self.results.coords else ""
        return f"<p>{html.escape(describe_trials(self.results))}</p>{table}"

    def _first_of_each_kind(self) -> dict[str, str]:
        return {table["kind"]: label for label, table in reversed(self.job["systems"].items())}

    def _pieces(self, name: str, role: str, cell: Cell) -> pd.DataFrame:
        rows = self.rows(role, cell)
        if not (chosen := rows["id"] == name).any():
            require_known("segment", [name], rows["id"])
        return rows[chosen]

    def _chain(self, role: str, cell: Cell) -> str:
        return {"test": cell.test, "enrol": cell.enrol}.get(role, self.catalog.cells[0].test)

    def _part(
        self, system: str, *, part: str | None = None, **labels: Any
    ) -> tuple[StoredSystem, Cell]:
        at, cell = self.cell(**labels)
        parts = self.parts(system, at)
        require_known("part", [part := part or next(iter(parts))], parts)
        return parts[part], cell

    def _items(self, system: str, role: str, array: str | None, **labels: Any) -> "LazyItems":
        """What the last step stored, or else the last one that stored `array`."""
        from spkdask.explore.lazy import LazyItems

        stored, cell = self._part(system, **labels)
        rows, chain, steps = self.rows(role, cell), self._chain(role, cell), []
        for shelf in stored.shelves.get(chain, [])[::-1]:
            present, refs = self.locate(shelf, chain, rows)
            steps += [LazyItems(self.store, refs, present)] * bool(len(refs))
        if not steps:
            raise InputError(f"{system}: has stored nothing for {role} speech in that condition")
        return next((items for items in steps if array in items.shapes), steps[0])

    def _models(self, system: str, **labels: Any) -> "LazyItems":
        from spkdask.explore.lazy import LazyItems

        claims = self._part(system, **labels)[0].claims
        names = pd.DataFrame({"id": self.catalog.models, "speaker": claims.speakers})
        return LazyItems(self.store, claims.refs, names)
