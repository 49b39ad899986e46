"""Seeded protocols: who is evaluated, on which recordings, against whom."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from spkdask.corpus.pairs import MAX_TRIALS
from spkdask.corpus.rows import Row
from spkdask.corpus.writing import Trial
from spkdask.errors import InputError
from spkdask.hashing import digest, random_stream


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """How a folder of speakers is divided."""

    background_share: float = 0.33
    """The least share of the speakers that goes to the background."""
    enrol_seconds: float = 120
    background_seconds: float = 120
    """Whole files are taken until a speaker has this much; so too for `enrol_seconds`."""
    tests_per_speaker: int = 20
    claims_per_test: int = 100
    seed: int = 0

    def __post_init__(self) -> None:
        sizes = ("enrol_seconds", "background_seconds", "tests_per_speaker", "claims_per_test")
        problems = [f"{name} must be above 0" for name in sizes if not getattr(self, name) > 0]
        if not 0 <= self.background_share < 1:
            problems.append("background_share must be from 0 to below 1")
        if problems:
            raise InputError(*problems)

    def assign_roles(
        self, rows: list[Row], seconds: dict[str, float]
    ) -> tuple[list[Row], list[str]]:
        """Give roles to the rows that are used, and say what weakens the result.

        `seconds` is the length of each row, by id.
        """
        people: dict[str, list[Row]] = defaultdict(list)
        for row in sorted(rows, key=lambda row: self._rank(row.id)):
            people[row.speaker].append(row)
        speakers = sorted(people, key=self._rank)
        able = [name for name in speakers if len({row.session for row in people[name]}) > 1]
        if len(able) < 2:
            able += [name for name in speakers if len(people[name]) > 1 and name not in able]
        if len(able) < 2:
            raise InputError(
                f"only {len(able)} of {len(speakers)} speakers have two or more recordings; a "
                "protocol needs two that do, as SPEAKER/file or SPEAKER/SESSION/file"
            )
        evaluated = able[: max(2, round(len(speakers) * (1 - self.background_share)))]
        chosen, unseparated = [], 0
        for name in evaluated:
            enrol, tests = self._split(people.pop(name), seconds)
            unseparated += enrol[0].session == tests[0].session
            chosen += [row._replace(role="enrol") for row in enrol]
            chosen += [row._replace(role="test") for row in tests[: self.tests_per_speaker]]
        for person in people.values():
            kept = _take_seconds(person, self.background_seconds, seconds)
            chosen += [row._replace(role="background") for row in kept]
        notes = []
        if unseparated:
            notes.append(
                f"{unseparated} of {len(evaluated)} evaluated speakers have one session, so their "
                "enrolment and tests share it and error rates will be too low; arrange the audio "
                "as SPEAKER/SESSION/file to keep them apart"
            )
        if not people:
            notes.append("no speaker is left for the background, which most systems train on")
        return sorted(chosen, key=lambda row: (row.role, row.id)), notes

    def _rank(self, *names: str) -> str:
        return digest(self.seed, "protocol", *names)

    def _split(self, person: list[Row], seconds: dict[str, float]) -> tuple[list[Row], list[Row]]:
        """Enrol on the fewest sessions that are long enough, leaving at least half for tests."""
        sessions: dict[str, list[Row]] = defaultdict(list)
        for row in person:
            sessions[row.session].append(row)
        if len(sessions) == 1:
            enrol = _take_seconds(person[: (len(person) + 1) // 2], self.enrol_seconds, seconds)
            return enrol, person[len(enrol) :]

        def shortfall(session: str) -> tuple[float, str]:
            length = sum(seconds[row.id] for row in sessions[session])
            return max(self.enrol_seconds - length, 0), self._rank(person[0].speaker, session)

        offered = sorted(sessions, key=shortfall)[: len(sessions) // 2]
        rows = (row for session in offered for row in sessions[session])
        enrol = _take_seconds(rows, self.enrol_seconds, seconds)
        used = {row.session for row in enrol}
        return enrol, [row for row in person if row.session not in used]


def _take_seconds(rows: Iterable[Row], wanted: float, seconds: dict[str, float]) -> list[Row]:
    taken = []
    for row in rows:
        taken.append(row)
        if (wanted := wanted - seconds[row.id]) <= 0:
            break
    return taken


def draw_trials(rows: list[Row], claims_per_test: int | None, seed: int) -> Iterator[Trial]:
    """Each test claims its own speaker and others of that gender: all, or a seeded choice."""
    peers = defaultdict(list)
    for speaker, gender in sorted(
        {(row.speaker, row.gender) for row in rows if row.role == "enrol"}
    ):
        peers[gender].append(speaker)
    tests = [row for row in rows if row.role == "test"]
    most = claims_per_test or len(rows)
    if (size := sum(min(most, len(peers[test.gender])) for test in tests)) > MAX_TRIALS:
        raise InputError(
            f"{size:,} trials are over the limit of {MAX_TRIALS:,}; ask for fewer claims per test"
        )
    for test in tests:
        claims = peers[test.gender]
        if most < len(claims):
            drawn = random_stream(seed, "claims", test.id).choice(len(claims), most, replace=False)
            others = [claims[at] for at in drawn if claims[at] != test.speaker]
            claims = sorted([test.speaker, *others[: most - 1]])
        yield from ((claim, test.id, claim == test.speaker) for claim in claims)
