"""One self-contained HTML page of tables and plots."""

import base64
import io
import json
import os
import warnings
from collections.abc import Callable, Mapping
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import fsspec
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from spkdask.errors import InputError
from spkdask.evaluation.comparison import comparison_tables
from spkdask.evaluation.conditions import CLEAN, DURATIONS, MEANS, NONE, axes_of, conditions
from spkdask.evaluation.evaluator import METRICS
from spkdask.evaluation.report_file import is_report
from spkdask.evaluation.results import cost_of
from spkdask.evaluation.runs import Results, by_run, titled
from spkdask.evaluation.sheets import Sheet
from spkdask.evaluation.tables import breakdown_table, by_condition, describe_trials, summary_table
from spkdask.evaluation.unusable import unusable_lines

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SPEAKERS = 500
MOST_UNUSABLE = 10_000
MOST_ROWS = 24
MOST_PANELS = 16
MOST_CHANNEL_PANELS = 4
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

    filesystem, location = fsspec.url_to_fs(os.fspath(path))
    if filesystem.exists(location) and not is_report(path):
        raise InputError(f"{path}: exists and is not a report; move it, or write to another file")
    codes = [
        _image(plots.atoms(atoms, title=titled(results, title)))
        for title, atoms in (dictionaries or {}).items()
    ]
    if pooled is not None:
        names, title = pooled.speaker.values.tolist(), titled(results, pooled.attrs["title"])
        codes.append(
            _image(plots.pooled_codes(pooled.transpose("speaker", ...), names, title=title))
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
    runs = list(by_run(results).values())
    eers = by_condition(results, "eer")["value"]
    contested = eers.dropna(axis="columns", how="any" if eers.notna().all().any() else "all")
    best, *others = contested.mean(axis="columns").sort_values(kind="stable").index
    names = {
        system: {label.name for label in conditions(each)}
        for each in runs
        for system in each.system.values.tolist()
    }
    main = [name for name in eers if name.split(",")[0] == CLEAN or name.startswith(tuple(MEANS))]
    has_one_cost = len(set(map(cost_of, runs))) == 1
    return {
        "eer": summary_table(results, transpose=True),
        "overview": summary_table(results, conditions=main, transpose=True)
        if len(eers.columns) > MOST_ROWS and main
        else None,
        "metrics": [
            summary_table(results, metric, transpose=True)
            for metric in METRICS
            if not metric.startswith("eer")
            and (has_one_cost or not metric.endswith("dcf"))
            and any(each[metric].notnull().any() for each in runs)
        ],
        "best": best,
        "comparisons": comparison_tables(
            results, best, [other for other in others if names[other] & names[best]]
        ),
        "genders": breakdown_table(results, "gender")
        if all("eer_by_gender" in each for each in runs)
        else None,
        "speakers": breakdown_table(results, "speaker", most=MOST_SPEAKERS),
        "has_more_speakers": any(each.sizes["claimed"] > MOST_SPEAKERS for each in runs),
        **_plots(results),
    }


def _plots(results: Results) -> dict[str, Any]:
    """Only the plots against duration show the shorter lengths, which keeps the page short."""
    from spkdask.evaluation import plots

    longest = _selected(
        results,
        lambda each: {axis: [each[axis].values.max()] for axis in DURATIONS if axis in each.dims},
    )
    labels = list(
        {
            label.name: label for each in by_run(longest).values() for label in conditions(each)
        }.values()
    )
    eers = []
    if any(label.channel != NONE for label in labels):
        is_many = len({(label.noise, label.snr) for label in labels}) > MOST_CHANNEL_PANELS
        eers.append(plots.eer_by_channel(_selected(longest, _first("snr")) if is_many else longest))
    if noisy := {(label.channel, label.noise) for label in labels if label.snr != np.inf}:
        is_many = len(noisy) > MOST_PANELS
        eers.append(
            plots.eer_against_snr(_selected(longest, _first("channel")) if is_many else longest)
        )
    runs = by_run(results).values()
    eers += [
        plots.eer_against_duration(results, axis)
        for axis in DURATIONS
        if any(each.sizes.get(axis, 0) > 1 for each in runs)
    ]
    uncrossed = [label for label in labels if label.is_clean or label.mean]
    shown = (labels if len(labels) <= MOST_PANELS else uncrossed or labels)[: 2 * MOST_PANELS]
    distributions = []
    for each in by_run(_selected(longest, _first("seed"))).values():
        distinct = conditions(each)
        hardest = max(distinct, key=lambda label: label.of(each.eer).fillna(0).sum().item())
        distributions += [
            plots.score_distributions(each, noise=label.noise, snr=label.snr, channel=label.channel)
            for label in dict.fromkeys([distinct[0], hardest])
        ]
    return {
        "eer_plots": list(map(_image, eers)),
        "det": _image(plots.det(longest, conditions=[label.name for label in shown])),
        "distributions": list(map(_image, distributions)),
    }


def _selected(results: Results, choose: Callable[[xr.Dataset], dict]) -> Results:
    if isinstance(results, xr.Dataset):
        return results.sel(choose(results))
    return {run: each.sel(choose(each)) for run, each in results.items()}


def _first(axis: str) -> Callable[[xr.Dataset], dict]:
    return lambda each: {axis: each[axis].values[:1]} if axis in each.dims else {}


def _image(figure: "Figure") -> dict[str, str]:
    """An SVG image whose text the browser sets, so that names in any script are legible."""
    from matplotlib import rc_context

    svg = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "spkdask"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Type"]))
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return {"source": source, "title": figure.get_suptitle().replace(r"\$", "$")}
