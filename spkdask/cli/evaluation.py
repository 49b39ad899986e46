"""Commands that read scores."""

import json
import math
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spkdask.errors import InputError

if TYPE_CHECKING:
    from spkdask.evaluation.runs import Results

app = typer.Typer()


class TableFormat(StrEnum):
    text = "text"
    csv = "csv"
    markdown = "markdown"
    latex = "latex"


RunFolder = Annotated[str, typer.Argument(metavar="DIR", help="A run's folder or URL.")]
RunFolders = Annotated[list[str], typer.Argument(metavar="DIR...", help="Runs' folders or URLs.")]
Seconds = Annotated[float | None, typer.Option(help="Needed if there are several; inf is whole.")]
Format = Annotated[TableFormat, typer.Option(help="How to write the table.")]


@app.command()
def report(
    folders: RunFolders,
    to: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="[default: DIR/report.html, or report.html for several]"),
    ] = None,
) -> None:
    """Write the tables and plots of one run, or several, as one self-contained HTML page."""
    import spkdask
    from spkdask.evaluation import write_report

    if len(folders) > 1:
        write_report(_open_results(folders), path := to or "report.html")
    else:
        run = spkdask.open_run(folders[0])
        path = to or f"{folders[0].rstrip('/')}/report.html"
        write_report(
            run.results, path, dictionaries=run.example_dictionaries(), pooled=run.example_pooled()
        )
    print(path)


@app.command()
def table(
    folders: RunFolders,
    metric: Annotated[
        list[str] | None,
        typer.Option(help="eer, min_dcf, cllr or another; several go side by side. [default: eer]"),
    ] = None,
    format: Format = TableFormat.text,
    intervals: Annotated[bool, typer.Option(help="Give each EER's 95% interval.")] = True,
    system: Annotated[list[str] | None, typer.Option(help="Only this one; repeatable.")] = None,
    condition: Annotated[
        list[str] | None, typer.Option(help="Only this heading; repeatable.")
    ] = None,
    transpose: Annotated[
        bool, typer.Option("--transpose", help="A row for each condition.")
    ] = False,
    by: Annotated[str | None, typer.Option(help="Break the EER down by speaker or gender.")] = None,
) -> None:
    """Print metrics by system and condition, for one run or several."""
    from spkdask.evaluation import breakdown_table, format_table, summary_table

    metrics = ",".join(metric or ["eer"]).replace(" ", "").split(",")
    if by is not None and (metrics != ["eer"] or system or condition or transpose):
        raise InputError(
            "--by breaks down the EER only, for every system: "
            "leave out --metric, --system, --condition and --transpose"
        )
    results = _open_results(folders)
    if by is None:
        cells = summary_table(
            results,
            metrics,
            intervals=intervals,
            systems=system,
            conditions=condition,
            transpose=transpose,
        )
    else:
        cells = breakdown_table(results, by)
    print(format_table(cells, format), end="")


@app.command()
def scores(
    folder: RunFolder,
    system: Annotated[str | None, typer.Option(help="Needed if there are several.")] = None,
    noise: Annotated[str | None, typer.Option(help="Needed if there are several.")] = None,
    snr: Annotated[float | None, typer.Option(help="In dB. [default: no added noise]")] = None,
    channel: Annotated[str | None, typer.Option(help="[default: none]")] = None,
    test_seconds: Seconds = None,
    enrol_seconds: Seconds = None,
    seed: Annotated[int | None, typer.Option(help="Needed if there are several.")] = None,
    format: Annotated[str, typer.Option(help="kaldi, or csv with speakers and labels.")] = "kaldi",
) -> None:
    """Print one system's score for every trial in one condition."""
    import spkdask
    from spkdask.evaluation import write_scores

    if noise not in (None, "none") and snr is None:
        raise InputError(f"--noise {noise} needs --snr; leave out both for clean speech")
    write_scores(
        spkdask.open_results(folder),
        sys.stdout,
        system=system,
        noise=noise,
        snr=math.inf if snr is None else snr,
        channel=channel,
        test_seconds=test_seconds,
        enrol_seconds=enrol_seconds,
        seed=seed,
        format=format,
    )


@app.command()
def compare(
    folder: RunFolder,
    a: Annotated[str, typer.Argument(help="The system in question.")],
    b: Annotated[str, typer.Argument(help="Its baseline.")],
    other: Annotated[
        str | None, typer.Option("--with", metavar="DIR", help="The run that has B.")
    ] = None,
    format: Format = TableFormat.text,
) -> None:
    """Say whether system A really beats system B, by a bootstrap over speakers."""
    from spkdask.evaluation import comparison_table, format_table

    results = _open_results([folder] if other is None else [folder, other])
    if isinstance(results, dict):
        a, b = (f"{run}: {system}" for run, system in zip(results, (a, b), strict=True))
    print(format_table(comparison_table(results, a, b), format), end="")


def _open_results(folders: list[str]) -> "Results":
    """One run's results, or those of several under their folders' shortest distinct names."""
    import spkdask

    by_path = {
        folder.rstrip("/") if "://" in folder else str(Path(folder).resolve()): folder
        for folder in folders
    }
    if len(by_path) == 1:
        return spkdask.open_results(folders[0])
    for depth in range(1, max(map(len, by_path))):
        named = {"/".join(path.split("/")[-depth:]): folder for path, folder in by_path.items()}
        if len(named) == len(by_path):
            break
    return {name: spkdask.open_results(folder) for name, folder in named.items()}


@app.command()
def evaluate(
    scores: Annotated[str, typer.Option(metavar="FILE", help="Lines of: model test score.")],
    trials: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Lines of: model test label. Not needed if the scores have labels."
        ),
    ] = None,
    c_miss: Annotated[float, typer.Option(help="The cost of a miss. Kaldi's is 1.")] = 10,
    c_fa: Annotated[float, typer.Option(help="The cost of a false accept.")] = 1,
    p_target: Annotated[float, typer.Option(help="The prior of a target trial.")] = 0.01,
    seed: Annotated[int, typer.Option(help="For the bootstrap and the folds.")] = 0,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print JSON; rates are fractions.")
    ] = False,
) -> None:
    """Measure any toolkit's scores against a labelled trial list."""
    from spkdask.corpus import read_scores, read_trials, score_warnings
    from spkdask.evaluation import Cost, evaluate_scores, evaluation_text

    if not (0 < c_miss < math.inf and 0 < c_fa < math.inf and 0 < p_target < 1):
        raise InputError("--c-miss and --c-fa must be above 0, and --p-target between 0 and 1")
    cost = Cost(miss=c_miss, false_accept=c_fa, p_target=p_target)
    labelled = read_trials(trials := trials or scores)
    if "target" not in labelled or labelled["target"].nunique() < 2:
        raise InputError(
            f"{trials}: error rates need both target and non-target trials; "
            "end each line with target or nontarget"
        )
    listed = read_scores(scores, labelled)
    for warning in score_warnings(scores, listed, labelled):
        typer.echo(f"warning: {warning}", err=True)
    figures = evaluate_scores(listed, labelled, cost=cost, seed=seed)
    if as_json:
        known = {name: value if math.isfinite(value) else None for name, value in figures.items()}
        print(json.dumps(known | {"cost": cost.model_dump()}, indent=2))
    else:
        print(evaluation_text(figures, cost))
