"""From a job's `[corpus]` table to checked tables of utterances and trials."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from spkdask.corpus import checks
from spkdask.corpus.inspection import AudioFile, inspect_locally
from spkdask.corpus.pairs import MAX_TRIALS
from spkdask.corpus.rows import NO_CHANNEL, SYNTHETIC, Row
from spkdask.corpus.sources import read_lists
from spkdask.corpus.spec import CorpusSpec
from spkdask.errors import InputError
from spkdask.hashing import digest

COLUMNS = [*Row._fields[1:], "seconds", "audio_key"]


@dataclass(frozen=True, eq=False)
class Corpus:
    utterances: pd.DataFrame
    """One row for each utterance in each role, sorted by role and id.

    The manifest's columns, where "", NaN or -1 stands for a cell that was not given; `seconds`;
    and `audio_key`, which changes only when the row's samples do.
    """
    trials: pd.DataFrame
    """Categorical `model`, `segment`, `test_speaker` and `gender`, and `target` if it is known."""

    @property
    def is_synthetic(self) -> bool:
        sets = self.utterances.loc[self.utterances["role"] == "test", "set"]
        return bool((sets == SYNTHETIC).any())


def load_corpus(
    spec: CorpusSpec,
    *,
    sample_rate: int,
    inspect: Callable[[list[str]], list[AudioFile]] | None = None,
) -> Corpus:
    """Read and check a corpus, raising one InputError with every problem of its lists and audio.

    `inspect` describes audio files, each named once. By default local threads do it.
    """
    spec = spec.resolved(".")
    rows, trials, problems = read_lists(spec)
    if not rows:
        raise InputError(*problems)
    rows.sort(key=lambda row: (row.role, row.id))
    table = pd.DataFrame(rows, columns=Row._fields)
    if spec.channel is not None:
        table["channel"] = table["channel"].replace(NO_CHANNEL, spec.channel)
    problems += checks.list_problems(table)
    table["gender"] = _share_genders(table)
    table = _describe_audio(table, inspect or inspect_locally)
    problems += checks.audio_problems(table, sample_rate)
    if spec.trials is None:
        try:
            trials = _every_trial(table)
        except InputError as error:
            problems += error.problems
    if trials is not None:
        problems += checks.trial_problems(table, trials, spec.trials)
    if problems or trials is None:
        raise InputError(*problems)
    table = _shorten(table, spec)
    spans = (table[name].tolist() for name in ("digest", "start", "end", "channel"))
    table["audio_key"] = list(map(digest, *spans))
    return Corpus(table[COLUMNS], _describe_trials(table, trials))


def _share_genders(table: pd.DataFrame) -> pd.Series:
    """A gender given on any of a speaker's rows holds for all of them."""
    known = table[(table["gender"] != "") & (table["speaker"] != "")].drop_duplicates("speaker")
    genders = table["speaker"].map(known.set_index("speaker")["gender"])
    return genders.astype("str").fillna(table["gender"])


def _describe_audio(
    table: pd.DataFrame, inspect: Callable[[list[str]], list[AudioFile]]
) -> pd.DataFrame:
    """Add each row's AudioFile fields, and its extent there: `first`, `last` and `seconds`."""
    codes, paths = pd.factorize(table["path"])
    files = pd.DataFrame(inspect(paths.tolist()), columns=AudioFile._fields)
    table = table.join(files.take(codes).reset_index(drop=True))
    table["duration"] = table["frames"] / table["sample_rate"].clip(lower=1)
    table["first"] = table["start"].fillna(0)
    table["last"] = np.fmin(table["end"], table["duration"])
    table["seconds"] = table["last"] - table["first"]
    return table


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


def _shorten(table: pd.DataFrame, spec: CorpusSpec) -> pd.DataFrame:
    """Keep the first `test_seconds` of each test and `enrol_seconds` of each model."""
    allowed = pd.Series(np.inf, table.index)
    if spec.test_seconds:
        allowed[table["role"] == "test"] = spec.test_seconds
    if spec.enrol_seconds:
        enrol = table[table["role"] == "enrol"]
        before = enrol.groupby("model")["seconds"].cumsum() - enrol["seconds"]
        allowed[enrol.index] = (spec.enrol_seconds - before).round(6)
    cut = allowed < table["seconds"]
    table.loc[cut, "end"] = table["first"] + allowed
    table.loc[cut, "seconds"] = allowed
    return table[allowed > 0].reset_index(drop=True)


def _describe_trials(table: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    def look_up(values: pd.Series, ids: pd.Categorical) -> pd.Categorical:
        return pd.Categorical(values.loc[ids.categories]).take(ids.codes)

    described = trials[["model", "segment"]].assign(
        test_speaker=look_up(checks.by_test(table)["speaker"], trials["segment"].array),
        gender=look_up(checks.by_model(table)["gender"], trials["model"].array),
    )
    return described.assign(target=trials["target"]) if "target" in trials else described
