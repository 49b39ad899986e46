"""What can be wrong with a corpus whose lists were readable. Each check returns its problems.

A table may have millions of rows, so checks select single columns and never copy it whole.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from spkdask.arrays import Array, expand_ranges
from spkdask.corpus.audio import END_TOLERANCE, channel_problem, low_rate_problem, lowest_rate
from spkdask.corpus.pairs import pair_keys, trial_keys
from spkdask.corpus.rows import MAX_PROBLEMS, at_line
from spkdask.corpus.sounds import MAX_HOURS

OVERLAP_TOLERANCE = 0.05
"""Seconds that two segments may share, as neighbours with rounded times do."""


def by_model(table: pd.DataFrame) -> pd.DataFrame:
    """The speaker and gender of each model, indexed by its name."""
    enrol = table[["model", "speaker", "gender"]][table["role"] == "enrol"]
    return enrol.drop_duplicates("model").set_index("model").sort_index()


def by_test(table: pd.DataFrame) -> pd.DataFrame:
    """The speaker and gender of each test, indexed by its id."""
    tests = table[["id", "speaker", "gender"]][table["role"] == "test"]
    return tests.drop_duplicates("id").set_index("id")


def _rows(table: pd.DataFrame, positions: Any) -> Iterator[Any]:
    """The first rows at `positions`, each with its line in its `place`."""
    if len(positions):
        for row in table.take(positions[:MAX_PROBLEMS]).itertuples():
            yield row._replace(place=at_line(row.place, row.line))


def _once_a_file(table: pd.DataFrame, faulty: pd.Series) -> Iterator[Any]:
    return _rows(table, table["path"][faulty].drop_duplicates().index)


def _clashes(table: pd.DataFrame, keys: pd.Series, values: pd.Series) -> Iterator[tuple[Any, Any]]:
    """Each row that gives its key a new value, with the first row of that key."""
    firsts = pd.Series(pair_keys(keys.factorize()[0], values.factorize()[0]), keys.index)
    firsts = firsts.drop_duplicates().floordiv(1 << 32)
    later = firsts[firsts.duplicated()]
    origins = firsts.drop_duplicates().index[later.to_numpy()]
    return zip(_rows(table, later.index), _rows(table, origins), strict=True)


def list_problems(table: pd.DataFrame) -> list[str]:
    """`table` is sorted by role and id."""
    ids, roles, speakers = table["id"], table["role"], table["speaker"]
    repeats = np.flatnonzero(
        (ids.array[1:] == ids.array[:-1]) & (roles.array[1:] == roles.array[:-1])
    )
    problems = [
        f"{row.place}: the {row.role} id {row.id!r} is also at {other.place}; make ids unique"
        for row, other in zip(_rows(table, repeats + 1), _rows(table, repeats), strict=True)
    ]
    named = speakers != ""
    stated = named & (table["gender"] != "")
    problems += [
        f"{row.place}: speaker {row.speaker!r} is {row.gender} here but not at {other.place}; "
        "give each speaker one gender"
        for row, other in _clashes(table, speakers[stated], table["gender"][stated])
    ]
    owned = named & (roles == "enrol")
    problems += [
        f"{row.place}: model {row.model!r} is speaker {row.speaker!r} here but not at "
        f"{other.place}; give each model one speaker"
        for row, other in _clashes(table, table["model"][owned], speakers[owned])
    ]
    problems += [
        f"{other.place}: speaker {row.speaker!r} is in the background, and is evaluated at "
        f"{row.place}; keep evaluated speakers out of the background"
        for row, other in _clashes(table, speakers[named], (roles == "background")[named])
    ]
    return problems


def audio_problems(table: pd.DataFrame, sample_rate: int, upsample: bool) -> list[str]:
    sound = table["problem"] == ""
    problems = [f"{row.place}: {row.problem}" for row in _once_a_file(table, ~sound)]
    lowest = lowest_rate(sample_rate, upsample)
    problems += [
        f"{row.place}: {low_rate_problem(row.path, row.sample_rate, lowest)}"
        for row in _once_a_file(table, sound & (table["sample_rate"] < lowest))
    ]
    narrowed = (table["rate"] > 0) & (table["rate"] < table["sample_rate"].clip(upper=sample_rate))
    problems += [
        f"{row.place}: the pipe lowers {row.path} to {row.rate} Hz, and commands are never run; "
        "use that as the job's sample_rate, or describe the line under [channels]"
        for row in _once_a_file(table, narrowed)
    ]
    unstated = (table["channel"] < 0) & table["channels_differ"]
    problems += [
        f"{row.place}: {channel_problem(row.path, row.channels, row.channel)}"
        for row in _once_a_file(table, sound & (unstated | (table["channel"] >= table["channels"])))
    ]
    overrun = (table["seconds"] <= 0) | (table["end"] > table["duration"] + END_TOLERANCE)
    problems += [
        f"{row.place}: {row.id!r} reaches {np.fmax(row.start, row.end):g} s, but {row.path} ends "
        f"at {row.duration:g} s; correct its times, which are in seconds"
        for row in _rows(table, np.flatnonzero(sound & overrun))
    ]
    for role in ("enrol", "test"):
        pairs = (_rows(table, rows) for rows in _shared_audio(table, "background", role))
        problems += [
            f"{row.place}: the background row {row.id!r} has the same audio as the {role} row "
            f"at {other.place}; keep evaluated speech out of the background"
            for row, other in zip(*pairs, strict=True)
        ]
    return problems


def _shared_audio(table: pd.DataFrame, role: str, other: str) -> tuple[Array, Array]:
    """Pairs of rows in the two roles that overlap in one channel of one file, or of its copy."""
    usable = (table["problem"] == "") & (table["seconds"] > OVERLAP_TOLERANCE)
    left, right = (np.flatnonzero(usable & (table["role"] == each)) for each in (role, other))
    # Lay all channels of all files end to end, so that one sorted search finds every overlap.
    channel = table["channel"].clip(0, table["channels"] - 1) * table["channels_differ"]
    track = table["recording"].astype(float) * table["channels"].max() + channel
    first = (track * (MAX_HOURS * 3600 + 1) + table["start"].fillna(0)).to_numpy()
    last = first + table["seconds"].to_numpy() - OVERLAP_TOLERANCE
    right = right[np.argsort(first[right], kind="stable")]
    lows = np.searchsorted(np.maximum.accumulate(last[right]), first[left], side="right")
    counts = np.maximum(np.searchsorted(first[right], last[left]) - lows, 0)
    left, right = np.repeat(left, counts), right[expand_ranges(lows, counts)]
    overlap = last[right] > first[left]
    return left[overlap], right[overlap]


def trial_problems(table: pd.DataFrame, trials: pd.DataFrame, path: str | None) -> list[str]:
    """`path` is the list that gave the trials and their `line` column, if one did."""

    def place(index: int) -> str:
        return at_line(path, trials["line"].iloc[index]) if path else "the default trials"

    models, segments = trials["model"].array, trials["segment"].array
    enrolled, tests = by_model(table), by_test(table)
    problems = []
    for ids, known, fault in (
        (models, enrolled.index, "model {!r} has no enrolment; add enrol rows for it"),
        (segments, tests.index, "the test id {!r} is unknown; add a test row for it"),
    ):
        if (unknown := known.get_indexer(ids.categories) < 0).any():
            firsts = pd.Series(ids.codes)[unknown[ids.codes]].drop_duplicates()
            problems += [
                f"{place(index)}: {fault.format(ids[index])} or remove its trials"
                for index in firsts.index[:MAX_PROBLEMS]
            ]
    enrolments, heard = _shared_audio(table, "enrol", "test")
    if len(heard):
        barred = pair_keys(
            models.categories.get_indexer(table["model"].take(enrolments)),
            segments.categories.get_indexer(table["id"].take(heard)),
        )
        leaking = np.flatnonzero(pd.Series(trial_keys(trials), copy=False).isin(barred))
        problems += [
            f"{place(index)}: model {models[index]!r} is enrolled on the same audio as its test "
            f"{segments[index]!r}; remove the trial, or test on other audio"
            for index in leaking[:MAX_PROBLEMS]
        ]
    if path and "target" in trials:
        problems += _label_problems(path, trials, enrolled["speaker"], tests["speaker"])
    return problems


def _label_problems(
    path: str, trials: pd.DataFrame, of_model: pd.Series, of_test: pd.Series
) -> list[str]:
    """Labels that contradict the speakers, wherever both of a trial's speakers are known."""
    models, segments = trials["model"].array, trials["segment"].array
    given = pd.concat([of_model.reindex(models.categories), of_test.reindex(segments.categories)])
    codes, speakers = given.where(given != "").factorize()
    codes = codes.astype(np.int32)
    claimed, heard = codes[models.codes], codes[len(models.categories) :][segments.codes]
    known, target = (claimed >= 0) & (heard >= 0), trials["target"].to_numpy()
    wrong = np.flatnonzero(known & ((claimed == heard) != target))
    if not len(wrong):
        return []
    lines = trials["line"].to_numpy()
    if len(wrong) == known.sum() and len(set(target[wrong])) == 2:
        return [
            f"{path}: every label contradicts the speakers, from line {lines[wrong[0]]} on, so "
            "the labels are inverted; write 1 or target where the speaker is the same"
        ]
    if len(set(claimed[known])) == len(set(heard[known])) == 1 and len(set(target[known])) == 2:
        return [
            f"{path}: has targets and non-targets, but every test is the one speaker "
            f"{speakers[heard[wrong[0]]]!r}; a path's first folder is its speaker, so move any "
            "shared folder from the paths into audio_root, or give the speakers in a manifest"
        ]
    return [
        f"{at_line(path, lines[at])}: is a {'target' if target[at] else 'non-target'}, but model "
        f"{models[at]!r} is speaker {speakers[claimed[at]]!r} and test {segments[at]!r} is speaker "
        f"{speakers[heard[at]]!r}; correct the label or the speaker, which a test may leave empty"
        for at in wrong[:MAX_PROBLEMS]
    ]
