"""The figures of one score file from any toolkit."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from spkdask.errors import InputError
from spkdask.evaluation.evaluator import METRICS, Evaluator
from spkdask.evaluation.metrics import DEFAULT_COST, Cost, act_dcf, cllr, labelled_scores
from spkdask.evaluation.tables import display

NEED_CALIBRATION = ("act_dcf", "cllr")


def evaluate_scores(
    scores: ArrayLike, trials: pd.DataFrame, *, cost: Cost = DEFAULT_COST, seed: int = 0
) -> dict[str, float]:
    """Every metric of scores (trials,), and the counts of `trials`, `targets` and `nontargets`.

    Another toolkit's scores may be likelihood ratios already, and recalibrating would hide their
    faults. So `act_dcf` and `cllr` take them as they are, and `calibrated_act_dcf` and
    `calibrated_cllr` follow a calibration cross-validated by speaker.
    """
    scores, target = labelled_scores(scores, trials["target"])
    if np.isnan(scores).all():
        raise InputError("every score is NaN, so there is nothing to measure: check the scores")
    metrics = Evaluator(trials, cost=cost, seed=seed).measure(scores).metrics
    calibrated = {f"calibrated_{name}": metrics[name] for name in NEED_CALIBRATION}
    as_given = {"act_dcf": act_dcf(scores, target, cost=cost), "cllr": cllr(scores, target)}
    targets = int(target.sum())
    counts = {"trials": len(target), "targets": targets, "nontargets": len(target) - targets}
    return metrics | as_given | calibrated | counts


def evaluation_text(figures: dict[str, float], cost: Cost) -> str:
    """What `evaluate_scores` returned, for a person to read."""
    lines = {
        "Trials": "{trials:,} ({targets:,} target, {nontargets:,} non-target)".format(**figures),
        "Cost": str(cost),
    }
    for name, metric in METRICS.items():
        value = display(figures[name], name)
        if name in NEED_CALIBRATION:
            calibrated = display(figures[f"calibrated_{name}"], name)
            value += f" taking the scores as LLRs, {calibrated} after calibration"
        lines[metric.heading] = value
    width = max(map(len, lines))
    return "\n".join(f"{title:{width}}  {value}" for title, value in lines.items())
