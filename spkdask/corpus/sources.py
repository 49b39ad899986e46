"""Gathering one table of utterances, and the trials, from the lists and folders of a job."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from unicodedata import normalize

import numpy as np
import pandas as pd

from spkdask.corpus.folders import namesakes, read_tree, row_of_path
from spkdask.corpus.kaldi import read_kaldi
from spkdask.corpus.manifest import read_manifest
from spkdask.corpus.pairs import compose_ids
from spkdask.corpus.paths import AUDIO_SUFFIXES, exists, is_file, parent, suffix
from spkdask.corpus.rows import NO_CHANNEL, ROLES, Findings, Row
from spkdask.corpus.sides import name_tests
from spkdask.corpus.spec import CorpusSpec
from spkdask.corpus.trials import contradictions, parse_trials
from spkdask.errors import InputError, noting

BATCH_ROWS = 10_000
_TYPES = {
    "place": "category",
    "start": float,
    "end": float,
    "channel": np.int64,
    "line": np.int32,
    "rate": np.int32,
}


def read_lists(spec: CorpusSpec, findings: Findings) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """A table with the fields of `Row`, and the listed trials.

    The trials are withheld if a whole source was unreadable, as all its ids would seem unknown.
    """
    parts, complete = [_tabulate([])], True
    for source in ("manifest", *ROLES):
        if (path := getattr(spec, source)) is not None:
            try:
                parts.append(_tabulate(_read_source(source, path, spec.audio_root, findings)))
            except InputError as error:
                findings.problems += error.problems
                complete = False
    table, trials = _join(parts), None
    if spec.trials is not None:
        with noting(findings.problems):
            trials = parse_trials(spec.trials, spec.trials_format, findings)
    if spec.trials is not None and trials is not None and complete:
        listed = _listed_files(set(table["role"].unique()), trials, spec.trials, spec.audio_root)
        table = _join([table, _tabulate(listed)])
        compose_ids(trials)
        table = _take_sides(_enrol_single_utterances(table, trials), trials, spec.trials, findings)
        findings.problems += contradictions(spec.trials, trials)
    if not len(table) and not findings.problems:
        findings.problems.append(
            f"{spec.manifest or spec.trials}: names no audio files; "
            "give a manifest with rows, or enrol and test folders"
        )
    return table, trials if complete else None


def _read_source(
    source: str, path: str, audio_root: str | None, findings: Findings
) -> Iterator[Row]:
    if source == "manifest":
        yield from read_manifest(path, None, audio_root, findings)
    elif exists(f"{path}/wav.scp"):
        yield from read_kaldi(path, source, audio_root, findings)
    elif is_file(path):
        yield from read_manifest(path, source, audio_root, findings)
    else:
        speakers = set()
        for row in read_tree(path, source, findings):
            speakers.add(row.speaker)
            yield row
        findings.notes += [f"{path}: {note}" for note in namesakes(speakers)]


def _tabulate(rows: Iterable[Row]) -> pd.DataFrame:
    """Rows become columns a batch at a time, so that a million never exist as Python objects."""
    rows = map(_compose_names, rows)
    batches: list[pd.DataFrame] = []
    while (batch := list(islice(rows, BATCH_ROWS))) or not batches:
        columns = zip(Row._fields, chain(zip(*batch, strict=True), repeat(())), strict=False)
        batches.append(
            pd.DataFrame({n: pd.Series(cells, dtype=_TYPES.get(n, "str")) for n, cells in columns})
        )
    return _join(batches)


def _join(tables: list[pd.DataFrame]) -> pd.DataFrame:
    places = pd.CategoricalDtype(sorted({p for t in tables for p in t["place"].cat.categories}))
    return pd.concat([table.astype({"place": places}) for table in tables], ignore_index=True)


def _compose_names(row: Row) -> Row:
    """As `compose_ids` does for trials. Paths stay as they are."""
    if (row.id + row.speaker + row.model).isascii():
        return row
    id_, speaker, model = (normalize("NFC", name) for name in (row.id, row.speaker, row.model))
    return row._replace(id=id_, speaker=speaker, model=model)


def _listed_files(
    given: set[str], trials: pd.DataFrame, path: str, audio_root: str | None
) -> Iterator[Row]:
    """Where nothing else gives a role's rows, ids that are paths stand for their files."""
    root = audio_root or parent(path)
    for role, column in (("enrol", "model"), ("test", "segment")):
        if role in given or "test" in given:
            continue
        for name, line in trials.drop_duplicates(column)[[column, "line"]].to_numpy():
            if suffix(name) in AUDIO_SUFFIXES:
                row = row_of_path(path, line, root, name, role)
                yield row._replace(model=name) if role == "enrol" else row


def _enrol_single_utterances(table: pd.DataFrame, trials: pd.DataFrame) -> pd.DataFrame:
    """Where the trials claim utterances, not speakers, each is a model, as in VoxCeleb."""
    claimed = trials["model"].array.categories
    enrolled = table["role"] == "enrol"
    if (claimed.get_indexer(table["model"][enrolled]) >= 0).any():
        return table
    offered = table[enrolled if enrolled.any() else table["role"] == "test"]
    models = offered[claimed.get_indexer(offered["id"]) >= 0]
    if not len(models):
        return table
    others = table[~enrolled] if enrolled.any() else table
    return _join([others, models.assign(role="enrol", model=models["id"])])


def _take_sides(
    table: pd.DataFrame, trials: pd.DataFrame, path: str, findings: Findings
) -> pd.DataFrame:
    """Give tests the channels that the trials name, and rename the trials' tests to match."""
    tests = table["id"][table["role"] == "test"].drop_duplicates()
    trials["segment"], needed = name_tests(trials, pd.Index(tests))
    if not needed:
        return table
    sides = pd.DataFrame(needed).drop_duplicates("id")
    rows = table.loc[tests.index[pd.Index(tests).get_indexer(sides["call"])]]
    for side, row in zip(sides.itertuples(), rows.itertuples(), strict=True):
        if row.channel not in (NO_CHANNEL, side.channel):
            findings.add(
                path,
                side.line,
                f"names side {'AB'[side.channel]} of {row.id!r}, whose row has channel "
                f"{row.channel}; correct one, or give the sides the ids {row.id}:A and {row.id}:B",
            )
    whole = (sides["id"] == sides["call"]).to_numpy()
    # The speaker of a call that is heard on both sides is on one of them, but which is not said.
    taken = rows.assign(
        id=sides["id"].array,
        channel=sides["channel"].to_numpy(),
        speaker=rows["speaker"].where(whole, ""),
        gender=rows["gender"].where(whole, ""),
    )
    still_named = rows["id"].isin(trials["segment"].array.categories).to_numpy() & ~whole
    return _join([table.drop(index=rows.index[~still_named]), taken])
