"""Calibrate on half of a run's speakers for 1% false accepts, and try the verifier on the rest.

    python jobs/benchmarks/calibration.py RUN [--system robust] [--corpus ../shared/corpus]

Then the halves swap. Speakers are enrolled without their gender, and every trial goes through
`Verifier`. Impostors have the claimed speaker's gender, and are never among the local voices.
"""

import argparse
import math
import shutil
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.signal

import spkdask
from spkdask.corpus import read_audio
from spkdask.effects import Band, Chain, Codec, Recording
from spkdask.frontend import filters, noise
from spkdask.frontend.level import speech_level
from spkdask.hashing import digest, random_stream
from spkdask.verifier import EnrolmentWarning

RATE = 8000
ENROLLED = 20
TRUE_CALLS = 6
STRANGERS = 10
STRANGERS_CALLS = 7

Line = Callable[[str], np.ndarray]
"""From a file's path to the samples that reach the verifier."""


class Person(NamedTuple):
    name: str
    gender: str
    enrolment: list[str]
    calls: list[str]

    def some_calls(self, count: int) -> list[str]:
        return sorted(self.calls, key=lambda path: digest(Path(path).name))[:count]


def people_in(folder: Path) -> list[Person]:
    rows = pd.read_csv(folder / "corpus.csv", dtype=str).query("role != 'background'")
    people = [
        Person(
            str(name),
            own.gender.iloc[0],
            *([str(folder / p) for p in own.path[own.role == role]] for role in ("enrol", "test")),
        )
        for name, own in rows.groupby("speaker")
    ]
    return sorted(people, key=lambda person: digest(person.name))


@cache
def desk(path: str) -> np.ndarray:
    return read_audio(path, sample_rate=RATE)


@cache
def telephone(path: str) -> np.ndarray:
    return Chain((Band(low=300, high=3400), Codec(name="gsm")))(Recording(desk(path), RATE))


def band_stop(path: str) -> np.ndarray:
    sections = scipy.signal.butter(6, [900, 1500], "bandstop", fs=RATE, output="sos")
    return scipy.signal.sosfilt(sections, desk(path))


def in_room(response: np.ndarray, path: str) -> np.ndarray:
    return filters.heard_through(desk(path), response, sample_rate=RATE)


def in_noise(track: np.ndarray, snr: float, path: str) -> np.ndarray:
    speech = desk(path)
    piece = noise.looped_piece(track, len(speech), random_stream(0, Path(path).name))
    return noise.mix(speech, piece, snr=snr, level=speech_level(speech, sample_rate=RATE))


def noises(corpus: Path) -> dict[str, np.ndarray]:
    phase = 2 * np.pi * 50 * np.arange(RATE) / RATE
    return {
        "White": noise.white(60 * RATE, RATE, random_stream(0, "white")),
        "Street": desk(str(corpus / "noise/street.ogg")),
        "Cafe": desk(str(corpus / "noise/cafe.ogg")),
        "Hum": sum(np.sin(k * phase) / k for k in range(1, 13)).astype(np.float32),
    }


class Trials:
    """One model, whose speakers come and go, and calls to it."""

    def __init__(self, model: Path) -> None:
        self.verifier, self._database = spkdask.Verifier(model), model / "speakers.sqlite"
        self.empty = self.save("empty")

    def save(self, name: str) -> Path:
        return Path(shutil.copy(self._database, self._database.with_name(name)))

    def start_from(self, saved: Path, keeping: list[Person] | None = None) -> None:
        shutil.copy(saved, self._database)
        for name in self.verifier.speakers() if keeping else ():
            if name not in [person.name for person in keeping or ()]:
                self.verifier.remove(name)

    def enrol(self, people: list[Person], line: Line) -> None:
        for person in people:
            self.verifier.enrol(person.name, list(map(line, person.enrolment)), sample_rate=RATE)

    def call(self, claimed: list[Person], strangers: list[Person], line: Line) -> Counter:
        """Counts of trials by (whether true, whether accepted), and of calls by whether scored."""
        counts: Counter = Counter()
        enrolled = len(self.verifier.speakers())
        for caller in claimed + strangers:
            true = caller in claimed
            claims = [caller] if true else [p for p in claimed if p.gender == caller.gender]
            for path in (
                caller.some_calls(TRUE_CALLS if true else STRANGERS_CALLS) if claims else ()
            ):
                # Every claim's likelihood ratio at once, against the threshold for one claim.
                ranking = self.verifier.identify(line(path), sample_rate=RATE, top=enrolled).ranking
                accepted = {
                    each.speaker
                    for each in ranking
                    if each.llr is not None and each.llr >= each.threshold - math.log(enrolled)
                }
                counts.update((true, person.name in accepted) for person in claims)
                counts["scored" if ranking else "not scored"] += 1
        return counts

    def pairs(self, people: list[Person], line: Line) -> Counter:
        """The same counts for `same`, on one recording from each of two sessions."""
        counts: Counter = Counter()
        for one, other in product(people, repeat=2):
            if one.gender != other.gender:
                continue
            true = one is other
            for path in other.some_calls(TRUE_CALLS if true else 1):
                found = self.verifier.same(line(one.enrolment[0]), line(path), sample_rate=RATE)
                counts[true, found.accept] += 1
                counts["not scored" if found.score is None else "scored"] += 1
        return counts


