"""One self-contained HTML page of tables and plots."""

import json
import os
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import fsspec
import xarray as xr
from numpy.typing import ArrayLike

from spkdask.errors import InputError
from spkdask.evaluation.comparison import comparison_tables
from spkdask.evaluation.conditions import CLEAN, MEANS, axes_of, conditions
from spkdask.evaluation.evaluator import METRICS
from spkdask.evaluation.report_file import is_report
from spkdask.evaluation.results import cost_of
from spkdask.evaluation.runs import Results, by_run, titled
from spkdask.evaluation.sheets import Sheet
from spkdask.evaluation.tables import breakdown_table, by_condition, describe_trials, summary_table
from spkdask.evaluation.unusable import unusable_lines

MOST_SPEAKERS = 500
MOST_UNUSABLE = 10_000
MOST_ROWS = 24
SYSTEMS_ACROSS = 8


def write_report(
    results: Results,
    path: str | os.PathLike[str],
    *,
    dictionaries: Mapping[str, ArrayLike] | None = None,
    pooled: xr.DataArray | None = None,
) -> None:
    """Write the page to a path or an fsspec URL. It replaces an earlier report, and nothing else.

    `dictionaries` maps a title to atoms (atoms, dimensions). `pooled` holds one trial's codes
    (speaker, atom), the claimed speaker first, and has a `title` attribute.
    """
    import jinja2

    from spkdask.evaluation import plots
    from spkdask.evaluation.plots.images import image

    filesystem, location = fsspec.url_to_fs(os.fspath(path))
    if filesystem.exists(location) and not is_report(path):
        raise InputError(f"{path}: exists and is not a report; move it, or write to another file")
    codes = [
        image(plots.atoms(atoms, title=titled(results, title)))
        for title, atoms in (dictionaries or {}).items()
    ]
    if pooled is not None:
        names, title = pooled.speaker.values.tolist(), titled(results, pooled.attrs["title"])
        codes.append(
            image(plots.pooled_codes(pooled.transpose("speaker", ...), names, title=title))
        )
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = files("spkdask.evaluation").joinpath("report.html.jinja").read_text("utf-8")
    runs = by_run(results)
    labelled = {run: each for run, each in runs.items() if "target" in each.coords}
    if labelled and not isinstance(results, xr.Dataset):
        results = {run: results[run] for run in labelled}
    page = environment.from_string(template).render(
        runs={run: _described(each) for run, each in runs.items()},
        measured=_measured(results) if labelled else None,
        codes=codes,
        sheet=Sheet.of,
        most_unusable=MOST_UNUSABLE,
        systems_across=SYSTEMS_ACROSS,
    )
    filesystem.pipe_file(location, page.encode())


def _described(results: xr.Dataset) -> dict[str, Any]:
    """What a run was. Older runs and results made by hand record less."""
    attrs = results.attrs
    records = {name: json.loads(attrs[name]) for name in ("job", "libraries") if name in attrs}
    job, seeds = records.get("job", {}), axes_of(results).get("seed", [attrs["seed"]])
    corpus = [str(value) for value in job.get("corpus", {}).values() if isinstance(value, str)]
    facts = {
        "Job": attrs.get("job_file"),
        "Corpus": ", ".join(corpus),
        "Trials": describe_trials(results),
        "Date": attrs.get("date"),
        "Sample rate": "sample_rate" in job and f"{job['sample_rate']:,} Hz",
        "Seeds" if len(seeds) > 1 else "Seed": ", ".join(map(str, seeds)),
        "Detection cost": str(cost_of(results)),
        "SNR": attrs.get("snr_definition"),
        "spkdask": records.get("libraries", {}).get("spkdask"),
    }
    return {
        "facts": {name: fact for name, fact in facts.items() if fact},
        "is_synthetic": attrs.get("synthetic"),
        "records": {
            name: json.dumps(record, indent=2, ensure_ascii=False)
            for name, record in records.items()
        },
        "unusable": unusable_lines(results),
    }


def _measured(results: Results) -> dict[str, Any]:
    """The parts of the page that need labelled trials."""
    from spkdask.evaluation.plots.images import result_images

    runs = list(by_run(results).values())
    eers = by_condition(results, "eer")["value"]
    shared = eers.dropna(axis="columns", how="any" if eers.notna().all().any() else "all")
    best, *others = shared.mean(axis="columns").sort_values(kind="stable").index
    heard = {
        system: {label.name for label in conditions(each)}
        for each in runs
        for system in each.system.values.tolist()
    }
    baselines = [other for other in others if heard[other] & heard[best]]
    main = [name for name in eers if name.split(",")[0] == CLEAN or name.startswith(tuple(MEANS))]
    is_long = main and len(eers.columns) > MOST_ROWS
    has_one_cost = len(set(map(cost_of, runs))) == 1
    has_genders = all("eer_by_gender" in each for each in runs)
    return {
        "eer": summary_table(results, transpose=True),
        "overview": summary_table(results, conditions=main, transpose=True) if is_long else None,
        "metrics": [
            summary_table(results, metric, transpose=True)
            for metric in METRICS
            if not metric.startswith("eer")
            and (has_one_cost or not metric.endswith("dcf"))
            and any(each[metric].notnull().any() for each in runs)
        ],
        "best": best,
        "comparisons": comparison_tables(results, best, baselines),
        "genders": breakdown_table(results, "gender") if has_genders else None,
        "speakers": breakdown_table(results, "speaker", most=MOST_SPEAKERS),
        "has_more_speakers": any(each.sizes["claimed"] > MOST_SPEAKERS for each in runs),
        **result_images(results),
    }
