"""Plan the scores that one system lacks, and gather them all once they exist."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from spkdask.arrays import Array, Floats
from spkdask.errors import InputError, RunError
from spkdask.hashing import joined_keys, short_keys
from spkdask.pipeline import tasks
from spkdask.pipeline.enrolment import EnrolmentPlan
from spkdask.pipeline.inputs import Inputs
from spkdask.pipeline.plan import SCORING, TESTS, Plan, Task, in_lots
from spkdask.pipeline.speech import SpeechPlan
from spkdask.pipeline.training import TrainingPlan
from spkdask.store.batches import contents
from spkdask.store.catalog import NOBODY
from spkdask.store.scores import look_up_scores, score_item

SECONDS_PER_TASK = 900
TESTS_PER_TASK = 400
MODELS_PER_TASK = 2000  # bounds a worker's memory, however the claims are scattered


class ScoringPlan:
    """For one set of models, and tests of one length heard through each of some `chains`."""

    def __init__(
        self,
        plan: Plan,
        speech: SpeechPlan,
        inputs: Inputs,
        training: TrainingPlan,
        enrolment: EnrolmentPlan,
        length: float,
        chains: Sequence[str],
    ) -> None:
        self._plan, self._speech, self._inputs = plan, speech, inputs
        self._training, self._enrolment, self._chains = training, enrolment, chains
        self._trial_of, self._row_of = inputs.pieces_of_trials(length)
        self._claim_of = inputs.trials["model"].array.codes[self._trial_of]
        self.shelf = training.use(f"scores/{enrolment.key}", "scoring")
        training.want(list(chains), np.unique(self._row_of), TESTS)
        keys = self._keys()
        _, found = self._look_up(keys, plan.shelf(self.shelf).stored)
        plan.reused[self.shelf] += int(found.sum())
        alike = defaultdict(list)  # conditions that lack the same trials go into the same tasks
        for condition, row in enumerate(found):
            if not row.all():
                alike[np.packbits(row).tobytes()].append(condition)
        for conditions in alike.values():
            for trials in self._in_tasks(np.flatnonzero(~found[conditions[0]])):
                self._add_task(conditions, trials, keys[np.array(conditions)[:, None], trials])

    def gather(self) -> Array:
        """Every score (chains, trials). That of a test in pieces is the mean of theirs."""
        self._require_a_model()
        scores, found = self._look_up(self._keys(), self._plan.shelf(self.shelf).batches)
        if not found.all():
            raise RunError("some scores vanished from the store during the run; run it again")
        if len(self._trial_of) == len(self._inputs.trials):
            return scores
        starts = np.flatnonzero(np.diff(self._trial_of, prepend=-1))
        totals, counts = (
            np.add.reduceat(each, starts, axis=1, dtype=np.float32)
            for each in (np.nan_to_num(scores), ~np.isnan(scores))
        )
        return totals / np.where(counts, counts, np.nan)

    def _require_a_model(self) -> None:
        batches = self._enrolment.claims.refs.by_batch()
        if not any(contents(self._plan.store, name).usable[at].any() for name, _, at in batches):
            raise InputError(
                "no model has a usable enrolment, as each recording is silent or has too little "
                "speech; replace them"
            )

    def _look_up(self, keys: Array, batches: Sequence[str]) -> tuple[Floats, Array]:
        scores, found, useful = look_up_scores(self._plan.store, batches, keys)
        self._plan.batches |= useful
        return scores, found

    def _keys(self) -> Array:
        link, claims = self._training.described, self._enrolment.keys[self._claim_of]
        tests = [
            joined_keys(
                self._speech.keys(link, chain)[self._row_of], short_keys([link.shelf(chain)])
            )
            for chain in self._chains
        ]
        return joined_keys(np.array(tests), claims)

    def _in_tasks(self, trials: Array) -> list[Array]:
        """Split trials by runs of tests, in the order in which their features are stored."""
        rows = np.unique(self._row_of[trials])
        sizes = self._speech.sizes[rows].clip(SECONDS_PER_TASK / TESTS_PER_TASK)
        firsts = [lot[0] for lot in in_lots(rows, sizes, SECONDS_PER_TASK)]
        return [
            part
            for lot in _split_by(trials, np.searchsorted(firsts, self._row_of[trials], "right"))
            for part in _split_by(
                lot, np.unique(self._claim_of[lot], return_inverse=True)[1] // MODELS_PER_TASK
            )
        ]

    def _add_task(self, conditions: list[int], trials: Array, keys: Array) -> None:
        if self._plan.shelf(self.shelf).has(score_item(keys)).all():
            return  # the same system under another label, or as a part of a fusion, came first
        self._plan.computed[self.shelf] += keys.size
        rows, test_of = np.unique(self._row_of[trials], return_inverse=True)
        claims, claim_of = np.unique(self._claim_of[trials], return_inverse=True)
        genders, scorers = self._inputs.claim_genders[claims], self._enrolment.scorers
        batch = self._plan.reserve(self.shelf, score_item(keys))
        arguments = {
            "system": self._training.name,
            "scorers": {key: scorers[key]._replace(impostors=NOBODY) for key in set(genders)},
            "claims": self._enrolment.claims.take(claims),
            "genders": genders,
            "tests": [self._training.want([self._chains[at]], rows, TESTS) for at in conditions],
            "trials": np.column_stack([test_of, claim_of]).astype(np.uint16),
            "keys": keys,
            "batch": batch,
        }
        self._plan.add(Task("scoring", tasks.score, arguments, [batch], SCORING))


def _split_by(items: Array, labels: Array) -> list[Array]:
    order = np.argsort(labels, kind="stable")
    return np.split(items[order], np.flatnonzero(np.diff(labels[order])) + 1)
