"""What a plan takes from the store, and what it will cost."""

from collections import Counter
from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd

from spkdask.arrays import Arrays
from spkdask.corpus.utterances import clips_of
from spkdask.errors import InputError
from spkdask.job.inputs import Inputs, Part
from spkdask.pipeline.plan import Plan
from spkdask.store.packing import packed
from spkdask.systems.fitting import Training
from spkdask.systems.steps import transformed

NOUNS = {
    "features": "recordings described",
    "states": "training steps",
    "models": "models",
    "scores": "scores",
}
BYTES_PER_SCORE = 12
SAMPLE_RECORDINGS, SAMPLE_SECONDS = 12, 8


def reuse_text(plan: Plan) -> str:
    reused, needed = Counter[str](), Counter[str]()
    for name, shelf in plan.shelves.items():
        reused[kind := name.partition("/")[0]] += shelf.reused
        needed[kind] += shelf.reused + shelf.computed
    if not reused.total():
        return "Reused nothing from the store."
    counts = (f"{reused[k]:,} of {needed[k]:,} {noun}" for k, noun in NOUNS.items() if needed[k])
    return f"Reused from the store: {', '.join(counts)}."


def costs(plan: Plan) -> pd.DataFrame:
    """By system and stage: items `stored` and `to_compute`, `stored_mb` and about `new_mb`.

    What several systems share is counted under the first.
    """
    miniature = cache(lambda part: _Miniature(part, plan.inputs))
    rows = []
    for name, (part, stage, steps) in plan.users.items():
        kind, shelf = name.partition("/")[0], plan.shelves[name]
        size: float = BYTES_PER_SCORE * shelf.computed
        try:
            if size and kind == "features":
                size = plan.seconds[name] * miniature(part).bytes_per_second(steps)
            elif size and kind in ("models", "states"):
                size = shelf.computed * miniature(part).bytes_of(kind)
        except InputError:  # so little speech will not do for every system
            size = np.nan
        counts = shelf.reused, shelf.computed, shelf.stored_bytes / 1e6, size / 1e6
        rows.append((part.label, stage, *counts))
    columns = ["system", "stage", "stored", "to_compute", "stored_mb", "new_mb"]
    return pd.DataFrame(rows, columns=columns).groupby(columns[:2], sort=False).sum(skipna=False)


class _Miniature:
    """A system trained in memory on a minute or two of speech, to see how large its arrays are."""

    def __init__(self, part: Part, inputs: Inputs) -> None:
        self._system = system = part.system
        if not system.hears_audio:
            raise InputError("it has no audio to try")
        rows = inputs.table.drop_duplicates("speaker")[:SAMPLE_RECORDINGS]
        clips = [clip.shortened(SAMPLE_SECONDS) for clip in clips_of(rows)]
        self._samples = [clip.read(system.sample_rate, inputs.upsample) for clip in clips]
        if part.saved:
            self._scorer = part.saved.plain(next(iter(part.saved.scorers)))
        else:
            training = Training(system, self._samples, [clip.id for clip in clips])
            self._scorer = training.scorer("", SAMPLE_SECONDS)

    def bytes_per_second(self, steps: int) -> float:
        seconds = sum(map(len, self._samples)) / self._system.sample_rate
        return _size(self._described(steps)) / seconds

    def bytes_of(self, kind: str) -> float:
        if kind == "states":
            return _size([self._scorer.state]) / sum(step.learns for step in self._system.steps())
        return _size([self._scorer.enrol([[each] for each in self._described(None)])])

    def _described(self, steps: int | None) -> list[Arrays | None]:
        chain, state = self._system.steps()[:steps], self._scorer.state
        return [transformed(chain, {"samples": samples}, state) for samples in self._samples]


def _size(items: Iterable[Arrays | None]) -> int:
    return sum(
        array.nbytes for item in packed(list(filter(None, items))) for array in item.values()
    )
