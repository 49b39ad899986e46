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
    out: Annotated[str, Option(metavar="DIR", help="A folder or URL for the store and results.")],
    workers: Annotated[
        int | None, Option(min=1, help="Local worker processes.  [default: one a core]")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="A Dask scheduler.")] = None,
    cluster: Annotated[str | None, Option(metavar="FILE", help="A cluster to start.")] = None,
    detach: Annotated[bool, Option("--detach", help="Leave the job on the scheduler.")] = False,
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

    from spkdask.evaluation import closing_text
    from spkdask.pipeline import clusters, running
    from spkdask.pipeline.workers import Connect

    loaded = running.read_job(job, overrides or ())
    connect: Connect = partial(clusters.local_client, workers)
    if scheduler:
        tls = {"ca_file": tls_ca_file, "cert": tls_cert, "key": tls_key}
        connect = partial(clusters.scheduler_client, scheduler, **tls)
    elif cluster:
        connect = clusters.ClusterFile.read(cluster).client
    if detach:
        with connect() as client:
            running.submit(loaded, out, client)
        print("Submitted. Follow it with:", shlex.join(["spkdask", "status", out]))
    else:
        print(closing_text(running.run_on(loaded, out, connect)))


@app.command()
def check(job: JobFile, overrides: Overrides = None) -> None:
    """List every problem in a job and its corpus, without running it."""
    from spkdask.pipeline import running

    print(running.check(running.read_job(job, overrides or ())).summary())


@app.command()
def status(out: RunDir, as_json: AsJson = False) -> None:
    """Show a run's progress, or why it failed."""
    from spkdask.store import RunFolder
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
def clean(out: RunDir) -> None:
    """Remove what the current job does not need, and whatever is damaged."""
    from spkdask.store import RunFolder, cleaning

    unused, damaged, freed = cleaning.clean(RunFolder.existing(out))
    print(
        f"Removed {unused:,} unused and {damaged:,} damaged batches, {freed / 1e6:,.1f} MB in all."
    )
    if damaged:
        print("Run the job again to restore the damaged ones.")
