"""A trained system: a value that describes recordings, enrols speakers and scores claims."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import cast

import numpy as np

from spkdask.arrays import Array, Arrays, Floats
from spkdask.effects import Chain, Recording, simulated_copies
from spkdask.hashing import text_keys
from spkdask.systems.base import Model, System
from spkdask.systems.scorer import Copies, Scorer
from spkdask.systems.steps import transformed

PIECE_SECONDS = 600
"""A longer recording is cut into equal pieces, to bound memory. A test's score is their mean."""


@dataclass(frozen=True)
class Trained:
    system: System
    state: Arrays
    """What the steps that describe a recording learned."""
    scorers: Mapping[str, "Scorer | FusedScorer"]
    """By the claim's gender, or under "" if one serves all."""
    babble: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    """Background speech, for the training copies that some systems enrol with."""
    seen: Arrays = field(default_factory=dict)
    """Digests of the background's `speakers` and `audio`, by which a job notices a leak."""
    parts: Mapping[str, "Trained"] = field(default_factory=dict)
    """Those of a fusion, whose arrays are named PART.ARRAY."""
    weights: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def fused(cls, system: System, weighted: Mapping[str, tuple[float, "Trained"]]) -> "Trained":
        weights = {name: weight for name, (weight, _) in weighted.items()}
        parts = {name: part for name, (_, part) in weighted.items()}
        genders = {gender for part in parts.values() for gender in part.scorers}
        scorers = {
            gender: FusedScorer(weights, {n: part.scorer(gender) for n, part in parts.items()})
            for gender in sorted(genders - {""} or genders)
        }
        seen = [part.seen for part in parts.values()]
        digests = {name: np.unique(np.concatenate([s[name] for s in seen])) for name in seen[0]}
        return cls(system, {}, scorers, seen=digests, parts=parts, weights=weights)

    def scorer(self, gender: str = "") -> "Scorer | FusedScorer":
        return self.scorers[gender if gender in self.scorers else ""]

    def plain(self, gender: str = "") -> Scorer:
        """The scorer of a system that is no fusion."""
        return cast(Scorer, self.scorer(gender))

    def pieces(self, samples: Floats) -> list[Floats]:
        """The recording itself, unless it is longer than `PIECE_SECONDS`."""
        count = math.ceil(len(samples) / self.system.sample_rate / PIECE_SECONDS)
        return np.array_split(samples, max(count, 1))

    def describe(self, samples: Floats) -> Arrays | None:
        """What the chain makes of mono audio at the system's rate; None without usable speech."""
        if self.parts:
            return joined({name: part.describe(samples) for name, part in self.parts.items()})
        return transformed(self.system.steps(), {"samples": samples}, self.state)

    def enrolment_copies(self, samples: Floats) -> Copies:
        """What `enrol` takes for one recording."""
        if not self.parts:
            return [
                self.describe(samples),
                *(self.describe(copy(samples)) for copy in self._copies),
            ]
        made = {name: part.enrolment_copies(samples) for name, part in self.parts.items()}
        return [
            joined({name: copies[at] for name, copies in made.items() if at < len(copies)})
            for at in range(max(map(len, made.values())))
        ]

    def setting(self, test: Arrays) -> str:
        """See `System.setting`."""
        if self.parts:
            return "".join(part.setting(_part(name, test)) for name, part in self.parts.items())
        return self.system.setting(test)

    @cached_property
    def _copies(self) -> list[Callable[[Floats], Floats]]:
        return training_copies(self.system, self.babble)[: self.system.enrolment_copies]


@dataclass(frozen=True)
class FusedScorer:
    """The weighted sum of some scorers' normalised scores."""

    weights: Mapping[str, float]
    parts: Mapping[str, "Scorer | FusedScorer"]

    def enrol(self, recordings: Sequence[Copies], speaker: str = "") -> Arrays | None:
        return joined(
            {
                name: part.enrol([[_part(name, c) for c in each] for each in recordings], speaker)
                for name, part in self.parts.items()
            }
        )

    def score(self, test: Arrays, models: Sequence[Model]) -> Array:
        scores = [
            part.score(_part(name, test), [Model(m.speaker, _part(name, m.arrays)) for m in models])
            for name, part in self.parts.items()
        ]
        return np.dot([self.weights[name] for name in self.parts], scores)


def training_copies(system: System, babble: Floats) -> list[Callable[[Floats], Floats]]:
    def copy(chain: Chain, samples: Floats) -> Floats:
        return chain(Recording(samples, system.sample_rate))

    chains = simulated_copies(system.augment, system.augment_with, system.seed, babble)
    return [partial(copy, chain) for chain in chains]


def speaker_digests(names: Sequence[str]) -> Array:
    return text_keys(names)


def joined(parts: Mapping[str, Arrays | None]) -> Arrays | None:
    if None in parts.values():
        return None
    return {f"{name}.{key}": a for name, part in parts.items() for key, a in (part or {}).items()}


def _part(name: str, arrays: Arrays | None) -> Arrays:
    start = f"{name}."
    return {key[len(start) :]: a for key, a in (arrays or {}).items() if key.startswith(start)}
