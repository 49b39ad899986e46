"""One restartable driver: check, plan what the store lacks, have it computed, write the results."""

import json
from collections import Counter
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version

import pandas as pd
import xarray as xr

from spkdask import __version__
from spkdask.arrays import Floats
from spkdask.errors import RunError
from spkdask.evaluation import is_report, label_scores
from spkdask.hashing import digest
from spkdask.job import Job
from spkdask.job.checking import check_inputs
from spkdask.job.inputs import Inputs
from spkdask.pipeline import tasks
from spkdask.pipeline.code import NUMERIC_LIBRARIES, STORE_CODE, UserCode
from spkdask.pipeline.costs import reuse_text
from spkdask.pipeline.graph import Cluster
from spkdask.pipeline.job_plan import JobPlan
from spkdask.pipeline.plan import Task
from spkdask.pipeline.site import Site
from spkdask.store.batches import DamagedBatchError, discard_batch
from spkdask.store.catalog import write_catalog
from spkdask.store.cleaning import record_needs
from spkdask.store.folder import FORMAT_VERSION, RESULTS, RunFolder, Store
from spkdask.store.inspections import Inspections, Lot, inspect_here
from spkdask.store.results import finish_replacing, whole_results, write_results

REPAIRS_PER_BATCH = 2
FILES_WORTH_A_CLUSTER = 1000
REPORT = "report.html"
LIBRARIES = [*NUMERIC_LIBRARIES, "dask", "distributed", "zarr", "xarray"]
SNR_DEFINITIONS = {
    "p56": "ITU-T P.56 active speech level over the RMS of the noise added, unweighted",
    "whole-file": "RMS of the whole test over the RMS of the noise added, unweighted",
}


class Driver:
    def __init__(self, job: Job, folder: RunFolder, store: Store, cluster: Cluster) -> None:
        """Checks the job."""
        self.folder, self.store, self.cluster = folder, store, cluster
        self.code: dict[type, UserCode] = {}  # taken once, so that every plan has the same keys
        self._inspections = Inspections(store, STORE_CODE)
        self.inputs = check_inputs(job, partial(self._inspections.describe, inspect=self._inspect))

    def plan(self) -> JobPlan:
        return JobPlan(self.inputs, self.store, self.code)

    def run(self) -> xr.Dataset:
        """A batch that a task finds damaged is dropped, and the job is planned again."""
        finish_replacing(self.folder)
        for note in [*self.inputs.notes, *self._replacement_notes()]:
            self.cluster.monitor.note(note)
        repairs: Counter[str] = Counter()
        while True:
            try:
                return self._attempt()
            except DamagedBatchError as damage:
                repairs[damage.batch] += 1
                if repairs[damage.batch] > REPAIRS_PER_BATCH:
                    raise RunError(
                        f"{self.store.url}/{damage.batch}: is damaged each time it is written; "
                        "check the disk, and that every machine sees the same files"
                    ) from damage
                discard_batch(self.store, damage.batch)

    def _attempt(self) -> xr.Dataset:
        folder, store, monitor = self.folder, self.store, self.cluster.monitor
        plan = self.plan()
        needs = plan.batches() | self._inspections.batches
        record_needs(folder, store, "plan", needs)
        for write in plan.imports:
            write()
        if plan.tasks:
            self.cluster.compute(plan.tasks, plan.site())
        key = plan.results_key()
        earlier = None if plan.tasks else whole_results(folder)
        if earlier is not None and earlier.attrs["key"] == key:
            results = earlier
        else:
            results = _label(self.inputs, plan.gather()).assign_attrs(key=key)
        monitor.check()
        shared = None if store == folder.own_store else store.url
        write_catalog(folder, key, plan.catalog(shared, needs))
        if results is not earlier:
            if is_report(f"{folder.url}/{REPORT}"):
                folder.remove(REPORT)
            write_results(folder, results)
        record_needs(folder, store, "results", needs)
        monitor.note(reuse_text(plan))
        return results

    def _inspect(self, lots: list[Lot]) -> list[pd.DataFrame]:
        if sum(len(lot.paths) for lot in lots) < FILES_WORTH_A_CLUSTER:
            return inspect_here(lots, self.store)
        work = [Task("audio", tasks.inspect, {"lot": lot}, part=digest(lot.paths)) for lot in lots]
        site = Site(digest(self.folder.url, "audio"), self.store, self.store.identity())
        return self.cluster.compute(work, site, gather=True)

    def _replacement_notes(self) -> list[str]:
        group = self.folder.read_json(f"{RESULTS}/zarr.json")
        try:
            earlier = json.loads(group["attributes"]["job"])
        except (KeyError, TypeError, ValueError):
            return []
        job = json.loads(self.inputs.job.to_json())
        changed = [key for key in earlier | job if (earlier.get(key) or 0) != (job.get(key) or 0)]
        return [
            f"This replaces the results of another job in {self.folder.url}, which differs in "
            f"{', '.join(changed)}. To keep both, give each its own --out and the same --store."
        ] * bool(changed)


def _label(inputs: Inputs, scores: Floats) -> xr.Dataset:
    job, settings = inputs.job, inputs.job.settings
    labels = [
        case.labels(settings.asked_axes) | {"noise_origin": case.condition.origin}
        for case in inputs.cases
    ]
    results = label_scores(
        scores,
        inputs.trials,
        systems=[*job.systems, *inputs.outside],
        conditions=pd.DataFrame(labels),
        cost=settings.cost,
        seed=settings.axes["seed"][0],
        options=job.swept_options,
    )
    augmented = {
        label
        for (label, _), parts in inputs.parts.items()
        if any(p.system.augment for p in parts.values())
    }
    return results.assign_coords(
        noise_trained=("system", [label in augmented for label in results.system.values])
    ).assign_attrs(
        format_version=FORMAT_VERSION,
        job=job.to_json(),
        job_file=job.file,
        date=datetime.now(UTC).isoformat(timespec="seconds"),
        libraries=json.dumps(
            {"spkdask": __version__} | {name: version(name) for name in LIBRARIES}
        ),
        snr_definition=SNR_DEFINITIONS[settings.noise.definition if settings.noise else "p56"],
        synthetic=int(inputs.is_synthetic),
    )
