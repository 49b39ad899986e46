"""Plots. Each returns a matplotlib Figure that a notebook shows and `savefig` writes."""

from spkdask.evaluation.plots.codes import atoms, pooled_codes
from spkdask.evaluation.plots.scores import det, eer_against_snr, score_distributions

__all__ = ["atoms", "det", "eer_against_snr", "pooled_codes", "score_distributions"]
