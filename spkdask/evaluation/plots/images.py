"""The plots that a report shows, as images for its page."""

import base64
import io
import warnings
from typing import Any

import xarray as xr
from matplotlib import rc_context
from matplotlib.figure import Figure

from spkdask.evaluation import plots
from spkdask.evaluation.conditions import DURATIONS, NONE, conditions
from spkdask.evaluation.runs import Results, by_run, every_condition

MOST_PANELS = 16
MOST_CHANNEL_PANELS = 4


def result_images(results: Results) -> dict[str, Any]:
    """Only the plots against duration show the shorter lengths, which keeps the page short."""
    longest = _narrowed(results, *DURATIONS)
    labels = every_condition(longest)
    eers = []
    if any(label.channel != NONE for label in labels):
        is_many = len({(label.noise, label.snr) for label in labels}) > MOST_CHANNEL_PANELS
        eers.append(plots.eer_by_channel(_narrowed(longest, "snr") if is_many else longest))
    if noisy := {(label.channel, label.noise) for label in labels if label.snr != float("inf")}:
        is_many = len(noisy) > MOST_PANELS
        eers.append(plots.eer_against_snr(_narrowed(longest, "channel") if is_many else longest))
    for axis in DURATIONS:
        if any(each.sizes.get(axis, 0) > 1 for each in by_run(results).values()):
            eers.append(plots.eer_against_duration(results, axis))
    uncrossed = [label for label in labels if label.is_clean or label.mean]
    shown = labels if len(labels) <= MOST_PANELS else uncrossed or labels
    return {
        "eer_plots": list(map(image, eers)),
        "det": image(plots.det(longest, conditions=[label.name for label in shown])),
        "distributions": [
            image(figure)
            for each in by_run(_narrowed(longest, "seed")).values()
            for figure in _distributions(each)
        ],
    }


def image(figure: Figure) -> dict[str, str]:
    """An SVG image whose text the browser sets, so that names in any script are legible."""
    svg = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "spkdask"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Type"]))
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return {"source": source, "title": figure.get_suptitle().replace(r"\$", "$")}


def _distributions(results: xr.Dataset) -> list[Figure]:
    """In the first condition and in the hardest."""
    labels = conditions(results)
    hardest = max(labels, key=lambda label: label.of(results.eer).fillna(0).sum().item())
    return [
        plots.score_distributions(results, noise=label.noise, snr=label.snr, channel=label.channel)
        for label in dict.fromkeys([labels[0], hardest])
    ]


def _narrowed(results: Results, *axes: str) -> Results:
    """With one value left on each of the axes: the longest of lengths, or else the first."""
    if not isinstance(results, xr.Dataset):
        return {run: _narrowed(each, *axes) for run, each in results.items()}  # type: ignore[misc]
    for axis in set(axes) & set(results.dims):
        place = results[axis].values.argmax() if axis in DURATIONS else 0
        results = results.isel({axis: slice(place, place + 1)})
    return results
