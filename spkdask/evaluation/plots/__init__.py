"""Plots. Each returns a matplotlib Figure that a notebook shows and `savefig` writes.

With `ax=`, a plot is drawn on the caller's axes, one for each of its panels.
"""

from spkdask.evaluation.plots.codes import atoms, pooled_codes
from spkdask.evaluation.plots.eers import eer_against_duration, eer_against_snr, eer_by_channel
from spkdask.evaluation.plots.scores import det, score_distributions

__all__ = [
    "atoms",
    "det",
    "eer_against_duration",
    "eer_against_snr",
    "eer_by_channel",
    "pooled_codes",
    "score_distributions",
]
