"""From a job's `[corpus]` table to checked tables of utterances and trials."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from spkdask.arrays import Array
from spkdask.corpus import checks, rows
from spkdask.corpus.inspection import AudioFile, inspect_locally
from spkdask.corpus.pairs import MAX_TRIALS
from spkdask.corpus.rows import NO_CHANNEL, SYNTHETIC, Findings
from spkdask.corpus.sources import BATCH_ROWS, read_lists
from spkdask.corpus.spec import CorpusSpec
from spkdask.errors import InputError, noting
from spkdask.hashing import digest

COLUMNS = [*rows.COLUMNS, "seconds", "audio_key", "digest", "fingerprint", "sample_rate"]
INSPECTED_AT_ONCE = 50_000

Inspect = Callable[[list[str]], Sequence[AudioFile] | pd.DataFrame]


@dataclass(frozen=True, eq=False)
class Corpus:
    utterances: pd.DataFrame
    """One row for each utterance in each role, sorted by role and id.

    The manifest's columns, where "", NaN or -1 stands for a cell that was not given; `seconds`;
    `audio_key`, which changes only when the row's samples do; and its file's `digest`,
    `fingerprint` and `sample_rate`, as in `AudioFile`.
    """
    trials: pd.DataFrame
    """Categorical `model`, `segment`, `test_speaker` and `gender`, and `target` if it is known."""
    notes: list[str] = field(default_factory=list)
    """What was ignored or looks doubtful, for the user to read."""

    @property
    def is_synthetic(self) -> bool:
        table = self.utterances
        return bool(((table["role"] == "test") & (table["set"] == SYNTHETIC)).any())

    def shortened(self, enrol_seconds: float | None, test_seconds: float | None) -> "Corpus":
        """Only the first `enrol_seconds` of each model and `test_seconds` of each test."""
        table = self.utterances.copy(deep=False)
        allowed = pd.Series(np.inf, table.index)
        if test_seconds:
            allowed[table["role"] == "test"] = test_seconds
        if enrol_seconds:
            enrol = table[["model", "seconds"]][table["role"] == "enrol"]
            before = enrol.groupby("model")["seconds"].cumsum() - enrol["seconds"]
            allowed[enrol.index] = (enrol_seconds - before).round(6)
        if not (cut := allowed < table["seconds"]).any():
            return self
        table.loc[cut, "end"] = table["start"].fillna(0) + allowed
        table.loc[cut, "seconds"] = allowed
        table.loc[cut, "audio_key"] = _audio_keys(table[cut])
        kept = table if (allowed > 0).all() else table[allowed > 0].reset_index(drop=True)
        return replace(self, utterances=kept)


def load_corpus(
    spec: CorpusSpec, *, sample_rate: int, inspect: Inspect | None = None, upsample: bool = False
) -> Corpus:
    """Read and check a corpus, raising one InputError with every problem of its lists and audio.

    `inspect` describes audio files, each named once, up to 50,000 at a call. By default local
    threads do it. With `upsample`, audio may be under `sample_rate`, as for `read_audio`.
    """
    spec, findings = spec.resolved("."), Findings()
    table, trials = read_lists(spec, findings)
    problems = list(dict.fromkeys(findings.problems))
    if not len(table):
        raise InputError(*problems)
    _sort(table)
    if spec.channel is not None:
        table["channel"] = table["channel"].replace(NO_CHANNEL, spec.channel)
    problems += checks.list_problems(table)
    table["gender"] = _share_genders(table)
    _describe_audio(table, inspect or inspect_locally)
    release_memory()
    problems += checks.audio_problems(table, sample_rate, upsample)
    if spec.trials is None:
        with noting(problems):
            trials = _every_trial(table)
    if trials is not None:
        problems += checks.trial_problems(table, trials, spec.trials)
    if problems or trials is None:
        raise InputError(*problems)
    table = table[[name for name in COLUMNS if name in table]]
    trials = _describe_trials(table, trials)
    release_memory()
    table["audio_key"] = _audio_keys(table)
    speakers = table["speaker"][table["role"] != "background"].unique()
    if len(speakers) == 1 and speakers[0]:
        findings.notes.append(f"every enrolment and test is the one speaker {speakers[0]!r}")
    corpus = Corpus(table[COLUMNS], trials, findings.notes)
    return corpus.shortened(spec.enrol_seconds, spec.test_seconds)


def _sort(table: pd.DataFrame) -> None:
    """By role and id, a column at a time, so that the table is never held twice."""
    order = table["id"].array.argsort(kind="stable")
    order = order[np.argsort(table["role"].factorize(sort=True)[0][order], kind="stable")]
    for name in list(table):
        table[name] = _pop_rows(table, name, order)


def _pop_rows(table: pd.DataFrame, name: str, rows: Array) -> pd.api.extensions.ExtensionArray:
    """Remove a column and return its `rows`. Arrow's own `take` would hold a third copy."""
    column = table.pop(name).array
    if column.dtype == "str":
        column = pd.array(column.__arrow_array__().combine_chunks(), "str")
    release_memory()
    return column.take(rows)


