"""From scores to figures that can be published. Plots are in `spkdask.evaluation.plots`.

Each name is imported when it is first used, so that a verifier gets `Cost` and `Calibration`
without pandas or xarray.
"""

from typing import TYPE_CHECKING

from spkdask.lazy import lazy_names

if TYPE_CHECKING:
    from spkdask.evaluation.calibration import Calibration, fit_calibration
    from spkdask.evaluation.comparison import compare, comparison_table
    from spkdask.evaluation.exports import write_scores
    from spkdask.evaluation.formats import format_table
    from spkdask.evaluation.fusion import add_system, fuse
    from spkdask.evaluation.metrics import Cost, act_dcf, cllr, eer, min_cllr, min_dcf, rocch_eer
    from spkdask.evaluation.outside import evaluate_scores, evaluation_text
    from spkdask.evaluation.report import write_report
    from spkdask.evaluation.report_file import is_report
    from spkdask.evaluation.results import label_scores, select_speakers
    from spkdask.evaluation.tables import breakdown_table, closing_text, summary_table
    from spkdask.evaluation.unusable import unusable_models, unusable_tests

_HOMES = {
    "calibration": ("Calibration", "fit_calibration"),
    "comparison": ("compare", "comparison_table"),
    "exports": ("write_scores",),
    "formats": ("format_table",),
    "fusion": ("add_system", "fuse"),
    "metrics": ("Cost", "act_dcf", "cllr", "eer", "min_cllr", "min_dcf", "rocch_eer"),
    "outside": ("evaluate_scores", "evaluation_text"),
    "report": ("write_report",),
    "report_file": ("is_report",),
    "results": ("label_scores", "select_speakers"),
    "tables": ("breakdown_table", "closing_text", "summary_table"),
    "unusable": ("unusable_models", "unusable_tests"),
}

__all__ = [
    "Calibration",
    "Cost",
    "act_dcf",
    "add_system",
    "breakdown_table",
    "cllr",
    "closing_text",
    "compare",
    "comparison_table",
    "eer",
    "evaluate_scores",
    "evaluation_text",
    "fit_calibration",
    "format_table",
    "fuse",
    "is_report",
    "label_scores",
    "min_cllr",
    "min_dcf",
    "rocch_eer",
    "select_speakers",
    "summary_table",
    "unusable_models",
    "unusable_tests",
    "write_report",
    "write_scores",
]

__getattr__ = lazy_names(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
