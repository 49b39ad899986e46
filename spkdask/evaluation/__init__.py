"""From scores to figures that can be published. Plots are in `spkdask.evaluation.plots`."""

from spkdask.evaluation.calibration import Calibration, fit_calibration
from spkdask.evaluation.formats import format_table
from spkdask.evaluation.metrics import Cost, act_dcf, cllr, eer, min_cllr, min_dcf, rocch_eer
from spkdask.evaluation.results import build_results, select_speakers
from spkdask.evaluation.tables import closing_text, summary_table, unusable_tests

__all__ = [
    "Calibration",
    "Cost",
    "act_dcf",
    "build_results",
    "cllr",
    "closing_text",
    "eer",
    "fit_calibration",
    "format_table",
    "min_cllr",
    "min_dcf",
    "rocch_eer",
    "select_speakers",
    "summary_table",
    "unusable_tests",
]