def settings(
    trials: Trials, people: list[Person], corpus: Path, half: int
) -> Iterator[tuple[str, str, Counter]]:
    """Each row's name for the channel and for the local voices, and some counts for it."""
    claimed, strangers, many = people[:ENROLLED], people[ENROLLED:], f"{ENROLLED} enrolled"
    tracks = noises(corpus)
    room = desk(str(sorted((corpus / "rooms").iterdir(), key=lambda p: digest(p.name))[half]))
    shared: dict[str, Line] = {
        "As recorded": desk,
        "Telephone": telephone,
        "One room": cache(partial(in_room, room)),
    }
    if half:
        shared["900–1500 Hz stopped"] = band_stop
    else:
        shared["Street at 10 dB"] = partial(in_noise, tracks["Street"], 10)
    saved = {}
    for name, line in shared.items():
        trials.start_from(trials.empty)
        trials.enrol(claimed, line)
        saved[name] = trials.save(name)
        yield name, many, trials.call(claimed, strangers, line)

    learners = people_in(corpus / "learners")[half::2]
    trials.start_from(trials.empty)
    trials.enrol(learners[:ENROLLED], desk)
    yield "Learners", many, trials.call(learners[:ENROLLED], learners[-STRANGERS:], desk)

    for first in range(0, ENROLLED, 5):
        few = claimed[first : first + 5]
        trials.start_from(saved["Telephone"], keeping=few)
        yield "Telephone", "5 enrolled", trials.call(few, strangers, telephone)
        trials.start_from(saved["As recorded"], keeping=[p for p in claimed if p not in few])
        trials.enrol(few, telephone)
        yield "Telephone", "5 enrolled, and 15 at a desk", trials.call(few, strangers, telephone)

    trials.start_from(saved["Telephone"], keeping=claimed[:1])
    yield "Telephone", "1 enrolled", trials.call(claimed[:1], strangers, telephone)

    for name, (at, person) in product(("Telephone", "One room"), enumerate(claimed)):
        line = shared[name]
        trials.start_from(trials.empty)
        trials.enrol([person], line)
        others = [line(other.calls[0]) for other in (2 * claimed)[at + 1 : at + 9]]
        trials.verifier.adapt(others, sample_rate=RATE)
        yield name, "1 enrolled, 8 adapted", trials.call([person], strangers, line)

    trials.start_from(trials.empty)
    trials.verifier.adapt([desk(other.calls[0]) for other in strangers], sample_rate=RATE)
    yield "As recorded, by `same`", "9 or 10 adapted", trials.pairs(claimed, desk)

    trials.start_from(saved["As recorded"])
    for name, track in list(tracks.items())[half::2]:
        line = partial(in_noise, track, 5)
        yield f"{name} at 5 dB, calls only", many, trials.call(claimed, strangers, line)


def main(out: str, system: str, corpus: Path) -> None:
    warnings.simplefilter("ignore", EnrolmentWarning)
    people = people_in(corpus)
    table: dict[tuple[str, str], Counter] = defaultdict(Counter)
    for half in range(2):
        with tempfile.TemporaryDirectory() as folder:
            fitted = [person.name for person in people[1 - half :: 2]]
            model = Path(folder, "model")
            spkdask.export(out, system, model, false_accept_rate=0.01, speakers=fitted)
            for channel, voices, counts in settings(Trials(model), people[half::2], corpus, half):
                table[channel, voices] += counts
        desk.cache_clear()
        telephone.cache_clear()
    print("| Channel | Local voices | False accepts | True accepts | Calls not scored |")
    print("|---|---|--:|--:|--:|")
    pairs = ((False, True), (False, False)), ((True, True), (True, False)), ("not scored", "scored")
    for row, counts in sorted(table.items(), key=lambda item: "calls only" in item[0][0]):
        rates = [f"{100 * counts[yes] / (counts[yes] + counts[no]):.1f}" for yes, no in pairs]
        print(f"| {' | '.join([*row, *rates])} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--system", default="robust")
    parser.add_argument("--corpus", type=Path, default=Path(__file__).parents[3] / "shared/corpus")
    arguments = parser.parse_args()
    main(arguments.run, arguments.system, arguments.corpus)
