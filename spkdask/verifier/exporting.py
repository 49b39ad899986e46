"""Take one system out of a run, with its background and a calibration but none of its speakers."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from spkdask.arrays import Array, Arrays
from spkdask.corpus.paths import Location
from spkdask.errors import InputError, RunError
from spkdask.evaluation import Cost, select_speakers
from spkdask.evaluation.conditions import conditions
from spkdask.evaluation.results import cost_of
from spkdask.explore import Run, open_run
from spkdask.job import load_job
from spkdask.store.batches import Ref, list_shelf, read_batch, read_items
from spkdask.store.panels import load_panel, load_state
from spkdask.systems import System
from spkdask.verifier.decision import Thresholds, operating_point
from spkdask.verifier.exported import Exported, write_exported

PROBES = 24
PROBE_SECONDS = 8


def export(
    out: Location,
    system: str,
    to: str | os.PathLike[str],
    *,
    cost: Cost | None = None,
    false_accept_rate: float | None = None,
    speakers: Iterable[str] | None = None,
) -> Path:
    """Write `system` of the run in `out` as a model for `Verifier`, in the new folder `to`.

    The default operating point is the job's cost. The calibration is fitted on the trials in all
    conditions: all of them, or those among `speakers`.
    """
    folder = Path(to).absolute()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(
            f"{folder}: exists, and may hold enrolled speakers; export to a new folder"
        )
    run = open_run(out)
    method = run.system(system)
    if "target" not in run.results.coords:
        raise InputError(f"{run.folder.url}: has no labelled trials to calibrate on; run some")
    point = operating_point(cost, false_accept_rate)
    if method.rivals_are_enrolled:
        run = _with_background_cohort(run, system)
        method = run.system(system)
    results = run.results.sel(system=[system])
    if speakers is not None:
        results = select_speakers(results, speakers)
    entries = run.entries(system).panels
    first = next(iter(entries.values()))
    distinct = {"": first} if all(each == first for each in entries.values()) else entries
    babble = run.catalog.training_babble
    exported = Exported(
        kind=run.job["systems"][system]["kind"],
        system=method,
        dictionary=load_state(run.folder, first.state[:1] if method.learn_seconds else []),
        panels={key: load_panel(run.folder, method, each) for key, each in distinct.items()},
        probes=_probes(run, system) if len(distinct) > 1 else [],
        babble=babble.track(method.sample_rate)
        if method.enrolment_copies
        else np.empty(0, np.float32),
        thresholds=_thresholds(run, results, cost_of(results) if point is None else point),
    )
    write_exported(exported, folder)
    return folder


def _thresholds(run: Run, results: xr.Dataset, point: Cost | float) -> dict[str, Thresholds]:
    """`results` has one system, and some or all of the run's trials."""
    scores = np.array([each.of(results.score).values[0] for each in conditions(results)])
    target = results.target.values
    fitted = {"": Thresholds.fit(scores, target, point)}
    settings = _settings(run, results.system.item(), results.segment.values)
    for name in sorted(set(settings.ravel()) - {""}):
        if (settings == name).any(axis=0).mean() >= 0.5:  # most trials, in some condition
            with suppress(InputError):  # no better than chance there: all tests' fit will serve
                fitted[name] = Thresholds.fit(
                    np.where(settings == name, scores, np.nan), target, point
                )
    return fitted


def _settings(run: Run, system: str, segments: Array) -> Array:
    """The `System.setting` of each trial's test: (conditions, trials)."""
    method, shelves = run.system(system), run.entries(system).shelves
    if type(method).setting is System.setting:
        return np.full((1, 1), "")
    test_of, ids = pd.factorize(segments)
    settings = np.full((len(shelves), len(ids)), "", object)
    for row, shelf, condition in zip(settings, shelves, run.catalog.conditions, strict=True):
        stored = list_shelf(run.folder, shelf)
        keys = [condition.item(run.catalog.tests[name]) for name in ids]
        if not stored.keys() >= set(keys):
            raise RunError(f"{run.folder.url}: lacks some tests' features; run the job again")
        refs = [stored[key] for key in keys]
        found = {
            Ref(batch, position): method.setting(arrays) if arrays else ""
            for batch in {ref.batch for ref in refs}
            for position, arrays in read_batch(run.folder, batch).items()
        }
        row[:] = [found[ref] for ref in refs]
    return settings[:, test_of]


def _probes(run: Run, system: str) -> list[Arrays]:
    """One stored recording of about a test's length from each of some background speakers."""
    shelf = list_shelf(run.folder, run.entries(system).shelves[0])
    stored = [clip for clip in run.catalog.clips["background"] if clip.key in shelf]
    stored.sort(key=lambda clip: -abs(clip.seconds - PROBE_SECONDS))
    best = sorted({clip.speaker: clip for clip in stored}.values(), key=lambda clip: clip.key)
    refs = [shelf[clip.key] for clip in best[:PROBES]]
    return [arrays for arrays in read_items(run.folder, refs) if arrays]


def _with_background_cohort(run: Run, system: str) -> Run:
    """An enrolled cohort is made of evaluated speakers, so score the trials without it."""
    from spkdask.pipeline.clusters import local_client
    from spkdask.pipeline.running import run_on

    table = run.job["systems"][system] | {"cohort": "background"}
    job = load_job(run.job | {"systems": {system: table}, "scores": {}})
    return Run(run.folder, run_on(job, run.folder.url, local_client, keep=False))
