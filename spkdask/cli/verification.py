"""Commands that export a system and use it on callers."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from spkdask.cli.runs import AsJson, RunDir
from spkdask.errors import InputError

REJECTED = 1

app = typer.Typer()

ModelDir = Annotated[Path, Argument(metavar="MODEL", help="A folder written by `export`.")]
Speaker = Annotated[str, Argument(metavar="SPEAKER", help="The speaker's name.")]
AudioFile = Annotated[str, Argument(metavar="AUDIO", help="A recording.")]
Channel = Annotated[int | None, Option(min=0, help="The channel to use, from 0.")]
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
) -> None:
    """Write a run's system as a calibrated model with nobody enrolled."""
    import spkdask

    print(spkdask.export(out, system, to, **_point(cost, false_accept_rate)))


@app.command()
def enrol(
    model: ModelDir,
    speaker: Speaker,
    audio: Annotated[list[str], Argument(metavar="AUDIO...", help="Recordings of the speaker.")],
    gender: Annotated[str | None, Option(help="f or m.  [default: judged from the voice]")] = None,
    replace: Annotated[bool, Option("--replace", help="Drop their earlier recordings.")] = False,
    channel: Channel = None,
) -> None:
    """Add a speaker, or add recordings to one."""
    from spkdask import Verifier

    verifier = Verifier(model)
    verifier.enrol(speaker, audio, channel=channel, gender=gender, replace=replace)
    print(_describe(speaker, verifier.speakers()[speaker]))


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
    from spkdask import Verifier

    point = _point(cost, false_accept_rate)
    decision = Verifier(model).verify(speaker, audio, channel=channel, **point)
    print(json.dumps(asdict(decision)) if as_json else decision)
    raise typer.Exit(0 if decision else REJECTED)


@app.command()
def identify(
    model: ModelDir,
    audio: AudioFile,
    false_accept_rate: Rate = None,
    cost: CostText = None,
    channel: Channel = None,
    as_json: AsJson = False,
) -> None:
    """Rank the enrolled speakers, and name one or answer "nobody enrolled"."""
    from spkdask import Verifier

    answer = Verifier(model).identify(audio, channel=channel, **_point(cost, false_accept_rate))
    print(json.dumps(asdict(answer)) if as_json else answer)


@app.command()
def speakers(model: ModelDir, as_json: AsJson = False) -> None:
    """List the enrolled speakers."""
    from spkdask import Verifier

    enrolled = Verifier(model).speakers()
    lines = [_describe(name, facts) for name, facts in enrolled.items()]
    print(json.dumps(enrolled) if as_json else "\n".join(lines) or "nobody enrolled")


@app.command()
def remove(model: ModelDir, speaker: Speaker) -> None:
    """Erase an enrolled speaker."""
    from spkdask import Verifier

    Verifier(model).remove(speaker)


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
