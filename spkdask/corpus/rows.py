"""The row into which every kind of list is read, and the spellings its cells may have."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

ROLES = ("background", "enrol", "test")
NO_CHANNEL = -1
MAX_UTTERANCES = 5_000_000
MAX_PROBLEMS = 1000
SPAN_TOLERANCE = 0.05
SIDES = {"": NO_CHANNEL, "na": NO_CHANNEL, "a": 0, "b": 1, "left": 0, "right": 1}

_ROLES = {role: role for role in ROLES} | dict.fromkeys(
    ["enroll", "enrolment", "enrollment"], "enrol"
)
_GENDERS = (
    dict.fromkeys(["f", "female", "woman", "female_feminine"], "f")
    | dict.fromkeys(["m", "male", "man", "male_masculine"], "m")
    | dict.fromkeys(["", "-", "?", "u", "unknown", "na", "n/a", "x", "other"], "")
    | dict.fromkeys(["do_not_wish_to_say", "non-binary", "transgender", "intersex"], "")
)

SYNTHETIC = "synthetic"
"""The `set` of generated voices, whose results are labelled as such."""


class Row(NamedTuple):
    """One utterance in one role, as a list gave it."""

    place: str
    """The list or folder that gave it."""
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
    line: int = 0
    rate: int = 0
    """The lowest sample rate that its Kaldi pipe goes through, if that names one."""


COLUMNS = Row._fields[1:-2]
"""Those of a manifest."""


@dataclass
class Findings:
    """What reading met: problems, which stop a job, and notes, which do not."""

    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, place: str, line: int, problem: object) -> None:
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(f"{at_line(place, line)}: {problem}")


def at_line(place: str, line: int) -> str:
    return f"{place}, line {line}" if line else place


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
    if (channel := SIDES.get(text.lower())) is None:
        raise ValueError(f"the channel is {text!r}; write a number from 0, or A or B")
    return channel


def parse_span(start: str, end: str, duration: str = "") -> tuple[float, float]:
    """Start and end in seconds. NaN stands for an empty cell, and for Kaldi's end of -1."""
    first, last = _parse_seconds("start", start), _parse_seconds("end", end)
    if last == -1:
        last = math.nan
    if not math.isnan(length := _parse_seconds("duration", duration)):
        reached = round(length + (0 if math.isnan(first) else first), 8)
        if abs(reached - last) > SPAN_TOLERANCE:
            raise ValueError(
                f"the duration {duration} is not that from {start or 0} to {end}; give times in "
                "seconds, and remove a duration that is not the segment's"
            )
        last = reached if math.isnan(last) else last
    if first < 0 or last <= 0 or last <= first:
        raise ValueError(
            f"the segment runs from {start or 0} to {last:g}; it needs 0 ≤ start < end"
        )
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
