"""`spkdask quickstart`: from no corpus to a calibrated verifier, by way of LibriSpeech."""

import csv
import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from spkdask.cli.corpus import Mirror, Source, Subsets, fetch_librispeech
from spkdask.errors import InputError

NOISE = {"snr": [10], "sources": {"white": "white", "babble": "babble"}}  # calibrated on too

app = typer.Typer()


@app.command()
def quickstart(
    folder: Annotated[Path, Argument(help="Where to put the download, the run and the model.")],
    network: Annotated[
        str | None, Option(metavar="ONNX", help="A speaker network's path or URL, for `hybrid`.")
    ] = None,
    frontend: Annotated[
        str | None, Option(help="The network's family: 3d-speaker or wespeaker.")
    ] = None,
    to: Annotated[
        Path | None, Option(metavar="MODEL", help="A new folder.  [default: FOLDER/model]")
    ] = None,
    false_accept_rate: Annotated[
        float, Option(min=0.001, max=0.5, help="The share of impostors to let in: 0.01 is 1%.")
    ] = 0.01,
    subset: Subsets = None,
    source: Source = None,
    url: Mirror = None,
    workers: Annotated[
        int | None, Option(min=1, help="Local worker processes.  [default: one a core]")
    ] = None,
) -> None:
    """Download LibriSpeech, train a system on it, and export a verifier."""
    import spkdask
    from spkdask.corpus.writing import MANIFEST, TRIALS
    from spkdask.evaluation import closing_text

    if bool(network) != bool(frontend):
        raise InputError("give --network with its --frontend, which is 3d-speaker or wespeaker")
    model, out = to or folder / "model", folder / "quickstart"
    if model.is_file() or any(model.glob("*")):
        raise InputError(f"{model}: exists, and may hold enrolled speakers; give --to a new folder")
    kind = "hybrid" if network else "robust"
    job = spkdask.load_job(
        {
            "corpus": {"manifest": folder / MANIFEST, "trials": folder / TRIALS},
            "noise": NOISE,
            "systems": {kind: {"network": network, "frontend": frontend} if network else {}},
        }
    )
    job.systems[kind].check()  # before the long download
    fetch_librispeech(folder, subset, source, url)
    print(closing_text(spkdask.run(job, out, workers=workers)))
    spkdask.export(out, kind, model, false_accept_rate=false_accept_rate)
    print(_next_steps(model, spkdask.Verifier(model).voices_lacking()))
    print(_try_out(folder / MANIFEST, out, kind, false_accept_rate))


def _next_steps(model: Path, voices: int) -> str:
    return f"""
The verifier is in {model}. It accepts nobody until it has heard the lines and rooms that your
callers use, so first give it recordings of other people, made as theirs will be.
About ten are best, and {voices} will do.

  {_command("adapt", model)} others/*.wav
  {_command("enrol", model)} alice alice/*.wav
  {_command("verify", model)} alice call.wav"""


def _try_out(manifest: Path, out: Path, kind: str, false_accept_rate: float) -> str:
    """In a model of its own: LibriSpeech's voices say nothing of the user's lines and rooms."""
    with manifest.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))

    def recordings(role: str, *, own: bool) -> list[Path]:
        chosen = (row for row in rows if row["role"] == role and (row["speaker"] == name) == own)
        return [manifest.parent / row["path"] for row in chosen]

    name = next(row["speaker"] for row in rows if row["role"] == "enrol")
    model = manifest.parent / f"try-{kind}"
    options = "--false-accept-rate", false_accept_rate, "--like-run"
    return f"""
With no recordings at hand, try a second model on LibriSpeech: a reader, and then an impostor.

  {_command("export", out, "--system", kind, "--to", model, *options)}
  {_command("enrol", model, name, *recordings("enrol", own=True))}
  {_command("verify", model, name, recordings("test", own=True)[0])}
  {_command("verify", model, name, recordings("test", own=False)[0])}"""


def _command(*words: object) -> str:
    return shlex.join(["spkdask", *map(str, words)])
