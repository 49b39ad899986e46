"""Commands that check, start, follow, stop and tidy a run."""

import shlex
from functools import partial
from typing import Annotated

import typer
from typer import Argument, Option

from spkdask.errors import InputError, RunError

app = typer.Typer()

JobFile = Annotated[str, Argument(metavar="JOB", help="A job file (TOML).")]
RunDir = Annotated[str, Argument(metavar="DIR", help="A run's folder or URL.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a key of the job: systems.atbc.rho=3."),
]


@app.command()
def run(
    job: JobFile,
    out: Annotated[str, Option(metavar="DIR", help="A folder or URL for the results.")],
    store: Annotated[
        str | None,
        Option(metavar="DIR", help="A store to share with other runs.  [default: OUT/store]"),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show what it would compute; write nothing.")
    ] = False,
    workers: Annotated[
        int | None, Option(min=1, help="Local worker processes.  [default: one a core]")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    cluster: Annotated[str | None, Option(metavar="FILE", help="A cluster to start.")] = None,
    detach: Annotated[bool, Option("--detach", help="Leave the job on the scheduler.")] = False,
    dashboard: Annotated[
        bool, Option("--dashboard", help="Serve Dask's dashboard on loopback.")
    ] = False,
    overrides: Overrides = None,
    tls_ca_file: Annotated[str | None, Option(metavar="FILE", help="For tls://.")] = None,
    tls_cert: Annotated[str | None, Option(metavar="FILE", help="For tls://.")] = None,
    tls_key: Annotated[str | None, Option(metavar="FILE", help="For tls://.")] = None,
) -> None:
    """Run a job, or resume it, and print its error rates."""
    if sum(choice is not None for choice in (workers, scheduler, cluster)) > 1:
        raise InputError("give only one of --workers, --scheduler and --cluster")
    if not scheduler and (detach or tls_ca_file or tls_cert or tls_key):
        raise InputError(
            "--detach and --tls-* are for a running scheduler; add --scheduler ADDRESS"
        )
    if not (scheduler or cluster or dry_run):
        from spkdask.pipeline.forking import start_fork_server

        start_fork_server()

    from spkdask.evaluation import closing_text, format_table
    from spkdask.pipeline import clusters, running
    from spkdask.pipeline.graph import Connect

    loaded = running.read_job(job, overrides or ())
    if dry_run:
        costs = running.dry_run(loaded, out, store=store)
        costs.index = costs.index.map(": ".join)
        costs.loc["all"] = costs.sum(skipna=False)
        cells = costs.map(lambda value: f"{value:,.0f}".replace("nan", "?"))
        cells.columns = ["stored", "to compute", "stored (MB)", "new (about MB)"]
        print(format_table(cells, "text"), end="")
        return
    connect: Connect = partial(clusters.local_client, workers, dashboard=dashboard)
    if scheduler:
        tls = {"ca_file": tls_ca_file, "cert": tls_cert, "key": tls_key}
        connect = partial(clusters.scheduler_client, scheduler, **tls)
    elif cluster:
        connect = clusters.ClusterFile.read(cluster).client
    if dashboard:
        connect = partial(clusters.showing_dashboard, connect)
    if detach:
        with connect() as client:
            running.submit(loaded, out, client, store=store)
        print("Submitted. Follow it with:", shlex.join(["spkdask", "status", out]))
    else:
        print(closing_text(running.run_on(loaded, out, connect, store=store)))


@app.command()
def check(job: JobFile, overrides: Overrides = None) -> None:
    """List every problem in a job and its corpus, without running it."""
    from spkdask.pipeline import running

    print(running.check(running.read_job(job, overrides or ())).summary())


@app.command()
def status(out: RunDir, as_json: AsJson = False) -> None:
    """Show a run's progress, or why it failed."""
    from spkdask.store.folder import RunFolder
    from spkdask.store.status import read_status

    current = read_status(RunFolder.existing(out))
    print(current.model_dump_json(exclude={"token"}) if as_json else current)


@app.command()
def cancel(out: RunDir) -> None:
    """Stop a run. What it has finished is kept, and running the job again resumes it."""
    from spkdask.pipeline import running

    if (ended := running.cancel(out)).is_active:
        raise RunError(f"{out}: the run has been asked to stop, and has not yet; see its status")
    print(ended)


@app.command()
def audio(out: RunDir, to: Annotated[str, Option(metavar="FOLDER", help="A new folder.")]) -> None:
    """Write what the systems heard, in every role and condition, with Kaldi lists."""
    import spkdask

    print(*spkdask.open_run(out).write_audio(to), sep="\n")


@app.command()
def clean(
    out: RunDir,
    forget: Annotated[
        list[str] | None, Option(metavar="DIR", help="A deleted run of the same store.")
    ] = None,
) -> None:
    """Remove what no run on this one's store needs, and whatever is damaged."""
    from spkdask.store import cleaning
    from spkdask.store.folder import RunFolder

    unused, damaged, freed = cleaning.clean(RunFolder.existing(out), forget or ())
    print(
        f"Removed {unused:,} unused and {damaged:,} damaged batches, {freed / 1e6:,.1f} MB in all."
    )
    if damaged:
        print("Run the job again to restore the damaged ones.")
