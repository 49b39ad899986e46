"""The fixed part of an exported model: `model.json`, which indexes the arrays in `arrays.npz`."""

import json
import shutil
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spkdask import __version__
from spkdask.arrays import Arrays, Floats
from spkdask.errors import InputError
from spkdask.systems import Model, System, Utterance
from spkdask.systems.panel import Panel
from spkdask.systems.registry import system_class
from spkdask.verifier.archive import pack, unpack
from spkdask.verifier.decision import Thresholds
from spkdask.verifier.speakers import create_speakers

FORMAT_VERSION = 1
SETTINGS, ARRAYS = "model.json", "arrays.npz"


@dataclass(frozen=True)
class Exported:
    kind: str
    system: System
    dictionary: Arrays
    panels: dict[str, Panel]
    """By gender."""
    probes: list[Arrays]
    """Background recordings, to find the panel that suits a new voice."""
    babble: Floats
    """Background speech, for the noisy copies that some systems enrol with."""
    thresholds: dict[str, Thresholds]
    """For all tests under "", and for each `System.setting` that the run had enough of."""


def write_exported(exported: Exported, folder: Path) -> None:
    """Write a new model folder, whole or not at all. Background speakers become numbers."""
    items: dict[int, tuple[int, Arrays]] = {}
    numbers: dict[str, str] = {}

    def place(arrays: Arrays) -> int:
        return items.setdefault(id(arrays), (len(items), arrays))[0]

    def listed(members: Any) -> list[tuple[str, int]]:
        return [
            (numbers.setdefault(m.speaker, str(len(numbers))), place(m.arrays)) for m in members
        ]

    system = exported.system
    settings = {
        "format_version": FORMAT_VERSION,
        "spkdask": __version__,
        "kind": exported.kind,
        "system_version": system.version,
        "options": system.table() | {"seed": system.seed, "sample_rate": system.sample_rate},
        "dictionary": place(exported.dictionary),
        "babble": place({"samples": exported.babble}),
        "probes": [place(probe) for probe in exported.probes],
        "panels": {
            gender: {
                "state": place(panel.state),
                "cohort": listed(panel.cohort),
                "rivals": listed(panel.rivals),
                "impostors": listed(panel.impostors),
            }
            for gender, panel in exported.panels.items()
        },
        "thresholds": {name: each.model_dump() for name, each in exported.thresholds.items()},
    }
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=f".{folder.name}-", dir=folder.parent))
    try:
        (draft / ARRAYS).write_bytes(pack([arrays for _, arrays in items.values()]))
        (draft / SETTINGS).write_text(json.dumps(settings, indent=1), encoding="utf-8")
        create_speakers(draft)
        draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def read_exported(folder: Path) -> Exported:
    if not (folder / SETTINGS).is_file():
        raise InputError(f"{folder}: is not a model; name a folder written by `spkdask export`")
    try:
        settings = json.loads((folder / SETTINGS).read_bytes())
        if settings["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder}: was exported by a later spkdask; upgrade to use it")
        return _assemble(folder, settings, unpack((folder / ARRAYS).read_bytes()))
    except InputError:
        raise
    except (FileNotFoundError, EOFError, LookupError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder}: is damaged ({error}); restore it from a copy") from None


def _assemble(folder: Path, settings: dict[str, Any], items: list[Arrays]) -> Exported:
    kind = system_class(settings["kind"])
    if kind.version != settings["system_version"]:
        raise InputError(
            f"{folder}: was made by version {settings['system_version']} of {settings['kind']}, "
            f"and this is version {kind.version}; install the same, or export again"
        )
    system = kind.model_validate(settings["options"])
    panels = {
        gender: Panel(
            system,
            items[parts["state"]],
            cohort=[Model(speaker, items[at]) for speaker, at in parts["cohort"]],
            rivals=[Model(speaker, items[at]) for speaker, at in parts["rivals"]],
            impostors=[Utterance(speaker, items[at]) for speaker, at in parts["impostors"]],
        )
        for gender, parts in settings["panels"].items()
    }
    return Exported(
        kind=settings["kind"],
        system=system,
        dictionary=items[settings["dictionary"]],
        panels=panels,
        probes=[items[at] for at in settings["probes"]],
        babble=items[settings["babble"]]["samples"],
        thresholds={name: Thresholds(**each) for name, each in settings["thresholds"].items()},
    )
