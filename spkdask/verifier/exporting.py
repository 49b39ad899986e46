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
from spkdask.errors import InputError
from spkdask.evaluation import Cost
from spkdask.evaluation.conditions import require_known
from spkdask.evaluation.results import cost_of
from spkdask.explore import Run, open_run
from spkdask.systems import System
from spkdask.systems.saving import read_saved, require_new, save
from spkdask.systems.trained import Trained
from spkdask.verifier.decision import Thresholds, operating_point
from spkdask.verifier.exported import Policy
from spkdask.verifier.rescoring import described, scores_of, with_background_rivals
from spkdask.verifier.speakers import create_speakers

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
    like_run: bool = False,
) -> Path:
    """Write `system` of the run in `out` as a model for `Verifier`, in the new folder `to`.

    The default operating point is the job's cost. The calibration is fitted on the trials in all
    conditions: all of them, or those among `speakers`. `like_run` states that callers are like
    those trials in channel and population, so that claims are judged even without local voices.
    """
    folder, run = require_new(to), open_run(out)
    trained = run.trained(system)
    if "target" not in run.results.coords:
        raise InputError(f"{run.folder.url}: has no labelled trials to calibrate on; run some")
    if not trained.system.hears_audio:
        raise InputError(
            f"{system}: scores stored vectors and cannot hear a caller; export another"
        )
    if like_run and run.results.attrs.get("synthetic"):
        raise InputError(
            f"{run.folder.url}: has generated voices, which no caller is like; export it without "
            "like_run (--like-run), and give the model local voices"
        )
    point = operating_point(cost, false_accept_rate) or cost_of(run.results)
    cells = [at for at, cell in enumerate(run.catalog.cells) if cell.seed == run.cell()[1].seed]
    if trained.system.rivals_are_enrolled:
        trained, scores = with_background_rivals(run, system, trained, cells)
    else:
        scores = scores_of(run, system, cells)
    chosen = _trials_among(run.results, speakers)
    settings = _settings(run, system, trained, cells)
    thresholds = _thresholds(
        scores[:, chosen], run.results.target.values[chosen], settings[:, chosen], point
    )
    return save(
        trained,
        folder,
        probes=_probes(run, system, trained) if len(trained.scorers) > 1 else [],
        settings=Policy(thresholds=thresholds, like_run=like_run).model_dump(),
        finish=create_speakers,
    )


def _trials_among(results: xr.Dataset, speakers: Iterable[str] | None) -> Array:
    if speakers is None:
        return np.ones(results.sizes["trial"], bool)
    sides = [pd.Series(results[name].values) for name in ("claimed_speaker", "test_speaker")]
    require_known("speaker", speakers := list(speakers), pd.concat(sides).unique())
    if not (chosen := sides[0].isin(speakers) & sides[1].isin(speakers)).any():
        raise InputError("no trial has both its speakers among those chosen: choose more")
    return chosen.to_numpy()


def _thresholds(
    scores: Array, target: Array, settings: Array, point: Cost | float
) -> dict[str, Thresholds]:
    """For all tests under "", and for each `System.setting` that the run had enough of."""
    fitted = {"": Thresholds.fit(scores, target, point)}
    for name in sorted(set(settings.ravel()) - {""}):
        if (settings == name).any(axis=0).mean() >= 0.5:  # most trials, in some condition
            with suppress(InputError):  # no better than chance there: all tests' fit will serve
                fitted[name] = Thresholds.fit(
                    np.where(settings == name, scores, np.nan), target, point
                )
    return fitted


def _settings(run: Run, system: str, trained: Trained, cells: list[int]) -> Array:
    """The `System.setting` of each trial's test: (conditions, trials)."""
    methods = [part.system for part in trained.parts.values()] or [trained.system]
    if all(type(method).setting is System.setting for method in methods):
        return np.full((1, run.results.sizes["trial"]), "")
    settings = []
    for at in cells:
        rows = run.rows("test", run.catalog.cells[at]).drop_duplicates("id")
        found = [trained.setting(each) if each else "" for each in described(run, system, at, rows)]
        settings.append(pd.Series(found, rows["id"], object).reindex(run.results.segment.values))
    return np.array(settings)


def _probes(run: Run, system: str, trained: Trained) -> list[Arrays]:
    """One stored recording of about a test's length from each of some background speakers."""
    if folder := run.job["systems"][system].get("trained"):
        return read_saved(folder).probes
    clean = run.catalog.cells[0]
    rows = run.rows("background", clean)
    for part in run.parts(system, 0).values():
        rows = run.locate(part.shelves[clean.test][-1], clean.test, rows)[0]
    rows = rows.iloc[np.argsort((rows["seconds"] - PROBE_SECONDS).abs().to_numpy(), kind="stable")]
    rows = rows.drop_duplicates("speaker").sort_values("key")[:PROBES]
    return list(filter(None, described(run, system, 0, rows)))
