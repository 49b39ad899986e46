"""Which cell of a trial or score list holds what: by its header, or by a known format."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from spkdask.arrays import Array
from spkdask.corpus.lists import SAMPLE_LINES, Block, heading, selects_audio
from spkdask.corpus.rows import NO_CHANNEL, SIDES
from spkdask.errors import InputError

INVALID = -2


def _labels(targets: str, nontargets: str) -> dict[str, int]:
    return dict.fromkeys(targets.split(","), 1) | dict.fromkeys(nontargets.split(","), 0)


STATUSES = _labels(
    "target,targ,tgt,tar,same,genuine,client,match,mated",
    "nontarget,non-target,non_target,non target,nontarg,nontgt,nontar,non,imp,impostor,imposter,"
    "different,diff,nonmatch,non-match,mismatch,nonmated,non-mated",
)
"""Words that can only be labels. The other labels may as well be flags or decisions."""

LABELS = STATUSES | _labels(
    "true,t,yes,y,positive,pos,1,+1,1.0", "false,f,no,n,negative,neg,0,-1,0.0,-1.0"
)

_VOCABULARIES: dict[str, Mapping[str, int]] = {
    "label": LABELS,
    "status": STATUSES,
    "decision": LABELS | {"-": 0},
    "side": SIDES | {"x": NO_CHANNEL},  # NIST's mark for summed channels
    "gender": dict.fromkeys(["f", "m", "female", "male"], 0),
}

_ID = "(id|name|file|path|wav|audio|utt|utterance|seg|segment)?"
_HEADINGS = {
    "model": f"(model|speaker|spk|claim|claimed|claimedspeaker|enroll?(ment)?){_ID}",
    "test": f"(test|segment|seg|probe|utt|utterance){_ID}(id)?",
    "label": "label(id)?|key|truth|groundtruth|answer|class|(trial|target)?(type|status)"
    "|(is)?(target|genuine|match|same|samespeaker)",
    "score": "score|llr|similarity",
    "side": "(test|segment)?(side|channel)",
}


class Layout(NamedTuple):
    """What each cell of a row holds. `_` is a cell that is not used, and `...` any number more."""

    columns: tuple[str, ...]
    named: bool = False
    """Whether a header gave the layout, in which case unused cells may be empty."""

    def __str__(self) -> str:
        return " ".join(self.columns).replace("status", "label")

    def parse(self, block: Block) -> tuple[Array, dict[str, Array]]:
        """Which rows fit, and each column's values: ids as text, and the others as numbers."""
        width = len(self.columns)
        if self.named:
            fits = block.widths <= width
        else:
            fits = block.widths >= width - 1 if "..." in self.columns else block.widths == width
        values = {}
        for at, name in enumerate(self.columns):
            if name in ("model", "test"):
                values[name] = block.column(at)
                fits &= values[name].astype(bool)
            elif name == "score":
                values[name] = parse_numbers(block.column(at))
                fits &= ~np.isinf(values[name])
            elif name in _VOCABULARIES:
                codes = values[name.replace("status", "label")] = look_up(block.column(at), name)
                fits &= codes != INVALID
        return fits, values

    def cells(self, block: Block, name: str) -> Array:
        """The text of the column `name`; none if the layout lacks it."""
        names = str(self).split()
        return block.column(names.index(name)) if name in names else np.empty(0, object)


def layouts(*forms: str) -> tuple[Layout, ...]:
    return tuple(Layout(tuple(form.split())) for form in forms)


LABELLED_SCORES = layouts(
    "model test score label",
    "model test label score",
    "label model test score",
    "score model test label",
    "score label model test",
)


def look_up(cells: Array, vocabulary: str) -> Array:
    codes, words = pd.factorize(cells)
    meanings = _VOCABULARIES[vocabulary]
    return np.array([meanings.get(word.lower(), INVALID) for word in words], np.int8)[codes]


def parse_numbers(cells: Array) -> Array:
    """A cell that is no number gives infinity, which is no score either."""
    try:
        return cells.astype(np.float64)
    except ValueError:
        return np.fromiter(map(_parse_number, cells), np.float64, len(cells))


def _parse_number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.inf


def read_header(path: str, block: Block, *, scored: bool) -> tuple[Layout | None, Block, list[str]]:
    """The layout that a header gives, the rows below it, and the headings that it does not use."""
    for index in range(min(len(block.lines), SAMPLE_LINES)):
        cells = block.row(index)
        if cells[0] == "#" and len(cells) > block.widths[-1]:
            cells = cells[1:]
        names = [_name_column(cell) for cell in cells]
        if "model" in names and "test" in names:
            rows, place = block.take(slice(index + 1, None)), f"{path}, line {block.lines[index]}"
            names = _settle_columns(place, cells, names, rows, scored=scored)
            unused = [cell for cell, name in zip(cells, names, strict=True) if cell and name == "_"]
            return Layout(tuple(names), named=True), rows, unused
    return None, block, []


def _name_column(cell: str) -> str:
    text = heading(cell)
    return next((name for name, words in _HEADINGS.items() if re.fullmatch(words, text)), "_")


def _settle_columns(
    place: str, cells: list[str], names: list[str], rows: Block, *, scored: bool
) -> list[str]:
    """Leave one column of each kind, and refuse any other that may change what a row means."""
    if not scored:
        names = ["_" if name == "score" else name for name in names]
    for name in _HEADINGS:
        if len(rivals := [at for at, each in enumerate(names) if each == name]) > 1:
            plain = [at for at in rivals if heading(cells[at]).removesuffix("id") == name]
            if len(plain) != 1 or name == "side":
                raise InputError(
                    f"{place}: both {cells[rivals[0]]!r} and {cells[rivals[1]]!r} may be the "
                    f"{name}; rename or remove one"
                )
            names = ["_" if at in rivals and at != plain[0] else n for at, n in enumerate(names)]
    spare = {at: rows.column(at) for at, name in enumerate(names) if name == "_"}

    def mostly(matches: Array) -> bool:
        return 2 * int(matches.sum()) > len(matches)

    if "label" not in names:
        worded = [at for at in spare if mostly(look_up(spare[at], "status") != INVALID)]
        flags = [
            at
            for at in spare
            if mostly(look_up(spare[at], "label") != INVALID)
            and heading(cells[at]) not in ("gender", "sex", "decision")
        ]
        if len(worded) == 1:
            names[worded[0]] = "label"
            del spare[worded[0]]
        elif not scored and (doubtful := worded or flags):
            raise InputError(
                f"{place}: the column {cells[doubtful[0]]!r} may hold the labels; call it 'label' "
                "if 1 or yes there means the same speaker, and remove it if not"
            )
    if scored and "score" not in names:
        numeric = [at for at in spare if mostly(~np.isinf(parse_numbers(spare[at])))]
        if len(numeric) != 1:
            raise InputError(f"{place}: the header names no scores; call their column 'score'")
        names[numeric[0]] = "score"
    for at in spare:
        if not scored and selects_audio(cells[at]):
            raise InputError(
                f"{place}: the column {cells[at]!r} may change which audio is meant, and a trial "
                "list cannot; give it in the manifest, or rename or remove the column"
            )
    return names
