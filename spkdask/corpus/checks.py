"""What can be wrong with a corpus whose lists were readable. Each check returns its problems."""

import numpy as np
import pandas as pd

from spkdask.corpus.audio import END_TOLERANCE, channel_problem, low_rate_problem
from spkdask.corpus.lists import expand_ranges
from spkdask.corpus.pairs import MAX_PROBLEMS, pair_keys, trial_keys
from spkdask.corpus.sounds import MAX_HOURS

OVERLAP_TOLERANCE = 0.05
"""Seconds that two segments may share, as neighbours with rounded times do."""


def by_model(table: pd.DataFrame) -> pd.DataFrame:
    """The speaker and gender of each model, indexed by its name."""
    enrol = table.loc[table["role"] == "enrol", ["model", "speaker", "gender"]]
    return enrol.drop_duplicates("model").set_index("model").sort_index()


def by_test(table: pd.DataFrame) -> pd.DataFrame:
    """The speaker and gender of each test, indexed by its id."""
    tests = table.loc[table["role"] == "test", ["id", "speaker", "gender"]]
    return tests.drop_duplicates("id").set_index("id")


def list_problems(table: pd.DataFrame) -> list[str]:
    problems = [
        f"{row.place}: the {row.role} id {row.id!r} is also at {row.other}; make ids unique"
        for row in _repeats(table, ["role", "id"]).itertuples()
    ]
    named = table[table["speaker"] != ""]
    genders = named[named["gender"] != ""].drop_duplicates(["speaker", "gender"])
    problems += [
        f"{row.place}: speaker {row.speaker!r} is {row.gender} here but not at {row.other}; "
        "give each speaker one gender"
        for row in _repeats(genders, ["speaker"]).itertuples()
    ]
    owners = named[named["role"] == "enrol"].drop_duplicates(["model", "speaker"])
    problems += [
        f"{row.place}: model {row.model!r} is speaker {row.speaker!r} here but not at "
        f"{row.other}; give each model one speaker"
        for row in _repeats(owners, ["model"]).itertuples()
    ]
    sides = named.assign(background=named["role"] == "background")
    sides = sides.drop_duplicates(["speaker", "background"])
    problems += [
        f"{row.other}: speaker {row.speaker!r} is in the background, and is evaluated at "
        f"{row.place}; keep evaluated speakers out of the background"
        for row in _repeats(sides, ["speaker"]).itertuples()
    ]
    return problems


def _repeats(table: pd.DataFrame, key: list[str]) -> pd.DataFrame:
    """The rows whose `key` an earlier row has, with that row's place as `other`."""
    repeated = table.duplicated(key)
    if not repeated.any():
        return table[:0]
    return table.assign(other=table.groupby(key)["place"].transform("first"))[repeated]


def audio_problems(table: pd.DataFrame, sample_rate: int) -> list[str]:
    broken = table["problem"] != ""
    problems = [
        f"{row.place}: {row.problem}" for row in table[broken].drop_duplicates("path").itertuples()
    ]
    table = table[~broken]
    problems += [
        f"{row.place}: {low_rate_problem(row.path, row.sample_rate, sample_rate)}"
        for row in table[table["sample_rate"] < sample_rate].drop_duplicates("path").itertuples()
    ]
    unstated = (table["channel"] < 0) & table["channels_differ"]
    unusable = table[unstated | (table["channel"] >= table["channels"])]
    problems += [
        f"{row.place}: {channel_problem(row.path, row.channels, row.channel)}"
        for row in unusable.drop_duplicates(["path", "channel"]).itertuples()
    ]
    overrun = (table["seconds"] <= 0) | (table["end"] > table["duration"] + END_TOLERANCE)
    problems += [
        f"{row.place}: {row.id!r} reaches {np.fmax(row.start, row.end):g} s, but {row.path} ends "
        f"at {row.duration:g} s; correct its times"
        for row in table[overrun].itertuples()
    ]
    for role in ("enrol", "test"):
        problems += [
            f"{pair.place}: the background row {pair.id!r} has the same audio as the {role} row "
            f"at {pair.place_other}; keep evaluated speech out of the background"
            for pair in _shared_audio(table, "background", role)[:MAX_PROBLEMS].itertuples()
        ]
    return problems


def _shared_audio(table: pd.DataFrame, role: str, other: str) -> pd.DataFrame:
    """Pairs of rows in the two roles that overlap in one channel of one file, or of its copy."""
    table = table[table["problem"] == ""]
    # Lay all channels of all files end to end, so that one sorted search finds every overlap.
    channel = table["channel"].clip(0, table["channels"] - 1) * table["channels_differ"]
    track = pd.factorize(table["digest"])[0] * table["channels"].max() + channel
    offset = track * (MAX_HOURS * 3600 + 1.0)
    spans = table[["place", "id", "model"]].assign(
        first=offset + table["first"], last=offset + table["last"] - OVERLAP_TOLERANCE
    )
    real = spans["first"] < spans["last"]
    left = spans[real & (table["role"] == role)]
    right = spans[real & (table["role"] == other)].sort_values("first")
    lows = np.searchsorted(right["last"].cummax(), left["first"], side="right")
    counts = np.maximum(np.searchsorted(right["first"], left["last"]) - lows, 0)
    left = left.take(np.repeat(np.arange(len(left)), counts)).reset_index(drop=True)
    right = right.take(expand_ranges(lows, counts)).reset_index(drop=True)
    return left.join(right.add_suffix("_other"))[right["last"] > left["first"]]


def trial_problems(table: pd.DataFrame, trials: pd.DataFrame, path: str | None) -> list[str]:
    """`path` is the list that gave the trials and their `line` column, if one did."""

    def place(index: int) -> str:
        return f"{path}, line {trials['line'].iloc[index]}" if path else "the default trials"

    models, segments = trials["model"].array, trials["segment"].array
    problems = []
    for ids, known, fault in (
        (models, by_model(table).index, "model {!r} has no enrolment; add enrol rows for it"),
        (segments, by_test(table).index, "the test id {!r} is unknown; add a test row for it"),
    ):
        if (unknown := known.get_indexer(ids.categories) < 0).any():
            firsts = pd.Series(ids.codes)[unknown[ids.codes]].drop_duplicates()
            problems += [
                f"{place(index)}: {fault.format(ids[index])} or remove its trials"
                for index in firsts.index[:MAX_PROBLEMS]
            ]
    pairs = _shared_audio(table, "enrol", "test")
    if len(pairs):
        barred = pair_keys(
            models.categories.get_indexer(pairs["model"]),
            segments.categories.get_indexer(pairs["id_other"]),
        )
        leaking = np.flatnonzero(pd.Series(trial_keys(trials), copy=False).isin(barred))
        problems += [
            f"{place(index)}: model {models[index]!r} is enrolled on the same audio as its test "
            f"{segments[index]!r}; remove the trial, or test on other audio"
            for index in leaking[:MAX_PROBLEMS]
        ]
    return problems
