"""A trained system in a folder: `model.json`, which indexes the arrays in `arrays.npz`."""

import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from spkdask import __version__
from spkdask.arrays import Arrays, frozen
from spkdask.errors import InputError
from spkdask.hashing import digest, file_digest
from spkdask.systems.archive import pack, unpack
from spkdask.systems.base import Model, System
from spkdask.systems.registry import kind_of, part_record, restored, restored_parts
from spkdask.systems.scorer import Scorer
from spkdask.systems.steps import Utterance
from spkdask.systems.trained import Trained

FORMAT_VERSION = 2
SETTINGS, ARRAYS = "model.json", "arrays.npz"
GROUPS = {"cohort": Model, "rivals": Model, "impostors": Utterance}

Folder = str | os.PathLike[str]


class Saved(NamedTuple):
    trained: Trained
    probes: list[Arrays]
    """Described background recordings, by which a verifier finds the scorer for a new voice."""
    settings: dict[str, Any]
    """All of `model.json`, with what the verifier keeps there."""


def require_new(folder: Folder) -> Path:
    path = Path(folder).absolute()
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path}: exists, and may hold enrolled speakers; name a new folder")
    return path


def save(
    trained: Trained,
    folder: Folder,
    *,
    probes: Sequence[Arrays] = (),
    settings: Mapping[str, Any] | None = None,
    finish: Callable[[Path], None] = lambda draft: None,
) -> Path:
    """Write a new folder, whole or not at all. Background speakers become numbers.

    `settings` are added to `model.json`, and `finish` may add files.
    """
    folder, system = require_new(folder), trained.system
    items: dict[int, tuple[int, Arrays]] = {}
    numbers: dict[str, str] = {}

    def place(arrays: Arrays) -> int:
        return items.setdefault(id(arrays), (len(items), arrays))[0]

    def indexed(scorer: Scorer) -> dict[str, Any]:
        return {"state": place(scorer.state)} | {
            group: [
                (numbers.setdefault(each.speaker, str(len(numbers))), place(each.arrays))
                for each in getattr(scorer, group)
            ]
            for group in GROUPS
        }

    def index(part: Trained) -> dict[str, Any]:
        if part.parts:
            records = {
                name: part_record(part.weights[name], each.system) | index(each)
                for name, each in part.parts.items()
            }
            return {"parts": records}
        return {
            "state": place(part.state),
            "babble": place({"samples": part.babble}),
            "seen": place(part.seen),
            "scorers": {gender: indexed(part.plain(gender)) for gender in part.scorers},
        }

    files = {name: name + Path(system.local_file(name)).suffix for name in system.files()}
    described = {
        "format_version": FORMAT_VERSION,
        "spkdask": __version__,
        "kind": kind_of(system),
        "system_version": system.version,
        "options": system.table()
        | files
        | {"seed": system.seed, "sample_rate": system.sample_rate},
        "files": {name: system.file_key(name) for name in files},
        "probes": [place(probe) for probe in probes],
        **index(trained),
        **(settings or {}),
    }
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=f".{folder.name}-", dir=folder.parent))
    try:
        for option, name in files.items():
            shutil.copyfile(system.local_file(option), draft / name)
        (draft / ARRAYS).write_bytes(pack([arrays for _, arrays in items.values()]))
        (draft / SETTINGS).write_text(json.dumps(described, indent=1), encoding="utf-8")
        finish(draft)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return folder


def load(folder: Folder) -> Trained:
    """The system in a folder that `save` or `export` wrote."""
    return read_saved(folder).trained


def read_saved(folder: Folder) -> Saved:
    with _reading(folder) as (settings, system):
        for option, key in settings["files"].items():
            if system.file_key(option) != key:
                raise ValueError(f"its {option} has changed")
        items = list(map(frozen, unpack(Path(folder, ARRAYS))))
        probes = [items[at] for at in settings["probes"]]
        return Saved(_assemble(system, settings, items), probes, settings)


def saved_system(folder: Folder) -> System:
    """Its options alone, which is quick."""
    with _reading(folder) as (_, system):
        return system


def saved_key(folder: Folder) -> str:
    return digest([file_digest(Path(folder, name)) for name in (SETTINGS, ARRAYS)])


@contextmanager
def _reading(folder: Folder) -> Iterator[tuple[dict[str, Any], System]]:
    if not Path(folder, SETTINGS).is_file():
        raise InputError(f"{folder}: is not a model; name a folder written by `spkdask export`")
    try:
        settings = json.loads(Path(folder, SETTINGS).read_bytes())
        if settings["format_version"] > FORMAT_VERSION:
            raise InputError("was exported by a later spkdask; upgrade to use it")
        if settings["format_version"] == 1:
            settings |= {
                "state": settings["dictionary"],
                "scorers": settings["panels"],
                "files": {},
            }
        options = settings["options"]
        files = {name: str(Path(folder, options[name]).absolute()) for name in settings["files"]}
        yield settings, restored(settings["kind"], settings["system_version"], options | files)
    except InputError as error:
        raise InputError(f"{folder}: {error}") from None
    except (FileNotFoundError, EOFError, LookupError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder}: is damaged ({error}); restore it from a copy") from None


def _assemble(system: System, index: dict[str, Any], items: list[Arrays]) -> Trained:
    if parts := restored_parts(system, index.get("parts", {})).items():
        return Trained.fused(
            system, {n: (w, _assemble(part, index["parts"][n], items)) for n, (w, part) in parts}
        )
    scorers = {
        gender: Scorer(
            system,
            items[each["state"]],
            *(
                [kind(name, items[at]) for name, at in each[group]]
                for group, kind in GROUPS.items()
            ),
        )
        for gender, each in index["scorers"].items()
    }
    seen = items[index["seen"]] if "seen" in index else {}
    return Trained(system, items[index["state"]], scorers, items[index["babble"]]["samples"], seen)
