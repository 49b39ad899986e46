"""Plan the scores that one system lacks, and gather them all once they exist."""

from collections import defaultdict
from functools import partial

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.errors import RunError
from spkdask.hashing import digest
from spkdask.pipeline import tasks
from spkdask.pipeline.inputs import Inputs
from spkdask.pipeline.model_stages import ModelStages
from spkdask.pipeline.plan import Plan, Task, in_lots
from spkdask.pipeline.recipes import Recipes
from spkdask.store.catalog import SystemEntries
from spkdask.store.scores import joined_keys, look_up_scores, score_item, short_keys

SECONDS_PER_TASK = 900
TESTS_PER_TASK = 500
MODELS_PER_TASK = 1500  # bounds a worker's memory when every test meets every model


class ScoringStage:
    """Making one plans the models that the scores need."""

    def __init__(self, plan: Plan, recipes: Recipes, inputs: Inputs) -> None:
        self._plan, self._recipes, self._inputs = plan, recipes, inputs
        self._voices = list(inputs.roster.claims.values())
        self._test_of = inputs.trials["segment"].array.codes
        self._claim_of = inputs.trials["model"].array.codes
        self._panel_keys = {key: recipes.panel(pool) for key, pool in recipes.cast.pools.items()}
        shelves = [recipes.utterances(condition) for condition in inputs.conditions]
        self.entries = SystemEntries(shelves=shelves, panels={}, models={})
        for gender, pool in recipes.cast.pools.items():
            self.entries.panels[gender], models = ModelStages(plan, recipes, pool).plan()
            self.entries.models |= models

    @property
    def key(self) -> str:
        """Stands for everything of this system's that the scores depend on."""
        return digest(self._panel_keys, self.entries.shelves)

    def plan(self) -> None:
        """Conditions that lack the same trials go into the same tasks."""
        keys = self._score_keys()
        _, found = self._look_up(keys)
        alike = defaultdict(list)
        for condition, row in enumerate(found):
            if not row.all():
                alike[np.packbits(row).tobytes()].append(condition)
        for conditions in alike.values():
            for trials in self._in_tasks(np.flatnonzero(~found[conditions[0]])):
                self._plan_task(conditions, trials, keys[np.array(conditions)[:, None], trials])

    def gather(self) -> Floats:
        """Every score (conditions, trials)."""
        scores, found = self._look_up(self._score_keys())
        if not found.all():
            raise RunError("some scores vanished from the store during the run; run it again")
        return scores

    def _look_up(self, keys: Array) -> tuple[Floats, Array]:
        stored = {ref.batch for ref in self._plan.shelf(self._recipes.scores).values()}
        scores, found, useful = look_up_scores(self._plan.folder, stored, keys)
        self._plan.batches |= useful
        return scores, found

    def _score_keys(self) -> Array:
        tests = short_keys((clip.id, clip.key) for clip in self._inputs.roster.tests)
        claims = short_keys((self._panel_keys[v.gender], v.speaker, v.key) for v in self._voices)
        trials = joined_keys(tests[self._test_of], claims[self._claim_of])
        return joined_keys(trials, short_keys(self.entries.shelves)[:, None])

    def _in_tasks(self, trials: Array) -> list[Array]:
        """Split trials by runs of tests, in the order in which their features are stored."""
        clips = self._inputs.roster.tests
        tests = sorted(np.unique(self._test_of[trials]).tolist(), key=lambda test: clips[test].id)
        floor = SECONDS_PER_TASK / TESTS_PER_TASK
        lot_of = np.zeros(len(clips), np.int32)
        lots = in_lots(tests, lambda test: max(clips[test].seconds, floor), SECONDS_PER_TASK)
        for number, lot in enumerate(lots):
            lot_of[lot] = number
        return [
            part
            for lot in _split_by(trials, lot_of[self._test_of[trials]])
            for part in _split_by(
                lot, np.unique(self._claim_of[lot], return_inverse=True)[1] // MODELS_PER_TASK
            )
        ]

    def _plan_task(self, conditions: list[int], trials: Array, keys: Array) -> None:
        tests, test_of = np.unique(self._test_of[trials], return_inverse=True)
        voices, claim_of = np.unique(self._claim_of[trials], return_inverse=True)
        clips = [self._inputs.roster.tests[test] for test in tests]
        heard = [(self.entries.shelves[at], self._inputs.conditions[at]) for at in conditions]
        refs = [[self._plan.ref(shelf, how.item(clip)) for clip in clips] for shelf, how in heard]
        claims = [
            (self._voices[v].gender, self.entries.models[self._voices[v].name]) for v in voices
        ]
        panels = {
            gender: self.entries.panels[gender]._replace(impostors=()) for gender, _ in claims
        }
        batch = self._plan.reserve(self._recipes.scores, [score_item(keys)])
        call = partial(
            tasks.score,
            system=self._recipes.system,
            panels=panels,
            claims=claims,
            tests=refs,
            trials=np.column_stack([test_of, claim_of]).astype(np.int32),
            keys=keys,
            batch=batch,
        )
        reads = [ref for row in refs for ref in row]
        reads += [ref for panel in panels.values() for ref in panel.refs()]
        reads += [ref for _, claim in claims for ref in claim.refs()]
        self._plan.add(Task("scoring", call), reads=reads, writes=[batch])


def _split_by(items: Array, labels: Array) -> list[Array]:
    order = np.argsort(labels, kind="stable")
    return np.split(items[order], np.flatnonzero(np.diff(labels[order])) + 1)
