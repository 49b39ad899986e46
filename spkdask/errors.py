"""The two ways in which spkdask fails on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager

PROBLEMS_SHOWN = 200


class InputError(ValueError):
    """Something the user gave is wrong. Each problem names its place and its remedy."""

    @property
    def problems(self) -> tuple[str, ...]:
        return self.args

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        lines = [f"{len(self.problems)} problems:"]
        lines += [f"- {problem}" for problem in self.problems[:PROBLEMS_SHOWN]]
        if len(self.problems) > PROBLEMS_SHOWN:
            lines.append(f"... and {len(self.problems) - PROBLEMS_SHOWN} more")
        return "\n".join(lines)


class RunError(RuntimeError):
    """The input is sound, but the work could not be finished. Running again resumes it."""


@contextmanager
def noting(problems: list[str], place: str = "") -> Iterator[None]:
    """Add an InputError's problems to a list, and go on, so that all can be raised together."""
    try:
        yield
    except InputError as error:
        problems += [f"{place}: {problem}" if place else problem for problem in error.problems]
