"""Trials that name one side of a two-channel call, as NIST's do."""

import posixpath
from collections.abc import Container
from typing import NamedTuple

import numpy as np
import pandas as pd

from spkdask.corpus.pairs import renamed
from spkdask.corpus.paths import AUDIO_SUFFIXES, suffix
from spkdask.corpus.rows import NO_CHANNEL, SIDES


class Side(NamedTuple):
    """A test that is one channel of the known test `call`."""

    id: str
    call: str
    channel: int
    line: int


def name_tests(
    pairs: pd.DataFrame, known: Container[str], *, split: bool = True
) -> tuple[pd.Categorical, list[Side]]:
    """The id of each row's test, and the tests that must take their channel from the list.

    Side B of `call`, which may also be written `call:B`, is the known test `call:B`, `call-B` or
    `call_B`, or else `call`. With `split`, a call that is heard on both sides becomes two tests.
    """
    segments = pairs["segment"].array
    if "side" not in pairs and not segments.categories.str.contains(":[ABab]$").any():
        return segments, []
    sides = np.asarray(pairs.get("side", NO_CHANNEL))
    keys = 3 * segments.codes.astype(np.int64) + sides + 1
    keys, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    written = segments.categories[keys // 3].tolist()
    heard = [_split(*each, known) for each in zip(written, (keys % 3 - 1).tolist(), strict=True)]
    both = {call for call, side in heard if side == 0} & {call for call, side in heard if side == 1}
    lines = pairs["line"].to_numpy()[firsts].tolist()
    ids, needed = [], []
    for name, (call, side), line in zip(written, heard, lines, strict=True):
        if side != NO_CHANNEL:
            letter = "AB"[side]
            calls = [call, _stem(call)]
            spellings = (
                c + mark + x for c in calls for mark in ":-_" for x in letter + letter.lower()
            )
            found = next((each for each in (*spellings, *calls) if each in known), None)
            if found not in (None, *calls):
                name = str(found)
            elif found or name == call:
                name = (found or call) + (f":{letter}" if split and call in both else "")
                needed += [Side(name, found, side, line)] if found else []
        ids.append(name)
    return renamed(codes, ids), needed


def _split(name: str, side: int, known: Container[str]) -> tuple[str, int]:
    if side == NO_CHANNEL and name[-2:] in (":A", ":B", ":a", ":b") and name not in known:
        return name[:-2], SIDES[name[-1].lower()]
    return name, side


def _stem(name: str) -> str:
    """NIST's index files may give a folder and a suffix, which its keys leave out."""
    name = posixpath.basename(name)
    return posixpath.splitext(name)[0] if suffix(name) in AUDIO_SUFFIXES else name
