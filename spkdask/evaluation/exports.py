"""One system's scores as text for other programs."""

from typing import TextIO

import numpy as np
import pandas as pd
import xarray as xr

from spkdask.errors import InputError
from spkdask.evaluation.conditions import find_condition, require_known, require_systems
from spkdask.evaluation.formats import spreadsheet_text
from spkdask.evaluation.results import trials_of

ROWS_PER_WRITE = 100_000
EXACT_FLOAT32 = "%.9g"


def write_scores(
    results: xr.Dataset,
    file: TextIO,
    *,
    system: str | None = None,
    noise: str | None = None,
    snr: float = np.inf,
    channel: str | None = None,
    test_seconds: float | None = None,
    enrol_seconds: float | None = None,
    seed: int | None = None,
    format: str = "kaldi",
) -> None:
    """Write a line per trial: Kaldi's `model test score`, or "csv" with all that is known of it.

    Scores keep every bit. The default is clean speech, and any other choice may be left out where
    there is only one.
    """
    require_known("score format", [format], ["kaldi", "csv"])
    systems = results.system.values.tolist()
    if system is None and len(systems) > 1:
        raise InputError(f"which system? Choose from {', '.join(systems)}")
    system = systems[0] if system is None else system
    require_systems(results, [system])
    condition = find_condition(
        results,
        noise,
        snr,
        channel=channel,
        test_seconds=test_seconds,
        enrol_seconds=enrol_seconds,
        seed=seed,
    )
    scores = condition.of(results.score).sel(system=system).values
    write = _write_kaldi if format == "kaldi" else _write_csv
    write(trials_of(results).assign(score=scores), file)


def _write_kaldi(trials: pd.DataFrame, file: TextIO) -> None:
    ids = trials["model"].cat.categories.append(trials["segment"].cat.categories)
    separator = "\t" if ids.str.contains(r"[\s,;]").any() else " "
    line = separator.join(["%s", "%s", EXACT_FLOAT32]) + "\n"
    for start in range(0, len(trials), ROWS_PER_WRITE):
        rows = trials.iloc[start : start + ROWS_PER_WRITE]
        columns = (rows[name].tolist() for name in ("model", "segment", "score"))
        file.write("".join(map(line.__mod__, zip(*columns, strict=True))))


def _write_csv(trials: pd.DataFrame, file: TextIO) -> None:
    for name, column in trials.select_dtypes("category").items():
        trials[name] = column.map(spreadsheet_text)
    if "target" in trials:
        codes = trials["target"].astype(np.int8)
        trials["target"] = pd.Categorical.from_codes(codes, ["nontarget", "target"])
    trials.to_csv(file, index=False, float_format=EXACT_FLOAT32, na_rep="nan", lineterminator="\n")
