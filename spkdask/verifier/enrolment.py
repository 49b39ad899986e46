"""From audio to the recordings that are stored, and from those to a voice's model."""

import hashlib
import math
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from spkdask.arrays import Arrays, Floats
from spkdask.corpus.rows import parse_gender
from spkdask.errors import InputError
from spkdask.frontend.presence import TOO_LITTLE, Hearing, listen
from spkdask.systems.codes import CODE_ARRAYS
from spkdask.systems.scorer import Copies
from spkdask.systems.trained import Trained
from spkdask.verifier.population import score_voices
from spkdask.verifier.speakers import PROBE_SECONDS, Recording, Voice

SHORT_SECONDS = 5
SURELY_MALE_HERTZ, SURELY_FEMALE_HERTZ = 130, 190


class EnrolmentWarning(UserWarning):
    """Voices were added, but a recording was left out or a speaker has little speech."""


def warn(message: str) -> None:
    warnings.warn(message, EnrolmentWarning, stacklevel=2)


def label(audio: object, position: int) -> str:
    """What messages call a recording."""
    name = audio if isinstance(audio, str | os.PathLike) else getattr(audio, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else f"recording {position + 1}"


def check_name(speaker: str) -> None:
    if not isinstance(speaker, str) or not speaker.strip() or not speaker.isprintable():
        raise InputError(f"{speaker!r} cannot name a speaker; give printable text")


def stated_gender(text: str | None) -> str | None:
    try:
        return parse_gender(text or "") or None
    except ValueError as error:
        raise InputError(str(error)) from None


def hear(trained: Trained, samples: Floats) -> tuple[list[Hearing], str]:
    """The speech check of each piece, and why none passes if none does."""
    rate = trained.system.sample_rate
    hearings = [listen(piece, sample_rate=rate) for piece in trained.pieces(samples)]
    return hearings, all(each.problem for each in hearings) * hearings[0].problem


def usable_recordings(
    trained: Trained, audio: Iterable[tuple[str, Floats]], *, scraps: bool
) -> tuple[list[Recording], list[str]]:
    """The recordings that hold speech, and what is wrong with each labelled one that does not.

    A word or two is too little to judge. With `scraps`, such recordings are kept beside good ones.
    """
    good: list[Recording] = []
    short: list[Recording] = []
    problems, doubts = [], []
    for name, samples in audio:
        hearings, problem = hear(trained, samples)
        if not problem:
            described = list(_recordings(trained, samples, hearings))
            good += described
            problems += [] if described else [f"{name}: {TOO_LITTLE}"]
        elif scraps and len(samples) < SHORT_SECONDS * trained.system.sample_rate:
            short += _recordings(trained, samples, hearings)
            doubts.append(f"{name}: {problem}")
        else:
            problems.append(f"{name}: {problem}")
    return (good + short, problems) if good else ([], problems + doubts)


def make_voices(
    trained: Trained,
    probes: Sequence[Arrays],
    speakers: Sequence[tuple[Sequence[Copies], str | None, float]],
) -> list[Voice]:
    """A model for each (recordings, stated gender, logarithm of pitch).

    Under the wrong gender's cohort, impostors of the voice's own gender score too high. So where
    none is stated and pitch leaves a doubt, the cohort is the one that best holds back the
    background's `probes`.
    """
    only, *others = trained.scorers
    if only and not others and any(gender != only for _, gender, _ in speakers):
        raise InputError(
            f"the model comes from a run whose claims were all of gender {only}, so it judges "
            "only speakers stated to be so; give that gender, or export a run of both"
        )
    choices = [
        [_voice(trained, cohort, recordings) for cohort in _cohorts(trained, gender, pitch)]
        for recordings, gender, pitch in speakers
    ]
    undecided = [voice for voices in choices if len(voices) > 1 for voice in voices]
    if not undecided:
        return [voices[0] for voices in choices]
    scores = np.sort([score_voices(trained, [probe], undecided) for probe in probes], axis=0)
    levels = dict(zip(map(id, undecided), scores[len(probes) // 2 :].mean(axis=0), strict=True))
    return [min(voices, key=lambda voice: levels.get(id(voice), 0)) for voices in choices]


def _cohorts(trained: Trained, gender: str | None, pitch: float) -> list[str]:
    if not gender and math.exp(pitch) < SURELY_MALE_HERTZ:
        gender = "m"
    elif not gender and math.exp(pitch) > SURELY_FEMALE_HERTZ:
        gender = "f"
    return [gender] if gender and gender in trained.scorers else list(trained.scorers)


def _voice(trained: Trained, cohort: str, recordings: Sequence[Copies]) -> Voice:
    arrays = trained.scorers[cohort].enrol(recordings) or {}
    return Voice(cohort, {name: a for name, a in arrays.items() if not name.endswith(CODE_ARRAYS)})


def _recordings(trained: Trained, samples: Floats, hearings: list[Hearing]) -> Iterator[Recording]:
    rate = trained.system.sample_rate
    for piece, heard in zip(trained.pieces(samples), hearings, strict=True):
        if not (copies := trained.enrolment_copies(piece))[0]:
            continue
        excerpt = None
        if len(parts := np.array_split(piece, math.ceil(len(piece) / rate / PROBE_SECONDS))) > 3:
            excerpt = trained.describe(max(parts, key=lambda part: np.abs(part).mean()))
        digest = hashlib.sha256(piece.data).hexdigest()
        pitch = None if heard.problem else math.log(heard.pitch)
        yield Recording(digest, len(piece) / rate, copies, heard.speech_seconds, pitch, excerpt)
