"""Read everything that a job names, and raise all its problems together before any work."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from spkdask.corpus import AudioFile, Corpus, load_corpus, read_scores, score_warnings
from spkdask.corpus.inspection import inspect_locally
from spkdask.corpus.load import Inspect, release_memory
from spkdask.corpus.utterances import in_pieces, sound_keys, speakers_of
from spkdask.effects import Condition, TrainingMaterial, simulated_copies
from spkdask.errors import InputError, noting
from spkdask.hashing import hex_keys
from spkdask.job import Job, load_job
from spkdask.job.conditions import find_conditions, find_training
from spkdask.job.inputs import Case, Inputs, Part
from spkdask.job.schema import NARROWEST_RATE
from spkdask.systems import System
from spkdask.systems.background import LONGEST_SECONDS, background_of, talkers_of
from spkdask.systems.saving import load, saved_key
from spkdask.systems.trained import PIECE_SECONDS, Trained, speaker_digests

MAX_SCORES = 2_000_000_000  # eight gigabytes of results


def check_inputs(job: Job, inspect: Inspect = inspect_locally) -> Inputs:
    problems: list[str] = []
    inputs: Inputs | None = None
    sounds: dict[str, AudioFile] = {}
    upsample = any(system.preferred_rate for system in job.systems.values())
    with noting(problems):
        inputs = _read_corpus(job, inspect, upsample)
        job = inputs.job
    release_memory()

    def inspect_sounds(paths: list[str]) -> list[AudioFile]:
        found = pd.DataFrame(inspect(paths), columns=AudioFile._fields).itertuples(index=False)
        sounds.update(zip(paths, map(AudioFile._make, found), strict=True))
        return [sounds[path] for path in paths]

    settings, axes = job.settings, job.settings.axes
    conditions: dict[int, list[Condition]] = {}
    materials: dict[int, TrainingMaterial] = {}
    common: dict[str, Any] = {"inspect": inspect_sounds, "upsample": upsample}
    common["sample_rate"] = settings.sample_rate or NARROWEST_RATE
    for seed in axes["seed"]:
        for_tests, for_training = (
            talkers_of(inputs.rows("background"), seed) if inputs else (None, None)
        )
        with noting(problems):
            conditions[seed] = find_conditions(settings, seed=seed, talkers=for_tests, **common)
        with noting(problems):
            materials[seed] = find_training(settings, seed=seed, talkers=for_training, **common)
    for label, system in job.systems.items():
        with noting(problems, f"systems.{label}"):
            system.check()
    if inputs is None:
        raise InputError(*dict.fromkeys(problems))
    inputs.cases = [
        Case(seed, test_seconds, enrol_seconds, condition)
        for seed, test_seconds, enrol_seconds in product(*axes.values())
        for condition in conditions.get(seed, ())
    ]
    size = (len(job.systems) + len(settings.scores)) * len(inputs.cases) * len(inputs.trials)
    if size > MAX_SCORES:
        raise InputError(
            *problems,
            f"the job has {size:,} scores, over the limit of {MAX_SCORES:,}; split its systems or "
            "conditions between jobs",
        )
    problems += _leaks_into_sounds(inputs, sounds)
    _add_parts(inputs, materials, problems)
    _add_outside_scores(inputs, problems)
    if problems:
        raise InputError(*dict.fromkeys(problems))
    return inputs


def _read_corpus(job: Job, inspect: Inspect, upsample: bool) -> Inputs:
    settings = job.settings
    whole = settings.corpus.model_copy(update={"test_seconds": None, "enrol_seconds": None})
    rate = settings.sample_rate or NARROWEST_RATE
    corpus = load_corpus(whole, sample_rate=rate, inspect=inspect, upsample=upsample)
    if settings.sample_rate is None:
        preferred = max(system.preferred_rate or rate for system in job.systems.values())
        is_wide = corpus.utterances["sample_rate"].min() >= preferred
        job = load_job(job, [f"sample_rate={preferred if is_wide else rate}"])
    table = pd.concat(_blocks(corpus, settings.axes), ignore_index=True)
    return Inputs(job, table, corpus.trials, upsample, corpus.is_synthetic, corpus.notes)


def _blocks(corpus: Corpus, axes: dict[str, list]) -> Iterator[pd.DataFrame]:
    def block(utterances: pd.DataFrame, role: str, length: float) -> pd.DataFrame:
        longest = LONGEST_SECONDS if role == "background" else PIECE_SECONDS
        rows = in_pieces(utterances, np.flatnonzero(utterances["role"] == role), longest, length)
        groups = {"background": speakers_of(rows), "enrol": rows["model"]}.get(role)
        return rows if groups is None else rows.iloc[groups.array.argsort(kind="stable")]

    yield block(corpus.utterances, "background", math.inf)
    for length in axes["enrol_seconds"]:
        yield block(corpus.shortened(length, None).utterances, "enrol", length)
    for length in axes["test_seconds"]:
        yield block(corpus.shortened(None, length).utterances, "test", length)


def _add_parts(inputs: Inputs, materials: dict[int, TrainingMaterial], problems: list[str]) -> None:
    rows, job = inputs.rows("background"), inputs.job
    backgrounds, loaded = cache(lambda *which: background_of(rows, *which)), cache(load)

    def part(label: str, weight: float, system: System, seed: int, saved: Trained | None) -> Part:
        if require_ids := getattr(system, "require_ids", None):
            require_ids(_ids_needed(inputs, system))
        if saved:
            _require_apart(inputs, saved)
            copies = simulated_copies(
                system.enrolment_copies, system.augment_with, system.seed, saved.babble
            )
            key = saved_key(job.trained[label]) + system.model_dump_json()
            return Part(label, weight, system, backgrounds(seed), [], copies, saved, key)
        background = backgrounds(seed, system.background, system.hears_audio)
        background.require_enough_for(system)
        if system.rivals_are_enrolled and inputs.models["speaker"].nunique() < 2:
            raise InputError("an enrolled cohort needs a second enrolled speaker; add one")
        material = materials.get(seed, TrainingMaterial(seed))
        copies = material.copies(system.augment * system.hears_audio, system.augment_with)
        simulated = material.simulated().copies(len(copies), system.augment_with)
        return Part(label, weight, system, background, copies, simulated[: system.enrolment_copies])

    for (label, system), seed in product(job.systems.items(), job.settings.axes["seed"]):
        with noting(problems, f"systems.{label}"):
            saved = loaded(job.trained[label]) if label in job.trained else None
            seeded = system if saved else system.model_copy(update={"seed": seed})
            parts = seeded.parts()
            if saved:
                parts = {n: (saved.weights[n], each.system) for n, each in saved.parts.items()}
            inputs.parts[label, seed] = {
                name: part(label, weight, each, seed, saved and saved.parts.get(name, saved))
                for name, (weight, each) in (parts or {"": (1.0, seeded)}).items()
            }


def _ids_needed(inputs: Inputs, system: System) -> pd.Series:
    table = inputs.table
    is_used = table["role"] != "background"
    if system.norm != "none" or any(step.learns for step in system.steps()):
        is_used |= True if system.background is None else table["set"] == system.background
    return table["id"][is_used].drop_duplicates()


def _require_apart(inputs: Inputs, saved: Trained) -> None:
    """A saved system must not have been trained on anyone who is evaluated."""
    rows = inputs.table[inputs.table["role"] != "background"]
    names = rows["speaker"][rows["speaker"] != ""].unique()
    known = np.isin(speaker_digests(names), saved.seen.get("speakers", []))
    problems = [
        f"was trained on speaker {name!r}, who is evaluated here; leave them out, or rename them "
        "if this is someone else"
        for name in names[known]
    ]
    audio = saved.seen.get("audio", np.empty(0, np.uint64))
    heard = np.isin(sound_keys(rows), audio) | np.isin(rows["fingerprint"], audio)
    problems += [
        f"was trained on the audio of {path}, which is evaluated here; leave it out"
        for path in rows["path"][heard].unique()
    ]
    if "" not in saved.scorers:
        problems += [
            f"can judge only claims of gender {' or '.join(saved.scorers)}, and some have "
            f"{gender or 'none'}; give each enrolled speaker's gender, and leave out the others"
            for gender in sorted(set(inputs.claim_genders) - set(saved.scorers))
        ]
    if problems:
        raise InputError(*problems)


def _leaks_into_sounds(inputs: Inputs, sounds: dict[str, AudioFile]) -> list[str]:
    sound = {path: file for path, file in sounds.items() if not file.problem}
    paths = dict(zip(hex_keys(file.fingerprint for file in sound.values()), sound, strict=True))
    table = inputs.table
    leaked = table[(table["role"] != "background") & table["fingerprint"].isin(list(paths))]
    return [
        f"{paths[row.fingerprint]}: has the same audio as the {row.role} row {row.id!r}; keep "
        "evaluated speech out of noises and training material"
        for row in leaked.drop_duplicates("fingerprint").itertuples()
    ]


def _add_outside_scores(inputs: Inputs, problems: list[str]) -> None:
    settings, trials = inputs.job.settings, inputs.listed_trials
    for label, files in settings.scores.items():
        inputs.outside[label] = np.full((len(inputs.cases), len(trials)), math.nan, np.float32)
        for scores, case in zip(inputs.outside[label], inputs.cases, strict=True):
            with noting(problems, f"scores.{label}"):
                if path := files.path(case.labels(settings.asked_axes)):
                    scores[:] = read_scores(path, trials)
                    inputs.notes += score_warnings(path, scores, trials)
