"""Plan the scores that one system lacks, and gather them all once they exist."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from spkdask.arrays import Array
from spkdask.errors import InputError, RunError
from spkdask.hashing import joined_keys, short_keys
from spkdask.pipeline import tasks
from spkdask.pipeline.enrolment import EnrolmentPlan
from spkdask.pipeline.plan import SCORING, TESTS, Task, in_lots
from spkdask.store.batches import contents
from spkdask.store.catalog import NOBODY
from spkdask.store.scores import look_up_scores, score_item

TESTS_PER_TASK = 400
MODELS_PER_TASK = 2000  # bounds a worker's memory, however the claims are scattered


class ScoringPlan:
    """For one set of models, and tests of one length heard through each of some `chains`."""

    def __init__(self, enrolment: EnrolmentPlan, length: float, chains: Sequence[str]) -> None:
        self._enrolment, self._chains, training = enrolment, chains, enrolment.training
        self._plan, self._speech, self._link = training.plan, training.speech, training.described
        self._trial_of, self._row_of = self._plan.inputs.pieces_of_trials(length)
        self._claim_of = self._plan.inputs.trials["model"].array.codes[self._trial_of]
        self._shelf = training.shelf(f"scores/{enrolment.key}", "scoring")
        self._speech.want(self._link, chains, np.unique(self._row_of), TESTS)
        keys = self._keys()
        _, found = look_up_scores(self._shelf, self._shelf.stored, keys)
        self._shelf.reused += int(found.sum())
        alike = defaultdict(list)  # conditions that lack the same trials go into the same tasks
        for condition, row in enumerate(found):
            if not row.all():
                alike[np.packbits(row).tobytes()].append(condition)
        for conditions in alike.values():
            for trials in self._in_tasks(np.flatnonzero(~found[conditions[0]])):
                self._add_task(conditions, trials, keys[np.array(conditions)[:, None], trials])

    def gather(self) -> Array:
        """Every score (chains, trials). That of a test in pieces is the mean of theirs."""
        models = self._enrolment.claims.refs.by_batch()
        if not any(contents(self._plan.store, name).usable[at].any() for name, _, at in models):
            raise InputError(
                f"systems.{self._link.part.label}: no model has a usable enrolment, as each "
                "recording is silent or has too little speech; replace them"
            )
        scores, found = look_up_scores(self._shelf, self._shelf.batches, self._keys())
        if not found.all():
            raise RunError("some scores vanished from the store during the run; run it again")
        if len(self._trial_of) == len(self._plan.inputs.trials):
            return scores
        starts = np.flatnonzero(np.diff(self._trial_of, prepend=-1))
        totals, counts = (
            np.add.reduceat(each, starts, axis=1, dtype=np.float32)
            for each in (np.nan_to_num(scores), ~np.isnan(scores))
        )
        return totals / np.where(counts, counts, np.nan)

    def _keys(self) -> Array:
        tests = [self._speech.keys(self._link, chain)[self._row_of] for chain in self._chains]
        shelves = short_keys(map(self._link.shelf, self._chains))[:, None]
        return joined_keys(
            joined_keys(np.array(tests), shelves), self._enrolment.keys[self._claim_of]
        )

    def _in_tasks(self, trials: Array) -> list[Array]:
        """Split trials by runs of tests, in the order in which their features are stored."""
        rows, shares = self._row_of[trials], self._speech.shares.clip(1 / TESTS_PER_TASK)
        firsts = [lot[0] for lot in in_lots(np.unique(rows), shares)]
        return [
            part
            for lot in _split_by(trials, np.searchsorted(firsts, rows, "right"))
            for part in _split_by(
                lot, np.unique(self._claim_of[lot], return_inverse=True)[1] // MODELS_PER_TASK
            )
        ]

    def _add_task(self, conditions: list[int], trials: Array, keys: Array) -> None:
        if self._shelf.has(score_item(keys)).all():
            return  # the same system under another label, or as a part of a fusion, came first
        rows, test_of = np.unique(self._row_of[trials], return_inverse=True)
        claims, claim_of = np.unique(self._claim_of[trials], return_inverse=True)
        genders, scorers = self._plan.inputs.claim_genders[claims], self._enrolment.scorers
        chains = [self._chains[at] for at in conditions]
        arguments = {
            "system": self._link.of.system,
            "scorers": {key: scorers[key]._replace(impostors=NOBODY) for key in set(genders)},
            "claims": self._enrolment.claims.take(claims),
            "genders": genders,
            "tests": self._speech.want(self._link, chains, rows, TESTS).sources,
            "trials": np.column_stack([test_of, claim_of]).astype(np.uint16),
            "keys": keys,
        }
        task = Task("scoring", tasks.score, arguments, SCORING)
        self._plan.add(task, self._shelf, score_item(keys), keys.size)


def _split_by(items: Array, labels: Array) -> list[Array]:
    order = np.argsort(labels, kind="stable")
    return np.split(items[order], np.flatnonzero(np.diff(labels[order])) + 1)
