"""The two ways in which spkdask fails on purpose."""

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
