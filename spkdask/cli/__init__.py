"""The command line. Commands import what they need when called, so `--help` is instant."""

import sys

import typer

from spkdask.cli import corpus, evaluation, runs, verification
from spkdask.errors import InputError, RunError

BAD_INPUT = 2
FAILED = 3

app = typer.Typer(
    help="Noise-robust speaker verification by sparse coding.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(runs.app)
app.add_typer(evaluation.app)
app.add_typer(verification.app)
app.add_typer(corpus.app, name="corpus")


def main() -> None:
    try:
        app(prog_name="spkdask")
    except (InputError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
