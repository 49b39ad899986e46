"""What the systems heard, as Kaldi data directories that another toolkit can score."""

import math
import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import soundfile

from spkdask.corpus.utterances import speakers_of
from spkdask.errors import InputError
from spkdask.evaluation import format_table
from spkdask.explore.stored import StoredRun
from spkdask.hashing import digest
from spkdask.store.catalog import Cell

THREADS = 4


def write_audio(run: StoredRun, folder: Path) -> list[Path]:
    """Each distinct set of recordings is written once. `conditions.csv` says which go together."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder}: exists, and is not empty; name a new folder")
    cells, written, index = run.catalog.cells, {}, []
    for role, chain, cell, name in _sets(run):
        if (which := (role, chain, getattr(cell, f"{role}_seconds", None))) not in written:
            written[which] = folder.absolute() / role / name
            _write_set(run, run.rows(role, cell), chain, written[which])
    for cell in cells:
        sides = {
            role: written[role, getattr(cell, role), getattr(cell, f"{role}_seconds")]
            for role in ("enrol", "test")
        }
        index.append(vars(cell) | {role: f"{role}/{path.name}" for role, path in sides.items()})
    (folder / "conditions.csv").write_text(
        format_table(pd.DataFrame(index).set_index("seed"), "csv"), "utf-8"
    )
    results = run.results
    columns: list[Iterable] = [map(_name, results[name].values) for name in ("speaker", "segment")]
    if "target" in results.coords:
        columns.append(np.where(results.target, "target", "nontarget"))
    _write_list(folder / "trials", zip(*columns, strict=True))
    return list(written.values())


def _sets(run: StoredRun) -> Iterator[tuple[str, str, Cell, str]]:
    """Each one's role, chain, a condition that it belongs to, and name."""
    cells = run.catalog.cells
    several_seeds = len({cell.seed for cell in cells}) > 1
    for cell in cells:
        for role in ("enrol", "test"):
            words, seconds = [], getattr(cell, f"{role}_seconds")
            if run.catalog.chains[chain := getattr(cell, role)].effects:
                words += [cell.channel] * (cell.channel != "none")
                words += [cell.noise, f"{cell.snr:g}"] * (cell.snr != math.inf)
                words += [f"seed{cell.seed}"] * several_seeds
            words = (words or ["clean"]) + [f"{seconds:g}s"] * (seconds != math.inf)
            yield role, chain, cell, "_".join(map(_file_name, words))
    yield "background", cells[0].test, cells[0], "clean"
    for seed, chains in run.catalog.copies.items():
        for number, chain in enumerate(chains, 1):
            yield "background", chain, cells[0], f"copy{number}" + f"_seed{seed}" * several_seeds


def _write_set(run: StoredRun, rows: pd.DataFrame, chain: str, folder: Path) -> None:
    folder.mkdir(parents=True)

    def write(recording: tuple) -> Path:
        name, pieces = recording
        path = folder / f"{_file_name(name)}.wav"
        # Floating point, because speech in noise may pass full scale.
        soundfile.write(path, run.heard(chain, pieces), run.job["sample_rate"], "FLOAT")
        return path

    with ThreadPoolExecutor(THREADS) as pool:
        paths = list(pool.map(write, rows.groupby("id", sort=False)))
    rows = rows.drop_duplicates("id")
    owners = rows["model"] if (rows["role"] == "enrol").all() else speakers_of(rows)
    ids, owners = list(map(_name, rows["id"])), list(map(_name, owners))
    _write_list(folder / "wav.scp", sorted(zip(ids, paths, strict=True)))
    _write_list(folder / "utt2spk", sorted(zip(ids, owners, strict=True)))
    if (rows["gender"] != "").all():
        _write_list(folder / "spk2gender", sorted(set(zip(owners, rows["gender"], strict=True))))
    by_owner = pd.Series(ids, dtype=str).groupby(owners).agg(sorted).items() if ids else ()
    _write_list(folder / "spk2utt", ([owner, *own] for owner, own in by_owner))


def _write_list(path: Path, lines: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(" ".join(map(str, line)) + "\n" for line in lines)


def _name(text: str) -> str:
    """Kaldi's lists cannot hold white space in a name."""
    return re.sub(r"\s", lambda found: quote(found[0]), text)


def _file_name(text: str) -> str:
    """No name can leave its folder, hide in it, or be taken for another."""
    safe = re.sub(r"^\.", lambda found: f"%{ord(found[0]):X}", quote(text, safe=""))
    return safe if len(safe) < 200 else f"{safe[:170]}-{digest(text)}"
