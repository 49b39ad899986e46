"""One self-contained HTML page of tables and plots."""

import base64
import io
import json
import os
import warnings
from collections.abc import Mapping
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import fsspec
import xarray as xr
from numpy.typing import ArrayLike

from spkdask.errors import InputError
from spkdask.evaluation.comparison import comparison_tables
from spkdask.evaluation.conditions import conditions, titled
from spkdask.evaluation.evaluator import METRICS
from spkdask.evaluation.results import cost_of
from spkdask.evaluation.tables import (
    breakdown_table,
    by_condition,
    describe_trials,
    summary_table,
    unusable_lines,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_SPEAKERS = 500
OUR_MARK = b'<meta name="generator" content="spkdask">'


def write_report(
    results: xr.Dataset,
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
    if filesystem.exists(location) and not (
        filesystem.isfile(location) and OUR_MARK in filesystem.head(location, 1000)
    ):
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
    page = environment.from_string(template).render(
        trials=describe_trials(results),
        attrs=results.attrs,
        records={
            name: json.dumps(json.loads(results.attrs[name]), indent=2, ensure_ascii=False)
            for name in ("job", "libraries")
            if name in results.attrs
        },
        unusable=unusable_lines(results),
        codes=codes,
        measured=_measured(results) if "target" in results.coords else None,
    )
    filesystem.pipe_file(location, page.encode())


def _measured(results: xr.Dataset) -> dict[str, Any]:
    """The parts of the page that need labelled trials."""
    from spkdask.evaluation import plots

    distinct = conditions(results)
    hardest = max(distinct, key=lambda condition: condition.of(results.eer).fillna(0).sum().item())
    # The last column is the noisy mean, or clean speech when there is no noise.
    best, *others = by_condition(results, "eer").iloc[:, -1].sort_values(kind="stable").index
    speakers = breakdown_table(results, "speaker")
    return {
        "cost": cost_of(results),
        "eer": summary_table(results),
        "metrics": [
            summary_table(results, metric)
            for metric in METRICS
            if not metric.startswith("eer") and results[metric].notnull().any()
        ],
        "against_snr": _image(plots.eer_against_snr(results)) if len(distinct) > 1 else None,
        "det": _image(plots.det(results)),
        "distributions": [
            _image(plots.score_distributions(results, noise=condition.noise, snr=condition.snr))
            for condition in dict.fromkeys([distinct[0], hardest])
        ],
        "best": best,
        "comparisons": comparison_tables(results, best, others),
        "genders": breakdown_table(results, "gender") if "eer_by_gender" in results else None,
        "speakers": speakers.head(MOST_SPEAKERS),
        "speakers_left_out": max(0, len(speakers) - MOST_SPEAKERS),
    }


def _image(figure: "Figure") -> dict[str, str]:
    """An SVG image whose text the browser sets, so that names in any script are legible."""
    from matplotlib import rc_context

    svg = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "spkdask"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Type"]))
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return {"source": source, "title": figure.get_suptitle().replace(r"\$", "$")}
