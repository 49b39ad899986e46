"""The row into which every kind of list is read, and the spellings its cells may have."""

import math
from typing import NamedTuple

ROLES = ("background", "enrol", "test")
NO_CHANNEL = -1
MAX_UTTERANCES = 5_000_000

_ROLES = {role: role for role in ROLES} | dict.fromkeys(
    ["enroll", "enrolment", "enrollment"], "enrol"
)
_GENDERS = (
    dict.fromkeys(["f", "female", "woman"], "f")
    | dict.fromkeys(["m", "male", "man"], "m")
    | dict.fromkeys(["", "-", "?", "u", "unknown", "na", "n/a", "x", "other"], "")
)
_CHANNELS = {"": NO_CHANNEL, "na": NO_CHANNEL, "a": 0, "b": 1, "left": 0, "right": 1}


SYNTHETIC = "synthetic"
"""The `set` of generated voices, whose results are labelled as such."""


class Row(NamedTuple):
    """One utterance in one role, as a list gave it."""

    place: str
    """The file and line that messages about this row begin with."""
    id: str
    path: str
    speaker: str
    role: str
    session: str = ""
    gender: str = ""
    start: float = math.nan
    end: float = math.nan
    channel: int = NO_CHANNEL
    model: str = ""
    set: str = ""


def parse_role(text: str) -> str:
    if (role := _ROLES.get(text.lower())) is None:
        raise ValueError(f"the role is {text!r}; write background, enrol or test")
    return role


def parse_gender(text: str) -> str:
    if (gender := _GENDERS.get(text.lower())) is None:
        raise ValueError(f"the gender is {text!r}; write f or m, or leave it empty")
    return gender


def parse_channel(text: str) -> int:
    number = text.removesuffix(".0")  # as pandas saves a column of integers with gaps
    if number.isdecimal() and len(number) < 5:
        return int(number)
    if (channel := _CHANNELS.get(text.lower())) is None:
        raise ValueError(f"the channel is {text!r}; write a number from 0, or A or B")
    return channel


def parse_span(start: str, end: str) -> tuple[float, float]:
    """Start and end in seconds. NaN stands for an empty cell, and for Kaldi's end of -1."""
    first, last = _parse_seconds("start", start), _parse_seconds("end", end)
    if last == -1:
        last = math.nan
    if first < 0 or last <= 0 or last <= first:
        raise ValueError(f"the segment runs from {start or 0} to {end}; it needs 0 ≤ start < end")
    return first, last


def _parse_seconds(name: str, text: str) -> float:
    if text in ("", "NA"):  # as R writes an empty number
        return math.nan
    try:
        if math.isfinite(seconds := float(text.replace(",", "."))):
            return seconds
    except ValueError:
        pass
    raise ValueError(f"the {name} is {text!r}; write seconds, such as 12.5")
