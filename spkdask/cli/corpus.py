"""`spkdask corpus`: commands that each write a manifest, a trial list and a job."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from spkdask.corpus.scanning import Scan

NOTES_SHOWN = 20

app = typer.Typer(help="Make a corpus: a manifest, trials and a job.", no_args_is_help=True)

Seed = Annotated[int, Option(help="Every random choice derives from it.")]
EnrolSeconds = Annotated[float, Option(help="Enrolment audio for each speaker.")]
BackgroundSeconds = Annotated[float, Option(help="Audio for each background speaker.")]
BackgroundShare = Annotated[float, Option(help="Least share of speakers for the background.")]
TestsPerSpeaker = Annotated[int, Option(help="Most tests of each speaker.")]
Claims = Annotated[int, Option(help="Most claims of each test, its own speaker included.")]
Subsets = Annotated[
    list[str] | None,
    Option(help="A part to use; repeat for more.  [default: the dev and test parts]"),
]
Source = Annotated[Path | None, Option(help="An existing copy; nothing is downloaded.")]
Mirror = Annotated[str | None, Option(help="A mirror's folder.  [default: OpenSLR]")]


@app.command()
def synth(
    folder: Annotated[Path, Argument(help="Where to write the audio, lists and job.")],
    speakers: Annotated[int, Option(help="Speakers who are enrolled and tested.")] = 20,
    background_speakers: Annotated[int, Option(help="Other speakers, to train on.")] = 40,
    enrol_seconds: EnrolSeconds = 60,
    test_seconds: Annotated[float, Option(help="Length of each test.")] = 5,
    tests: Annotated[int | None, Option(help="Tests in all.  [default: 5 a speaker]")] = None,
    claims_per_test: Annotated[
        int | None, Option(help="Claims of each test.  [default: every speaker of its gender]")
    ] = None,
    background_seconds: BackgroundSeconds = 30,
    sample_rate: Annotated[int, Option(help="In Hz.")] = 8000,
    seed: Seed = 0,
    workers: Annotated[int | None, Option(min=1, help="Threads.  [default: one a core]")] = None,
) -> None:
    """Generate synthetic voices, with no download."""
    from rich.console import Console
    from rich.progress import Progress

    from spkdask.corpus import synthesize

    with Progress(console=Console(stderr=True), disable=not sys.stderr.isatty()) as bars:
        bar = bars.add_task("Generating voices", total=None)
        job = synthesize(
            folder,
            speakers=speakers,
            background_speakers=background_speakers,
            enrol_seconds=enrol_seconds,
            test_seconds=test_seconds,
            tests=tests,
            claims_per_test=claims_per_test,
            background_seconds=background_seconds,
            sample_rate=sample_rate,
            seed=seed,
            workers=workers,
            progress=lambda done, total: bars.update(bar, completed=done, total=total),
        )
    print(f"{speakers:,} evaluated and {background_speakers:,} background speakers, all synthetic")
    _show_next_step(job)


@app.command()
def scan(
    folders: Annotated[list[str], Argument(help="Trees of SPEAKER/[SESSION/]file.")],
    out: Annotated[Path, Option(help="Where to write the lists and job.")] = Path(),
    genders: Annotated[str | None, Option(help="A list of 'speaker f|m' lines.")] = None,
    channel: Annotated[str | None, Option(help="The channel to use: from 0, or A or B.")] = None,
    background_share: BackgroundShare = 0.33,
    enrol_seconds: EnrolSeconds = 120,
    background_seconds: BackgroundSeconds = 120,
    tests_per_speaker: TestsPerSpeaker = 20,
    claims_per_test: Claims = 100,
    seed: Seed = 0,
) -> None:
    """Build a protocol from folders of recordings."""
    from spkdask import corpus

    protocol = corpus.Protocol(
        background_share=background_share,
        enrol_seconds=enrol_seconds,
        background_seconds=background_seconds,
        tests_per_speaker=tests_per_speaker,
        claims_per_test=claims_per_test,
        seed=seed,
    )
    known = corpus.read_genders(genders) if genders else None
    result = corpus.scan(folders, out, protocol=protocol, genders=known, channel=channel)
    _show_next_step(_show(result).job)


@app.command()
def librispeech(
    folder: Annotated[Path, Argument(help="Where to put the download, lists and job.")],
    subset: Subsets = None,
    source: Source = None,
    url: Mirror = None,
    seed: Seed = 0,
) -> None:
    """Download LibriSpeech, or use a copy, and build a protocol with genders."""
    _show_next_step(fetch_librispeech(folder, subset, source, url, seed).job)


def fetch_librispeech(
    folder: Path, subset: list[str] | None, source: Path | None, url: str | None, seed: int = 0
) -> "Scan":
    from spkdask.corpus.librispeech import URL, prepare_librispeech
    from spkdask.corpus.protocol import Protocol

    return _show(
        prepare_librispeech(
            folder,
            subsets=subset or (),
            source=source,
            url=url or URL,
            protocol=Protocol(seed=seed),
            progress=_DownloadMeter(),
        )
    )


class _DownloadMeter:
    """The part of tqdm's interface that pooch drives."""

    total = done = shown = 0

    def update(self, size: int) -> None:
        self.done = min(self.done + size, self.total)
        if self.total and (percent := 100 * self.done // self.total) > self.shown:
            self.shown = percent
            print(
                f"\r{percent}% of {self.total / 1e6:,.0f} MB", end="", file=sys.stderr, flush=True
            )

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        self.done = self.shown = 0
        print(file=sys.stderr)


def _show(result: "Scan") -> "Scan":
    if (hidden := len(result.notes) - NOTES_SHOWN) > 0:
        print(f"warning: {hidden:,} files were left out besides those below", file=sys.stderr)
    for note in result.notes[-NOTES_SHOWN:]:  # those on the protocol come last
        print(f"warning: {note}", file=sys.stderr)
    print(result.summary)
    return result


def _show_next_step(job: Path) -> None:
    print("Next:", shlex.join(["spkdask", "run", str(job), "--out", str(job.parent / "run")]))
