"""The command line. Commands import what they need when called, so `--help` is instant."""

import gc
import signal
import sys
import traceback
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from spkdask import __version__
from spkdask.cli import corpus, evaluation, quickstart, runs, verification
from spkdask.errors import InputError, RunError

BAD_INPUT = 2
FAILED = 3


class _Commands(TyperGroup):
    """Exit status 1 is `verify` rejecting a speaker, so no failure may end with it."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            print("Interrupted. What was finished is kept.", file=sys.stderr)
            raise
        except BrokenPipeError:  # Typer would exit with 1 for this
            raise typer.Exit(FAILED) from None
        except EOFError as error:  # and for this
            raise RuntimeError("a file ended early") from error


app = typer.Typer(
    cls=_Commands,
    help="Noise-robust speaker verification by sparse coding.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(quickstart.app)
app.add_typer(runs.app)
app.add_typer(evaluation.app)
app.add_typer(verification.app)
app.add_typer(corpus.app, name="corpus")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"spkdask {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(100_000)  # collecting as often as usual takes a seventh of start-up
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that batch jobs are withdrawn
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="spkdask")
    except (InputError, RunError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
    except Exception:
        traceback.print_exc()
        sys.exit(FAILED)
    finally:
        gc.freeze()  # or Python spends half a second collecting the libraries' objects as it exits
