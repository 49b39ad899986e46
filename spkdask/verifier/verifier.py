"""Enrol, verify and identify with an exported model, through the pipeline's own systems."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkdask.arrays import Arrays, Floats
from spkdask.corpus.audio import Audio, as_samples, read_utterance
from spkdask.corpus.paths import Location
from spkdask.corpus.rows import at_line
from spkdask.errors import InputError
from spkdask.evaluation import Cost
from spkdask.frontend.presence import TOO_LITTLE
from spkdask.threads import one_blas_thread
from spkdask.verifier.decision import Decision, Identification, Thresholds, operating_point
from spkdask.verifier.enrolment import (
    check_name,
    hear,
    label,
    make_voices,
    stated_gender,
    usable_recordings,
    warn,
)
from spkdask.verifier.exported import read_exported
from spkdask.verifier.neighbours import FEWEST_VOICES
from spkdask.verifier.population import Claim, Population, lots, score_voices
from spkdask.verifier.shortlist import Shortlist
from spkdask.verifier.speakers import UNNAMED, Recording, Speakers, open_speakers

ADVISED_SECONDS = 15  # of speech, without its pauses
MOST_ADAPTED = 500
SECONDS_AT_ONCE = 1800
TOP = 5


class Addition(NamedTuple):
    recordings: Sequence[Recording]
    gender: str | None = None


class Verifier:
    """The model in the folder that `spkdask export` wrote. Threads and processes may share it.

    Audio is a path or URL, a file's bytes, a binary file object, or an array with its
    `sample_rate`. Replayed and synthetic speech are not detected.
    """

    def __init__(self, model: str | os.PathLike[str]) -> None:
        self.path = Path(model).absolute()
        self._kind, self._trained, self._probes, self._policy = read_exported(self.path)
        self._population: Population | None = None
        self._shortlist = Shortlist(self._trained)
        self.system = self._trained.system

    def speakers(self, name: str | None = None) -> dict[str, dict[str, float | str]]:
        """Everyone enrolled, or one of them, with their `recordings`, `seconds` and `cohort`."""
        with open_speakers(self.path) as speakers:
            return speakers.summary(name)

    @one_blas_thread()
    def voices_lacking(self) -> int:
        """How many more speakers, or recordings for `adapt`, it takes before anyone is accepted."""
        with self._reading() as (_, population):
            return 0 if self._policy.like_run else max(0, FEWEST_VOICES + 1 - len(population))

    @one_blas_thread()
    def enrol(
        self,
        speaker: str,
        audio: Audio | Sequence[Audio],
        *,
        sample_rate: int | None = None,
        channel: int | str | None = None,
        gender: str | None = None,
        replace: bool = False,
    ) -> None:
        """Add a speaker from one recording or a list, or add to those that a speaker has.

        `gender` picks the cohort. Without it, the one that best holds impostors back is used.
        Warns of recordings that were left out, and if the speaker has little speech.
        """
        check_name(speaker)
        stated = stated_gender(gender)
        recordings = self._recordings(audio, sample_rate, channel, scraps=True)
        with self._writing() as speakers:
            notes = self._add(speakers, {speaker: Addition(recordings, stated)}, replace)
        for note in notes:
            warn(note)

    @one_blas_thread()
    def enrol_manifest(
        self, manifest: Location, *, channel: int | str | None = None, replace: bool = False
    ) -> list[str]:
        """Enrol each model of a corpus manifest from its `enrol` rows, and return their names.

        Speakers are saved as it goes. Those whose audio is unusable are named in an error at the
        end, and running it again adds no recording twice.
        """
        from spkdask.verifier.manifest import enrolment_rows

        enrolled: list[str] = []
        notes, failures = [], []
        pending: dict[str, Addition] = {}
        seconds = 0.0
        read = partial(read_utterance, sample_rate=self.system.sample_rate)
        models = enrolment_rows(os.fspath(manifest), channel)
        for count, (name, (gender, rows)) in enumerate(models.items(), start=1):
            try:
                audio = ((at_line(row.place, row.line), read(row)) for row in rows)
                recordings, problems = usable_recordings(self._trained, audio, scraps=True)
            except InputError as error:
                recordings, problems = [], list(error.problems)
            if recordings:
                pending[name] = Addition(recordings, gender)
                seconds += sum(each.seconds for each in recordings)
                notes += [f"{problem}; it was left out" for problem in problems]
            else:
                failures += [f"{name} was not enrolled: {problem}" for problem in problems]
            if seconds >= SECONDS_AT_ONCE or count == len(models):
                # Each lot may change the local voices, so their scores wait for the last.
                with self._writing(score=count == len(models)) as speakers:
                    notes += self._add(speakers, pending, replace)
                enrolled += pending
                pending, seconds = {}, 0.0
        if notes:
            warn(str(InputError(*notes)))
        if failures:
            raise InputError(*failures, f"{manifest}: the other {len(enrolled)} were enrolled")
        return enrolled

    @one_blas_thread()
    def adapt(
        self,
        audio: Audio | Sequence[Audio],
        *,
        sample_rate: int | None = None,
        channel: int | str | None = None,
        replace: bool = False,
    ) -> int:
        """Add local voices: unlabelled recordings of other people on the callers' own channels.

        `replace` drops the earlier ones, and may be given an empty list. Returns how many are held.
        """
        recordings = []
        if isinstance(audio, list | tuple) and len(audio) > MOST_ADAPTED:
            raise self._too_many(len(audio))
        if not (replace and isinstance(audio, list | tuple) and not audio):
            recordings = self._recordings(audio, sample_rate, channel, scraps=False)
        with self._writing() as speakers:
            for name in speakers.unnamed() if replace else ():
                speakers.erase(name)
            cohorts = list(self._trained.scorers)
            gender = cohorts[0] if len(cohorts) == 1 else None
            additions = {UNNAMED + each.digest: Addition([each], gender) for each in recordings}
            if (held := len({*speakers.unnamed(), *additions})) > MOST_ADAPTED:
                raise self._too_many(held)
            self._add(speakers, additions, replace=False)
        return held

    @one_blas_thread()
    def remove(self, speaker: str) -> None:
        """Erase a speaker's model and features."""
        check_name(speaker)
        with self._writing() as speakers:
            speakers.cohort(speaker)  # which fails if there is no such speaker
            speakers.erase(speaker)
        self._population, self._shortlist = None, Shortlist(self._trained)

    @one_blas_thread()
    def verify(
        self,
        speaker: str,
        audio: Audio,
        *,
        sample_rate: int | None = None,
        channel: int | str | None = None,
        cost: Cost | None = None,
        false_accept_rate: float | None = None,
    ) -> Decision:
        """Decide whether `audio` is `speaker`, by default at the exported operating point."""
        point = operating_point(cost, false_accept_rate)
        check_name(speaker)
        with self._reading() as (speakers, population):
            claim = population.claim(speakers, speaker)
        test, reason = self._test(self._samples(audio, sample_rate, channel))
        if reason:
            return self._unscored(speaker, reason, point)
        return self._decide(test, {speaker: claim}, point)[0]

    @one_blas_thread()
    def identify(
        self,
        audio: Audio,
        *,
        sample_rate: int | None = None,
        channel: int | str | None = None,
        cost: Cost | None = None,
        false_accept_rate: float | None = None,
        top: int = TOP,
    ) -> Identification:
        """Rank the `top` enrolled speakers, and name the first if that one passes.

        A stranger gets a chance with each speaker, so the threshold rises by their number's log.
        """
        point = operating_point(cost, false_accept_rate)
        if top < 1:
            raise InputError(f"top is {top}; ask for one speaker or more")
        test, reason = self._test(self._samples(audio, sample_rate, channel))
        if reason:
            return Identification(None, [], reason)
        with self._reading() as (speakers, population):
            # The correction differs between speakers, so it can reorder the best scores.
            names, count = self._shortlist.best(speakers, test, top + TOP)
            claims = {name: population.claim(speakers, name) for name in names}
        if not claims:
            return Identification(None, [])
        ranking = self._decide(test, claims, point, chances=count)[:top]
        return Identification(
            ranking[0].speaker if ranking[0] else None, ranking, ranking[0].reason
        )

    @one_blas_thread()
    def same(
        self,
        first: Audio,
        second: Audio,
        *,
        sample_rate: int | None = None,
        channel: int | str | None = None,
        cost: Cost | None = None,
        false_accept_rate: float | None = None,
        gender: str | None = None,
    ) -> Decision:
        """Decide whether two recordings are of one person. Nothing is stored.

        Each is a claim to be the other, and the decision has the mean of the two.
        """
        point = operating_point(cost, false_accept_rate)
        stated, sides = stated_gender(gender), []
        for position, audio in enumerate((first, second)):
            heard = label(audio, position), self._samples(audio, sample_rate, channel)
            recordings, problems = usable_recordings(self._trained, [heard], scraps=False)
            if problems:
                return self._unscored("", problems[0], point)
            sides.append(recordings)
        copies = [[each.copies for each in side] for side in sides]
        pitches = np.array([np.median([r.pitch for r in side if r.pitch]) for side in sides])
        speech = [(own, stated, pitch) for own, pitch in zip(copies, pitches, strict=True)]
        voices = make_voices(self._trained, self._probes, speech)
        with self._reading() as (speakers, population):
            claims = population.visitors(speakers, voices, pitches)
        tests = [[each[0] or {} for each in side] for side in reversed(copies)]
        pairs = zip(tests, claims, strict=True)
        return Decision.mean(*(self._decide(test, {"": claim}, point)[0] for test, claim in pairs))

    def __repr__(self) -> str:
        point = self._policy.for_tests().at(None)[1]
        return f"<Verifier: {self._kind} at {point}, {len(self.speakers())} enrolled>"

    @contextmanager
    def _reading(self) -> Iterator[tuple[Speakers, Population]]:
        with open_speakers(self.path) as speakers:
            population = self._population
            if population is None or population.edition != speakers.edition:
                population = self._population = self._local_voices(speakers)
            yield speakers, population

    @contextmanager
    def _writing(self, *, score: bool = True) -> Iterator[Speakers]:
        with open_speakers(self.path, write=True) as speakers:
            yield speakers
            if score:
                self._local_voices(speakers).save_scores(speakers)

    def _local_voices(self, speakers: Speakers) -> Population:
        return Population(speakers, self._trained, self._policy.for_tests())

    def _samples(self, audio: Audio, rate: int | None, channel: int | str | None) -> Floats:
        return as_samples(audio, sample_rate=self.system.sample_rate, rate=rate, channel=channel)

    def _recordings(
        self,
        audio: Audio | Sequence[Audio],
        rate: int | None,
        channel: int | str | None,
        *,
        scraps: bool,
    ) -> list[Recording]:
        given: list = list(audio) if isinstance(audio, list | tuple) else [audio]
        if not given:
            raise InputError("no audio was given; give at least one recording")
        heard = (
            (label(each, at), self._samples(each, rate, channel)) for at, each in enumerate(given)
        )
        recordings, problems = usable_recordings(self._trained, heard, scraps=scraps)
        if not recordings:
            raise InputError(
                *(f"{each}; give other audio. Nothing was changed" for each in problems)
            )
        for problem in problems:
            warn(f"{problem}; it was left out")
        return recordings

    def _add(
        self, speakers: Speakers, additions: Mapping[str, Addition], replace: bool
    ) -> list[str]:
        """Returns a note on each speaker who has little speech."""
        for names in lots(list(additions)):
            for name in names:
                if replace:
                    speakers.erase(name)
                speakers.add_recordings(name, additions[name].recordings)
            speech = [
                (speakers.copies(n), additions[n].gender or speakers.gender(n), speakers.pitch(n))
                for n in names
            ]
            voices = make_voices(self._trained, self._probes, speech)
            for name, (_, gender, _), voice in zip(names, speech, voices, strict=True):
                speakers.save_voice(name, gender, voice)
        return [
            f"{name} has too little speech ({seconds:.0f} s) to be recognised well; enrol more, "
            f"to at least {ADVISED_SECONDS} s and best a minute"
            for name in additions
            if (seconds := speakers.speech_seconds(name)) < ADVISED_SECONDS
        ]

    def _too_many(self, count: int) -> InputError:
        return InputError(
            f"{self.path}: {count} recordings to adapt to are over the limit of {MOST_ADAPTED}; "
            "give about ten for each line or room, and replace the earlier ones"
        )

    def _test(self, samples: Floats) -> tuple[list[Arrays], str]:
        """A recording's described pieces, or why it is not scored."""
        if reason := hear(self._trained, samples)[1]:
            return [], reason
        pieces = list(filter(None, map(self._trained.describe, self._trained.pieces(samples))))
        return pieces, "" if pieces else TOO_LITTLE

    def _unscored(self, speaker: str, reason: str, point: Cost | float | None) -> Decision:
        return Decision(speaker, False, None, None, *self._policy.for_tests().at(point), reason)

    def _decide(
        self,
        test: Sequence[Arrays],
        claims: Mapping[str, Claim],
        point: Cost | float | None,
        chances: int = 1,
    ) -> list[Decision]:
        """Best first."""
        thresholds = self._policy.for_tests(self._trained.setting(test[0]))
        threshold, described = thresholds.at(point)
        threshold += math.log(chances)
        voices = {id(v): v for claim in claims.values() for v in (claim.voice, *claim.others)}
        found = score_voices(self._trained, test, list(voices.values()))
        scores = dict(zip(voices, found.tolist(), strict=True))
        decisions = []
        for name, claim in claims.items():
            score = scores[id(claim.voice)]
            llr, reason = self._llr(claim, score, [scores[id(v)] for v in claim.others], thresholds)
            accept = llr is not None and llr >= threshold
            decisions.append(Decision(name, accept, llr, score, threshold, described, reason))
        return sorted(decisions, key=Decision.rank)

    def _llr(
        self, claim: Claim, score: float, theirs: list[float], thresholds: Thresholds
    ) -> tuple[float | None, str]:
        if not isinstance(claim.neighbours, int):
            spread = thresholds.impostors[1]
            deviation = claim.neighbours.deviations(score, np.array(theirs), spread)
            return thresholds.llr_at(float(deviation)), ""
        if self._policy.like_run:
            return float(thresholds.calibration(score)), ""
        return None, too_few_voices(claim.neighbours)


def too_few_voices(lacking: int) -> str:
    return (
        f"too few local voices to tell a speaker from their line or room; enrol {lacking} more, "
        f"or give `adapt` recordings of {lacking} or more other people on the same channel"
    )
