"""A run's results, and the features, codes and models behind them."""

import html
import json
import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from spkdask.arrays import Array
from spkdask.conditions import CLEAN, Clean, Clip, Noisy, Recording
from spkdask.corpus.paths import Location
from spkdask.errors import InputError
from spkdask.evaluation import closing_text, summary_table
from spkdask.evaluation.conditions import require_known
from spkdask.evaluation.tables import describe_trials
from spkdask.explore.trial import Trial
from spkdask.job import load_job
from spkdask.store import RunFolder
from spkdask.store.batches import list_shelf, read_items
from spkdask.store.catalog import Catalog, SystemEntries, read_catalog
from spkdask.store.panels import load_models, load_panel, load_state
from spkdask.store.results import read_results
from spkdask.systems import System
from spkdask.systems.codes import CODE_ARRAYS

if TYPE_CHECKING:
    from spkdask.explore.lazy import LazyItems


def open_results(out: Location) -> xr.Dataset:
    """The scores and metrics of the run in the folder or URL `out`."""
    return open_run(out).results


def open_run(out: Location) -> "Run":
    folder = RunFolder.existing(out)
    return Run(folder, read_results(folder))


class Run:
    """Stored arrays come back lazy: nothing is read until their values are asked for.

    `role` is "test", "enrol" or "background". Only tests have a `noise` and an `snr`.
    """

    def __init__(self, folder: RunFolder, results: xr.Dataset) -> None:
        self.folder, self.results = folder, results

    @cached_property
    def catalog(self) -> Catalog:
        return read_catalog(self.folder, self.results.attrs["key"])

    @property
    def job(self) -> dict:
        """The job that made the results, with every default filled in."""
        return json.loads(self.results.attrs["job"])

    def entries(self, system: str) -> SystemEntries:
        require_known("system", [system], self.catalog.systems)
        return self.catalog.systems[system]

    def system(self, system: str) -> System:
        self.entries(system)
        job = self.job
        return load_job(job | {"systems": {system: job["systems"][system]}}).systems[system]

    def features(
        self, system: str, *, role: str = "test", noise: str | None = None, snr: float = math.inf
    ) -> xr.DataArray:
        """Speech frames (frame, feature), each labelled with its recording's id and speaker."""
        stored = self._utterances(system, role, noise, snr)
        if "frames" not in stored.shapes:
            raise InputError(f"{system}: stores {', '.join(stored.shapes)}; use codes or arrays")
        return stored.rows("frames", ("frame", "feature"))

    def codes(
        self, system: str, *, role: str = "test", noise: str | None = None, snr: float = math.inf
    ) -> xr.DataArray:
        """Sparse codes (frame, atom). Max pooling keeps only those of its enrolment."""
        stored = self._utterances(system, role, noise, snr)
        if CODE_ARRAYS[0] not in stored.shapes and role == "enrol":
            stored = self._models(system)
        if CODE_ARRAYS[0] not in stored.shapes:
            raise InputError(f"{system}: stores no codes by frame for {role} speech; use arrays")
        return stored.codes(self.dictionary(system).sizes["atom"])

    def arrays(
        self, system: str, *, role: str = "test", noise: str | None = None, snr: float = math.inf
    ) -> dict[str, xr.DataArray]:
        """Whatever any system stores for its recordings, each array joined along `row`."""
        stored = self._utterances(system, role, noise, snr)
        return {
            name: stored.rows(name, ("row", *(f"axis_{at + 1}" for at in range(len(shape)))))
            for name, shape in stored.shapes.items()
        }

    def dictionary(
        self, system: str, *, name: str | None = None, gender: str | None = None
    ) -> xr.DataArray:
        """Atoms (atom, feature), or (model, atom, feature) where each speaker has a dictionary.

        A system with several, like `robust`, gives its first unless `name` or `gender` is stated.
        """
        panels = self.entries(system).panels
        require_known("gender", [gender := gender or next(iter(panels))], panels)
        state = load_state(self.folder, panels[gender].state)
        if shared := [key for key in state if key.endswith("atoms")]:
            require_known("dictionary", [name := name or shared[0]], shared)
            return xr.DataArray(state[name], dims=("atom", "feature"), name=name)
        models = self._models(system)
        if "atoms" not in models.shapes:
            raise InputError(f"{system}: has no dictionary")
        atoms = models.rows("atoms", ("atom", "feature"))
        size = atoms.sizes["atom"] // len(self.entries(system).models)
        return xr.DataArray(
            atoms.data.reshape(-1, size, atoms.sizes["feature"]),
            dims=("model", "atom", "feature"),
            coords={"model": atoms.id.values[::size]},
            name="atoms",
        ).sortby("model")

    def audio(
        self, segment: str, *, noise: str | None = None, snr: float = math.inf
    ) -> xr.DataArray:
        """A test's samples (time), mixed with its noise exactly as the systems heard it."""
        rate = self.job["sample_rate"]
        samples = self._condition(noise, snr)[1].hear(Recording(self._test(segment), rate))
        time = ("time", np.arange(len(samples)) / rate, {"units": "s"})
        return xr.DataArray(samples, {"time": time}, "time", segment, {"sample_rate": rate})

    def trial(
        self,
        system: str,
        speaker: str,
        segment: str,
        *,
        noise: str | None = None,
        snr: float = math.inf,
    ) -> Trial:
        """Score a test against a claimed speaker afresh, to see what went into the score."""
        entries = self.entries(system)
        require_known("speaker", [speaker], entries.models)
        at, condition = self._condition(noise, snr)
        ref = list_shelf(self.folder, entries.shelves[at]).get(condition.item(self._test(segment)))
        if ref is None:
            raise InputError(f"{segment}: has no features in the store; run the job again")
        gender = self.results.gender.values[np.argmax(self.results.speaker.values == speaker)]
        return Trial(
            title=f"{system}: {segment} claims {speaker}, "
            + (f"{noise} at {snr:g} dB" if at else "clean"),
            test_speaker=self._test(segment).speaker,
            panel=load_panel(self.folder, self.system(system), entries.panels[gender]),
            model=load_models(self.folder, [entries.models[speaker]])[0],
            arrays=read_items(self.folder, [ref])[0],
            listen=lambda: self.audio(segment, noise=noise, snr=snr),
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
        scored = self.results.score.sel(system=label)[0, 0].notnull().values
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

    def _test(self, segment: str) -> Clip:
        if segment not in self.catalog.tests:
            require_known("segment", [segment], self.catalog.tests)
        return self.catalog.tests[segment]

    def _condition(self, noise: str | None, snr: float) -> tuple[int, Clean | Noisy]:
        if snr == math.inf and noise in (None, "none"):
            return 0, CLEAN
        noisy = self.catalog.noisy
        known: dict[tuple, int] = {(each.noise.name, each.snr): at for at, each in enumerate(noisy)}
        if (noise, snr) not in known:
            choices = "".join(f", or {name} at {level:g}" for name, level in known)
            raise InputError(
                f"the run has no noise={noise!r} at snr={snr:g}; give neither{choices}"
            )
        return known[noise, snr] + 1, noisy[known[noise, snr]]

    def _utterances(self, system: str, role: str, noise: str | None, snr: float) -> "LazyItems":
        from spkdask.explore.lazy import Item, LazyItems

        require_known("role", [role], self.catalog.clips)
        at, condition = self._condition(noise, snr)
        shelf = list_shelf(self.folder, self.entries(system).shelves[at])
        clips = [clip for clip in self.catalog.clips[role] if condition.item(clip) in shelf]
        if not clips:
            raise InputError(f"{system}: has stored nothing for {role} speech in that condition")
        return LazyItems(
            self.folder, [Item(c.id, c.speaker, shelf[condition.item(c)]) for c in clips]
        )

    def _models(self, system: str) -> "LazyItems":
        from spkdask.explore.lazy import Item, LazyItems

        models = self.entries(system).models.items()
        return LazyItems(self.folder, [Item(name, each.speaker, each.ref) for name, each in models])
