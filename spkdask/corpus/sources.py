"""Gathering rows and trials from all the lists and folders that a job names."""

import posixpath
from unicodedata import normalize

import pandas as pd

from spkdask.corpus.folders import read_tree, row_of_path
from spkdask.corpus.kaldi import read_kaldi
from spkdask.corpus.manifest import read_manifest
from spkdask.corpus.paths import AUDIO_SUFFIXES, exists, parent
from spkdask.corpus.rows import ROLES, Row
from spkdask.corpus.spec import CorpusSpec
from spkdask.corpus.trials import parse_trials
from spkdask.errors import InputError


def read_lists(spec: CorpusSpec) -> tuple[list[Row], pd.DataFrame | None, list[str]]:
    """The rows, the listed trials and the problems met on the way.

    The trials are withheld if a whole source was unreadable, as all its ids would seem unknown.
    """
    rows: list[Row] = []
    problems: list[str] = []
    complete = True
    for source in ("manifest", *ROLES):
        if (path := getattr(spec, source)) is not None:
            try:
                found, faults = _read_source(source, path, spec.audio_root)
            except InputError as error:
                found, faults, complete = [], list(error.problems), False
            rows += found
            problems += faults
    trials = None
    if spec.trials is not None:
        try:
            trials, faults = parse_trials(spec.trials)
        except InputError as error:
            faults = list(error.problems)
        problems += faults
        if trials is not None and complete:
            rows = _add_listed_files(rows, trials, spec.trials, spec.audio_root)
            trials = trials.assign(
                **{ids: _compose_ids(trials[ids]) for ids in ("model", "segment")}
            )
    rows = [_compose_names(row) for row in rows]
    if trials is not None:
        rows = _enrol_single_utterances(rows, trials)
    if not rows and not problems:
        problems.append(
            f"{spec.manifest or spec.trials}: names no audio files; "
            "give a manifest with rows, or enrol and test folders"
        )
    return rows, trials if complete else None, list(dict.fromkeys(problems))


def _read_source(source: str, path: str, audio_root: str | None) -> tuple[list[Row], list[str]]:
    if source == "manifest":
        return read_manifest(path, audio_root)
    if exists(f"{path}/wav.scp"):
        return read_kaldi(path, source, audio_root)
    return read_tree(path, source), []


def _add_listed_files(
    rows: list[Row], trials: pd.DataFrame, path: str, audio_root: str | None
) -> list[Row]:
    """Where nothing else gives a role's rows, ids that are paths stand for their files."""
    given = {row.role for row in rows}
    root = audio_root or parent(path)
    for role, column in (("enrol", "model"), ("test", "segment")):
        if role in given or "test" in given:
            continue
        for name, line in trials.drop_duplicates(column)[[column, "line"]].to_numpy():
            if posixpath.splitext(name)[1].lower() in AUDIO_SUFFIXES:
                row = row_of_path(f"{path}, line {line}", root, name, role)
                rows.append(row._replace(model=name) if role == "enrol" else row)
    return rows


def _compose_names(row: Row) -> Row:
    """macOS stores é as two characters and Windows as one. Names match either way; paths stay."""
    if (row.id + row.speaker + row.model).isascii():
        return row
    id_, speaker, model = (normalize("NFC", name) for name in (row.id, row.speaker, row.model))
    return row._replace(id=id_, speaker=speaker, model=model)


def _compose_ids(ids: pd.Series) -> pd.Categorical:
    names = [normalize("NFC", name) for name in ids.array.categories.tolist()]
    return pd.Categorical(pd.array(names, "str")).take(ids.array.codes)


def _enrol_single_utterances(rows: list[Row], trials: pd.DataFrame) -> list[Row]:
    """Where the trials claim utterances, not speakers, each is a model, as in VoxCeleb."""
    claimed = set(trials["model"].array.categories.tolist())
    enrolled = [row for row in rows if row.role == "enrol"]
    if any(row.model in claimed for row in enrolled):
        return rows
    offered = enrolled or [row for row in rows if row.role == "test"]
    models = [row._replace(role="enrol", model=row.id) for row in offered if row.id in claimed]
    return [row for row in rows if row.role != "enrol"] + models if models else rows