def release_memory() -> None:
    """Arrow keeps what it has freed until it is told, so the steps' peaks would add up."""
    pa.default_memory_pool().release_unused()


def _audio_keys(table: pd.DataFrame) -> pd.Series:
    def batch(at: int) -> pd.Series:
        part = table[["digest", "start", "end", "channel"]].iloc[at : at + BATCH_ROWS]
        return pd.Series(map(digest, *(part[name].tolist() for name in part)), part.index, "str")

    return pd.concat(map(batch, range(0, len(table), BATCH_ROWS)))


def _share_genders(table: pd.DataFrame) -> pd.api.extensions.ExtensionArray:
    """A gender given on any of a speaker's rows holds for all of them."""
    codes, speakers = table["speaker"].factorize()
    stated = np.flatnonzero((table["gender"] != "") & (table["speaker"] != ""))
    source = np.full(len(speakers), -1)
    source[codes[stated]] = stated
    own = np.arange(len(table))
    return table["gender"].array.take(np.where(source[codes] < 0, own, source[codes]))


def _describe_audio(table: pd.DataFrame, inspect: Inspect) -> None:
    """Add each row's AudioFile fields, its `seconds`, and a `recording` that copies share."""
    codes, firsts = _number_files(table["path"])

    def describe(at: int) -> pd.DataFrame:
        paths = table["path"].array.take(firsts[at : at + INSPECTED_AT_ONCE]).tolist()
        files = pd.DataFrame(inspect(paths), columns=AudioFile._fields)
        sameness = files["fingerprint"].where(files["fingerprint"] != "", files["digest"])
        files["recording"] = pd.util.hash_array(sameness.to_numpy(object), categorize=False)
        files["duration"] = files.pop("frames") / files["sample_rate"].clip(lower=1)
        return files

    files = pd.concat(map(describe, range(0, len(firsts), INSPECTED_AT_ONCE)), ignore_index=True)
    files["recording"] = files["recording"].factorize()[0].astype(np.int32)
    for name in list(files):
        table[name] = _pop_rows(files, name, codes)
    table["seconds"] = np.fmin(table["end"], table["duration"]) - table["start"].fillna(0)


def _number_files(paths: pd.Series) -> tuple[Array, Array]:
    """Each row's file, and each file's first row. Sorting takes less memory than `factorize`."""
    order = paths.array.argsort(kind="stable")
    new = np.ones(len(order), bool)
    for at in range(1, len(order), BATCH_ROWS):
        neighbours = paths.array.take(order[at - 1 : at + BATCH_ROWS])
        new[at : at + BATCH_ROWS] = neighbours[1:] != neighbours[:-1]
    codes = np.empty(len(order), np.int32)
    codes[order] = np.cumsum(new) - 1
    return codes, order[new]


def _every_trial(table: pd.DataFrame) -> pd.DataFrame:
    """Each test against each model of its gender. An unknown gender matches both."""
    models, tests = checks.by_model(table), checks.by_test(table)
    genders = models["gender"].to_numpy()
    claims = {
        gender: np.flatnonzero(np.isin(genders, [gender, ""]) | (not gender)).astype(np.int32)
        for gender in ("f", "m", "")
    }
    claimed = [claims[gender] for gender in tests["gender"].tolist()]
    if (size := sum(map(len, claimed))) > MAX_TRIALS:
        raise InputError(
            f"every model against every test is {size:,} trials, over the limit of "
            f"{MAX_TRIALS:,}; give a trial list"
        )
    if not size:
        raise InputError("the corpus has no trials; it needs enrol and test rows of one gender")
    model = np.concatenate(claimed)
    segment = np.repeat(np.arange(len(tests), dtype=np.int32), list(map(len, claimed)))
    trials = pd.DataFrame(
        {
            "model": pd.Categorical.from_codes(model, models.index).remove_unused_categories(),
            "segment": pd.Categorical.from_codes(segment, tests.index).remove_unused_categories(),
        }
    )
    speakers = pd.concat([models["speaker"], tests["speaker"]])
    if (speakers != "").all():
        codes = pd.factorize(speakers)[0].astype(np.int32)
        trials["target"] = codes[model] == codes[len(models) :][segment]
    return trials


def _describe_trials(table: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    def look_up(values: pd.Series, ids: pd.Categorical) -> pd.Categorical:
        return pd.Categorical(values.loc[ids.categories]).take(ids.codes)

    described = trials[["model", "segment"]].assign(
        test_speaker=look_up(checks.by_test(table)["speaker"], trials["segment"].array),
        gender=look_up(checks.by_model(table)["gender"], trials["model"].array),
    )
    return described.assign(target=trials["target"]) if "target" in trials else described
