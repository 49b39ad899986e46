"""Enrol, verify and identify with an exported model, through the pipeline's own systems."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spkdask.arrays import Array, Arrays, Floats
from spkdask.corpus import conform, read_audio
from spkdask.errors import InputError
from spkdask.evaluation import Cost
from spkdask.frontend.presence import missing_speech
from spkdask.systems import Model
from spkdask.systems.codes import CODE_ARRAYS
from spkdask.systems.saving import read_saved
from spkdask.threads import one_blas_thread
from spkdask.verifier.decision import Decision, Identification, Thresholds, operating_point
from spkdask.verifier.speakers import Enrolled, Recording, Speakers

Audio = str | os.PathLike[str] | Array
"""A path or URL, or a NumPy array (samples,) or (samples, channels) with its `sample_rate`."""

ENROLLED = ""  # no background speaker has this name, so none is left out of a cohort for it
SHORT_SECONDS = 5
GENDERS = {"f": "f", "female": "f", "m": "m", "male": "m"}


class Verifier:
    """The model in the folder that `spkdask export` wrote. Threads and processes may share it.

    It does not detect replayed or synthetic speech.
    """

    def __init__(self, model: str | os.PathLike[str]) -> None:
        self.path = Path(model).absolute()
        self._trained, self._probes, settings = read_saved(self.path)
        if "thresholds" not in settings:
            raise InputError(f"{self.path}: has no calibration; run a job with it, and export that")
        self._thresholds = {
            name: Thresholds(**each) for name, each in settings["thresholds"].items()
        }
        self._kind = settings["kind"]
        self._speakers = Speakers(self.path)
        self.system = self._trained.system

    def speakers(self) -> dict[str, dict[str, float | str]]:
        """Who is enrolled, with each one's `recordings`, `seconds` and `cohort`."""
        return self._speakers.summary()

    @one_blas_thread()
    def enrol(
        self,
        speaker: str,
        audio: Audio | Sequence[Audio],
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
        gender: str | None = None,
        replace: bool = False,
    ) -> None:
        """Add a speaker from one recording or a list, or add to those that a speaker has.

        `gender` picks the cohort. Without it, the one that best holds impostors back is used.
        """
        if not isinstance(speaker, str) or not speaker.strip() or not speaker.isprintable():
            raise InputError(f"{speaker!r} cannot name a speaker; give printable text")
        if gender is not None and gender.lower() not in GENDERS:
            raise InputError(f"the gender {gender!r} is unknown; give f or m, or leave it out")
        given: list = list(audio) if isinstance(audio, list | tuple) else [audio]
        if not given:
            raise InputError(f"{speaker}: give at least one recording")
        heard = [self._samples(each, sample_rate, channel) for each in given]
        self._require_speech(given, heard)
        recordings = [self._recording(samples) for samples in heard]
        stated = GENDERS[gender.lower()] if gender else None
        self._speakers.add(speaker, recordings, self._make_model, gender=stated, replace=replace)

    def remove(self, speaker: str) -> None:
        """Erase a speaker's model and features."""
        self._speakers.remove(speaker)

    @one_blas_thread()
    def verify(
        self,
        speaker: str,
        audio: Audio,
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
        cost: Cost | None = None,
        false_accept_rate: float | None = None,
    ) -> Decision:
        """Decide whether `audio` is `speaker`, by default at the exported operating point."""
        point = operating_point(cost, false_accept_rate)
        claims = self._speakers.models(speaker)
        test, reason = self._test(self._samples(audio, sample_rate, channel))
        if test is None:
            threshold, described = self._thresholds[""].at(point)
            return Decision(speaker, False, None, None, threshold, described, reason)
        return self._decide(test, claims, point)[0]

    @one_blas_thread()
    def identify(
        self,
        audio: Audio,
        *,
        sample_rate: int | None = None,
        channel: int | None = None,
        cost: Cost | None = None,
        false_accept_rate: float | None = None,
    ) -> Identification:
        """Rank the enrolled speakers, and name the first if that one passes.

        A stranger gets a chance with each speaker, so the threshold rises by their number's log.
        """
        point = operating_point(cost, false_accept_rate)
        claims = self._speakers.models()
        test, reason = self._test(self._samples(audio, sample_rate, channel))
        if test is None or not claims:
            return Identification(None, [], reason)
        ranking = self._decide(test, claims, point)
        return Identification(ranking[0].speaker if ranking[0] else None, ranking)

    def __repr__(self) -> str:
        point = self._thresholds[""].at(None)[1]
        return f"<Verifier: {self._kind} at {point}, {len(self.speakers())} enrolled>"

    def _samples(self, audio: Audio, rate: int | None, channel: int | None) -> Floats:
        if isinstance(audio, str | os.PathLike):
            return read_audio(audio, sample_rate=self.system.sample_rate, channel=channel)
        if rate is None:
            raise InputError("an array does not say how fast it was sampled; pass sample_rate")
        return conform(audio, rate=rate, sample_rate=self.system.sample_rate, channel=channel)

    def _describe(self, samples: Floats) -> Arrays | None:
        return self._trained.describe(samples)

    def _test(self, samples: Floats) -> tuple[Arrays | None, str]:
        if reason := missing_speech(samples, sample_rate=self.system.sample_rate):
            return None, reason
        arrays = self._describe(samples)
        return arrays, "" if arrays else "too little speech"

    def _require_speech(self, given: list[Audio], heard: list[Floats]) -> None:
        """A word or two is too little to judge, so short recordings need only one that passes."""
        rate = self.system.sample_rate
        reasons = [missing_speech(samples, sample_rate=rate) for samples in heard]
        if problems := [
            f"{audio if isinstance(audio, str | os.PathLike) else 'an audio array'}: {reason}; "
            "enrol with other audio. Nothing was changed"
            for audio, samples, reason in zip(given, heard, reasons, strict=True)
            if reason and (all(reasons) or len(samples) >= SHORT_SECONDS * rate)
        ]:
            raise InputError(*problems)

    def _recording(self, samples: Floats) -> Recording:
        return Recording.of(
            samples, self.system.sample_rate, self._trained.enrolment_copies(samples)
        )

    def _make_model(self, recordings: list[Recording], gender: str | None) -> Enrolled:
        """Under the wrong gender's cohort, impostors of the voice's own gender score too high."""
        scorers = self._trained.scorers
        if gender not in scorers and len(scorers) == 1 and "" not in scorers:
            raise InputError(
                f"{self.path}: comes from a run whose claims were all of gender {min(scorers)}, so "
                "it judges only speakers stated to be so; give that gender, or export a run of both"
            )
        choices = [gender] if gender and gender in scorers else list(scorers)
        candidates = [Enrolled(key, self._enrol_under(key, recordings)) for key in choices]
        return min(candidates, key=self._impostor_level) if len(choices) > 1 else candidates[0]

    def _enrol_under(self, gender: str, recordings: list[Recording]) -> Arrays:
        enrolled = self._trained.scorers[gender].enrol([each.copies for each in recordings]) or {}
        return {name: array for name, array in enrolled.items() if name not in CODE_ARRAYS}

    def _impostor_level(self, candidate: Enrolled) -> float:
        """The mean score of the better half of the background's recordings."""
        judge, model = self._trained.scorers[candidate.cohort], Model(ENROLLED, candidate.arrays)
        scores = sorted(judge.score(probe, [model])[0] for probe in self._probes)
        return float(np.mean(scores[len(scores) // 2 :]))

    def _decide(
        self, test: Arrays, claims: dict[str, Enrolled], point: Cost | float | None
    ) -> list[Decision]:
        fitted = self._thresholds
        thresholds = fitted.get(self._trained.setting(test), fitted[""])
        threshold, described = thresholds.at(point)
        threshold += math.log(len(claims))
        decisions = []
        for cohort in {claim.cohort for claim in claims.values()}:
            names = [name for name, claim in claims.items() if claim.cohort == cohort]
            models = [Model(ENROLLED, claims[name].arrays) for name in names]
            scores = self._trained.scorers[cohort].score(test, models)
            llrs = thresholds.calibration(scores)
            decisions += [
                Decision(name, llr >= threshold, llr, score, threshold, described)
                for name, llr, score in zip(names, llrs.tolist(), scores.tolist(), strict=True)
            ]
        return sorted(decisions, key=lambda decision: (-(decision.llr or 0), decision.speaker))
