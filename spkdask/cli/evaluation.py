"""Commands that read scores."""

import json
import math
import sys
from enum import StrEnum
from typing import Annotated

import typer

from spkdask.errors import InputError

app = typer.Typer()


class TableFormat(StrEnum):
    text = "text"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


RunFolder = Annotated[str, typer.Argument(metavar="DIR", help="A run's folder or URL.")]
Format = Annotated[TableFormat, typer.Option(help="How to write the table.")]


@app.command()
def report(
    folder: RunFolder,
    to: Annotated[
        str | None, typer.Option(metavar="FILE", help="[default: DIR/report.html]")
    ] = None,
) -> None:
    """Write a run's tables and plots as one self-contained HTML page."""
    import spkdask
    from spkdask.evaluation import write_report

    run = spkdask.open_run(folder)
    path = to or f"{folder.rstrip('/')}/report.html"
    write_report(
        run.results, path, dictionaries=run.example_dictionaries(), pooled=run.example_pooled()
    )
    print(path)


@app.command()
def table(
    folder: RunFolder,
    metric: Annotated[str, typer.Option(help="eer, min_dcf, cllr or another metric.")] = "eer",
    format: Format = TableFormat.text,
    intervals: Annotated[bool, typer.Option(help="Give each EER's 95% interval.")] = True,
    by: Annotated[str | None, typer.Option(help="Break the EER down by speaker or gender.")] = None,
) -> None:
    """Print one metric by system and condition."""
    import spkdask
    from spkdask.evaluation import breakdown_table, format_table, summary_table

    if by is not None and metric != "eer":
        raise InputError(f"--by breaks down the EER only: leave out --metric {metric}")
    results = spkdask.open_results(folder)
    if by is None:
        cells = summary_table(results, metric, intervals=intervals)
    else:
        cells = breakdown_table(results, by)
    print(format_table(cells, format), end="")


@app.command()
def scores(
    folder: RunFolder,
    system: Annotated[str | None, typer.Option(help="Needed if there are several.")] = None,
    noise: Annotated[str | None, typer.Option(help="Needed if there are several.")] = None,
    snr: Annotated[float | None, typer.Option(help="In dB. [default: clean speech]")] = None,
    format: Annotated[str, typer.Option(help="kaldi, or csv with speakers and labels.")] = "kaldi",
) -> None:
    """Print one system's score for every trial in one condition."""
    import spkdask
    from spkdask.evaluation import write_scores

    if noise not in (None, "none") and snr is None:
        raise InputError(f"--noise {noise} needs --snr; leave out both for clean speech")
    results = spkdask.open_results(folder)
    snr = math.inf if snr is None else snr
    write_scores(results, sys.stdout, system=system, noise=noise, snr=snr, format=format)


@app.command()
def compare(
    folder: RunFolder,
    a: Annotated[str, typer.Argument(help="The system in question.")],
    b: Annotated[str, typer.Argument(help="Its baseline.")],
    format: Format = TableFormat.text,
) -> None:
    """Say whether system A really beats system B, by a paired bootstrap over speakers."""
    import spkdask
    from spkdask.evaluation import comparison_table, format_table

    print(format_table(comparison_table(spkdask.open_results(folder), a, b), format), end="")


@app.command()
def evaluate(
    trials: Annotated[str, typer.Option(metavar="FILE", help="Lines of: model test label.")],
    scores: Annotated[str, typer.Option(metavar="FILE", help="Lines of: model test score.")],
    c_miss: Annotated[float, typer.Option(help="The cost of a miss. Kaldi's is 1.")] = 10,
    c_fa: Annotated[float, typer.Option(help="The cost of a false accept.")] = 1,
    p_target: Annotated[float, typer.Option(help="The prior of a target trial.")] = 0.01,
    seed: Annotated[int, typer.Option(help="For the bootstrap and the folds.")] = 0,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON; rates are fractions.")
    ] = False,
) -> None:
    """Measure any toolkit's scores against a labelled trial list."""
    from spkdask.corpus import read_scores, read_trials
    from spkdask.evaluation import Cost, evaluate_scores, evaluation_text

    if not (0 < c_miss < math.inf and 0 < c_fa < math.inf and 0 < p_target < 1):
        raise InputError("--c-miss and --c-fa must be above 0, and --p-target between 0 and 1")
    cost = Cost(miss=c_miss, false_accept=c_fa, p_target=p_target)
    labelled = read_trials(trials)
    if "target" not in labelled or labelled["target"].nunique() < 2:
        raise InputError(
            f"{trials}: error rates need both target and non-target trials; "
            "end each line with target or nontarget"
        )
    figures = evaluate_scores(read_scores(scores, labelled), labelled, cost=cost, seed=seed)
    if as_json:
        known = {name: value if math.isfinite(value) else None for name, value in figures.items()}
        print(json.dumps(known | {"cost": cost.model_dump()}, indent=2))
    else:
        print(evaluation_text(figures, cost))
