"""A whole corpus of generated voices, for demonstrations, tests and benchmarks."""

import math
import os
import wave
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from spkdask.corpus.paths import Location
from spkdask.corpus.protocol import draw_trials
from spkdask.corpus.rows import MAX_UTTERANCES, SYNTHETIC, Row
from spkdask.corpus.sounds import MAX_HOURS
from spkdask.corpus.writing import corpus_files, write_files
from spkdask.errors import InputError
from spkdask.hashing import digest, random_stream

ENROL_FILE_SECONDS = 30
BACKGROUND_FILE_SECONDS = 10
TESTS_PER_SPEAKER = 5
VOICES_VERSION = 1


def synthesize(
    folder: Location,
    *,
    speakers: int = 20,
    background_speakers: int = 40,
    enrol_seconds: float = 60,
    test_seconds: float = 5,
    tests: int | None = None,
    claims_per_test: int | None = None,
    background_seconds: float = 30,
    sample_rate: int = 8000,
    seed: int = 0,
    workers: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Path:
    """Write generated voices with a manifest, trials and a job into `folder`; return the job.

    `tests` is the total, dealt round the speakers (default: five each). Each test claims its own
    speaker and others of that gender, `claims_per_test` in all (default: all of them).
    `enrol_seconds` and `background_seconds` are for each speaker. Calling again with the same
    options writes only what is missing. `progress` is given the speakers done and their total.
    """
    from spkdask.corpus import voices  # Numba is slow to import

    tests = TESTS_PER_SPEAKER * speakers if tests is None else tests
    seconds = {"enrol": enrol_seconds, "test": test_seconds, "background": background_seconds}
    _check_options(speakers, background_speakers, tests, claims_per_test, seconds, sample_rate)
    folder = Path(folder).absolute()
    # Other options make other audio, so they get a folder of their own.
    options = digest(VOICES_VERSION, *map(float, seconds.values()), sample_rate, seed)
    audio = folder / f"voices-{options[:8]}"
    enrol_files = math.ceil(enrol_seconds / ENROL_FILE_SECONDS)
    background_files = math.ceil(background_seconds / BACKGROUND_FILE_SECONDS)
    if speakers * enrol_files + background_speakers * background_files + tests > MAX_UTTERANCES:
        raise InputError(f"these options are over the limit of {MAX_UTTERANCES:,} files")
    file_seconds = seconds | {
        "enrol": enrol_seconds / enrol_files,
        "background": background_seconds / background_files,
    }
    people = [
        _list_files(audio, "spk", number, "enrol", enrol_files)
        + _list_files(audio, "spk", number, "test", len(range(number, tests, speakers)))
        for number in range(speakers)
    ] + [
        _list_files(audio, "bg", number, "background", background_files)
        for number in range(background_speakers)
    ]
    rows = [row for person in people for row in person]
    files = corpus_files(folder, rows, draw_trials(rows, claims_per_test, seed))

    def record(person: list[Row]) -> None:
        voice = voices.draw_voice(random_stream(seed, "voice", person[0].speaker), person[0].gender)
        for row in person:
            if not Path(row.path).exists():
                rng = random_stream(seed, "session", row.speaker, row.session)
                session = voices.draw_session(rng, voice)
                rng = random_stream(seed, "speech", row.id)
                samples = voices.speak(rng, session, file_seconds[row.role], sample_rate)
                _write_wav(Path(row.path), (samples * 32767).astype("<i2").tobytes(), sample_rate)

    with ThreadPoolExecutor(workers or os.cpu_count()) as pool:
        for done, _ in enumerate(pool.map(record, people), start=1):
            if progress:
                progress(done, len(people))
    return write_files(folder, files)


def _check_options(
    speakers: int,
    background_speakers: int,
    tests: int,
    claims_per_test: int | None,
    seconds: dict[str, float],
    sample_rate: int,
) -> None:
    ranges = {
        "speakers": (speakers, 1, MAX_UTTERANCES),
        "background_speakers": (background_speakers, 0, MAX_UTTERANCES),
        "tests": (tests, 1, MAX_UTTERANCES),
        "claims_per_test": (1 if claims_per_test is None else claims_per_test, 1, MAX_UTTERANCES),
        "sample_rate": (sample_rate, 8000, 48000),
    } | {f"{role}_seconds": (value, 0.01, MAX_HOURS * 3600) for role, value in seconds.items()}
    if problems := [
        f"{name} is {value}; give a value from {low:,} to {high:,}"
        for name, (value, low, high) in ranges.items()
        if not low <= value <= high
    ]:
        raise InputError(*problems)


def _list_files(audio: Path, prefix: str, number: int, role: str, count: int) -> list[Row]:
    """Enrolment is one session. Every other file is a session of its own."""
    speaker, gender = f"{prefix}{number:04d}", "fm"[number % 2]
    rows = []
    for take in range(count):
        session = role if role == "enrol" else f"{role}{take:03d}"
        name = f"{speaker}-{role}{take:03d}"
        path = f"{audio}/{speaker}/{session}/{name}.wav"
        rows.append(Row("", name, path, speaker, role, session, gender, set=SYNTHETIC))
    return rows


def _write_wav(path: Path, pcm: bytes, sample_rate: int) -> None:
    """A file appears whole or not at all, so that an interrupted corpus can be finished."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial")
    with wave.open(str(partial), "wb") as file:  # soundfile would wait for the disk on each file
        file.setparams((1, 2, sample_rate, 0, "NONE", ""))
        file.writeframes(pcm)
    partial.replace(path)
