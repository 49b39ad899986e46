"""Everything a job names, read and checked before any work starts."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from spkdask.arrays import Array
from spkdask.conditions import CLEAN, Clean, Noisy
from spkdask.corpus import Corpus, load_corpus, read_scores
from spkdask.corpus.inspection import inspect_locally
from spkdask.errors import InputError
from spkdask.job import Job
from spkdask.pipeline.casting import Cast, Roster
from spkdask.pipeline.noises import find_noise
from spkdask.store.inspections import Inspect

MAX_SCORES = 2_000_000_000  # eight gigabytes of results


@dataclass(frozen=True)
class Inputs:
    job: Job
    corpus: Corpus
    roster: Roster
    noisy: list[Noisy]
    """Each noise at each SNR."""
    casts: dict[str, Cast]
    outside: dict[str, Array]
    """Other toolkits' scores (conditions, trials), NaN in the conditions they did not score."""

    @property
    def conditions(self) -> list[Clean | Noisy]:
        return [CLEAN, *self.noisy]

    @property
    def audio_to_reach(self) -> list[str]:
        """A file of each role and noise: enough to show whether a worker has them mounted."""
        groups = [*self.roster.clips.values(), *(each.noise.clips for each in self.noisy)]
        return sorted({clips[end].path for clips in groups if clips for end in (0, -1)})

    @cached_property
    def trials(self) -> pd.DataFrame:
        trials = self.corpus.trials
        models = trials["model"].array
        speakers = [self.roster.claims[name].speaker for name in models.categories]
        return trials.assign(claimed_speaker=pd.Categorical(speakers).take(models.codes))

    def summary(self) -> str:
        lines = ["No problems found."]
        for role, clips in self.roster.clips.items():
            speakers = len({clip.speaker for clip in clips} - {""})
            hours = sum(clip.seconds for clip in clips) / 3600
            lines.append(
                f"{role}: {len(clips):,} recordings, {speakers:,} speakers, {hours:.2f} hours"
            )
        conditions = [f"{each.noise.name} {each.snr:g} dB" for each in self.noisy]
        lines.append(f"trials: {len(self.trials):,}")
        lines.append(f"conditions: {', '.join(['clean', *conditions])}")
        lines.append(f"systems: {', '.join([*self.casts, *self.outside])}")
        return "\n".join(lines)


def check_inputs(job: Job, inspect: Inspect = inspect_locally) -> Inputs:
    """Raise one InputError with every problem of the corpus, the noises and the systems' needs."""
    settings = job.settings
    problems: list[str] = []
    corpus = roster = None
    with _noting(problems):
        corpus = load_corpus(settings.corpus, sample_rate=settings.sample_rate, inspect=inspect)
        roster = Roster(corpus, settings.seed)
    noisy = []
    if table := settings.noise:
        for name, source in table.sources.items():
            with _noting(problems, f"noise.sources.{name}: "):
                noise = find_noise(name, source, settings, roster, inspect)
                noisy += [Noisy(noise, snr, table.definition) for snr in table.snr]
    if corpus is None or roster is None:
        raise InputError(*problems)
    size = (len(job.systems) + len(settings.scores)) * (1 + len(noisy)) * len(corpus.trials)
    if size > MAX_SCORES:
        raise InputError(
            *problems,
            f"the job has {size:,} scores, over the limit of {MAX_SCORES:,}; split its systems or "
            "noises between jobs",
        )
    casts, outside = {}, {}
    for label, system in job.systems.items():
        with _noting(problems, f"systems.{label}: "):
            casts[label] = roster.cast(system)
    for label, files in settings.scores.items():
        paths = [files.clean, *(files.noisy_path(each.noise.name, each.snr) for each in noisy)]
        outside[label] = np.full((len(paths), len(corpus.trials)), math.nan, np.float32)
        for scores, path in zip(outside[label], paths, strict=True):
            with _noting(problems, f"scores.{label}: "):
                scores[:] = read_scores(path, corpus.trials) if path else math.nan
    if problems:
        raise InputError(*problems)
    return Inputs(job, corpus, roster, noisy, casts, outside)


@contextmanager
def _noting(problems: list[str], place: str = "") -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems += [place + problem for problem in error.problems]
