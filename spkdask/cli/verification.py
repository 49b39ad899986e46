"""Commands that export a system and use it on callers."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from spkdask.cli.runs import AsJson, RunDir
from spkdask.errors import InputError

if TYPE_CHECKING:
    from spkdask import Verifier

REJECTED = 1

app = typer.Typer()

ModelDir = Annotated[Path, Argument(metavar="MODEL", help="A folder written by `export`.")]
Speaker = Annotated[str, Argument(metavar="SPEAKER", help="The speaker's name.")]
AudioFile = Annotated[str, Argument(metavar="AUDIO", help="A recording, or - for standard input.")]
Channel = Annotated[str | None, Option(help="The channel to use: from 0, or A or B.")]
Gender = Annotated[str | None, Option(help="f or m.  [default: judged from the voice]")]
Rate = Annotated[float | None, Option(help="Operate at this share of impostors: 0.01 is 1%.")]
CostText = Annotated[
    str | None, Option(metavar="MISS,FA,PRIOR", help="Operate at least cost, as in 10,1,0.01.")
]


@app.command()
def export(
    out: RunDir,
    system: Annotated[str, Option(metavar="NAME", help="The system's label in the run.")],
    to: Annotated[Path, Option(metavar="MODEL", help="A new folder.")],
    false_accept_rate: Rate = None,
    cost: CostText = None,
    like_run: Annotated[
        bool,
        Option("--like-run", help="Callers are like the run's trials: need no local voices."),
    ] = False,
) -> None:
    """Write a run's system as a calibrated model with nobody enrolled."""
    import spkdask

    print(spkdask.export(out, system, to, like_run=like_run, **_point(cost, false_accept_rate)))


@app.command()
def enrol(
    model: ModelDir,
    speaker: Annotated[str | None, Argument(metavar="SPEAKER", help="The speaker's name.")] = None,
    audio: Annotated[list[str] | None, Argument(metavar="AUDIO...", help="Recordings.")] = None,
    manifest: Annotated[
        str | None, Option(metavar="CSV", help="Enrol a corpus manifest's speakers instead.")
    ] = None,
    gender: Gender = None,
    replace: Annotated[bool, Option("--replace", help="Drop their earlier recordings.")] = False,
    channel: Channel = None,
) -> None:
    """Add a speaker, or add recordings to one."""
    if manifest and not (speaker or gender):
        with _changing(model) as verifier:
            names = verifier.enrol_manifest(manifest, channel=channel, replace=replace)
            print(f"{len(names)} speaker(s) enrolled")
    elif speaker is not None and audio and not manifest:
        with _changing(model) as verifier:
            verifier.enrol(
                speaker, _sources(*audio), channel=channel, gender=gender, replace=replace
            )
            print(_describe(speaker, verifier.speakers(speaker)[speaker]))
    else:
        raise InputError("give a speaker and their recordings, or --manifest without them")


@app.command()
def adapt(
    model: ModelDir,
    audio: Annotated[
        list[str] | None, Argument(metavar="AUDIO...", help="Recordings, one person in each.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Drop the earlier ones.")] = False,
    channel: Channel = None,
) -> None:
    """Add local voices: other people, on the lines and in the rooms that callers use."""
    with _changing(model) as verifier:
        held = verifier.adapt(_sources(*audio or []), channel=channel, replace=replace)
        print(f"adapted to {held} recording(s)")


@app.command()
def verify(
    model: ModelDir,
    speaker: Speaker,
    audio: AudioFile,
    false_accept_rate: Rate = None,
    cost: CostText = None,
    channel: Channel = None,
    as_json: AsJson = False,
) -> None:
    """Check a claim. Exits 0 to accept and 1 to reject."""
    point = _point(cost, false_accept_rate)
    decision = _open(model).verify(speaker, *_sources(audio), channel=channel, **point)
    _exit_with(decision, as_json)


@app.command()
def same(
    model: ModelDir,
    first: AudioFile,
    second: AudioFile,
    gender: Gender = None,
    false_accept_rate: Rate = None,
    cost: CostText = None,
    channel: Channel = None,
    as_json: AsJson = False,
) -> None:
    """Check whether two recordings are of one person. Exits 0 if so and 1 if not."""
    point = _point(cost, false_accept_rate)
    audio = _sources(first, second)
    _exit_with(_open(model).same(*audio, channel=channel, gender=gender, **point), as_json)


@app.command()
def identify(
    model: ModelDir,
    audio: AudioFile,
    false_accept_rate: Rate = None,
    cost: CostText = None,
    channel: Channel = None,
    top: Annotated[int, Option(min=1, help="How many speakers to list.")] = 5,
    as_json: AsJson = False,
) -> None:
    """Rank the likeliest speakers, and name one or answer "nobody enrolled"."""
    point = _point(cost, false_accept_rate)
    answer = _open(model).identify(*_sources(audio), channel=channel, top=top, **point)
    print(json.dumps(asdict(answer)) if as_json else answer)


@app.command()
def speakers(model: ModelDir, as_json: AsJson = False) -> None:
    """List the enrolled speakers."""
    enrolled = _open(model).speakers()
    lines = [_describe(name, facts) for name, facts in enrolled.items()]
    print(json.dumps(enrolled) if as_json else "\n".join(lines) or "nobody enrolled")


@app.command()
def remove(model: ModelDir, speaker: Speaker) -> None:
    """Erase an enrolled speaker."""
    _open(model).remove(speaker)


def _open(model: Path) -> "Verifier":
    from spkdask import Verifier

    return Verifier(model)


@contextmanager
def _changing(model: Path) -> Iterator["Verifier"]:
    """Prints warnings as plain lines, and says if the model cannot accept anyone yet."""
    verifier = _open(model)
    from spkdask.verifier.verifier import too_few_voices

    with warnings.catch_warnings(record=True) as notes:
        try:
            yield verifier
        finally:
            for note in notes:
                print(f"warning: {note.message}", file=sys.stderr)
    if lacking := verifier.voices_lacking():
        print(f"nobody is accepted yet: {too_few_voices(lacking)}", file=sys.stderr)


def _sources(*audio: str) -> list[Any]:
    if audio.count("-") > 1:
        raise InputError("standard input holds one recording; give - once, and files for the rest")
    return [sys.stdin if each == "-" else each for each in audio]


def _exit_with(decision: Any, as_json: bool) -> None:
    print(json.dumps(asdict(decision)) if as_json else decision)
    raise typer.Exit(0 if decision else REJECTED)


def _describe(speaker: str, facts: dict[str, Any]) -> str:
    return f"{speaker}: {facts['seconds']:.0f} s in {facts['recordings']} recording(s)"


def _point(cost: str | None, false_accept_rate: float | None) -> dict[str, Any]:
    from spkdask.evaluation import Cost

    point: dict[str, Any] = {"false_accept_rate": false_accept_rate}
    if cost is not None:
        try:
            miss, false_accept, p_target = map(float, cost.split(","))
            point["cost"] = Cost(miss=miss, false_accept=false_accept, p_target=p_target)
        except ValueError:
            raise InputError(
                f"--cost {cost}: give two costs above 0 and a prior under 1, as in 10,1,0.01"
            ) from None
    return point
