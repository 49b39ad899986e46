"""Commands that read scores."""

import typer

app = typer.Typer()
