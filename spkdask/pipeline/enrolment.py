"""Plan a system's models: those that the trials claim, and the background's that judge them."""

from typing import cast

import numpy as np

from spkdask.arrays import Array
from spkdask.corpus.utterances import speakers_of
from spkdask.effects import CLEAN, Chain
from spkdask.hashing import digest, joined_keys, short_keys
from spkdask.pipeline import tasks
from spkdask.pipeline.inputs import Inputs, Part
from spkdask.pipeline.plan import ENROLMENT, TRAINING_SPEECH, Plan, Task, in_lots
from spkdask.pipeline.speech import SpeechPlan
from spkdask.pipeline.training import TrainingPlan
from spkdask.store.batches import Refs
from spkdask.store.catalog import NOBODY, Members, StoredScorer
from spkdask.systems import Stage
from spkdask.systems.background import Enrolments, usual_seconds

SECONDS_PER_TASK = 1800  # training copies count too
MODELS_PER_TASK = 500


class EnrolmentPlan:
    """For one length of enrolment, heard through one chain of effects."""

    def __init__(
        self,
        plan: Plan,
        speech: SpeechPlan,
        inputs: Inputs,
        part: Part,
        training: TrainingPlan,
        length: float,
        chain: Chain,
    ) -> None:
        self._plan, self._speech, self._inputs = plan, speech, inputs
        self._part, self._training, self._system = part, training, part.system
        self._enrolled, self._chain = inputs.enrolled(length), chain
        self.scorers: dict[str, StoredScorer] = {}
        self.keys = np.zeros(len(inputs.claims), np.uint64)
        """For each claim, a key of all that its scores depend on besides the test."""
        self.key = ""
        """Of the scorers."""
        parts, order = [], []
        for gender in sorted(set(inputs.claim_genders)):
            chosen = np.flatnonzero(inputs.claim_genders == gender)
            self.scorers[gender], key = self._scorer(gender)
            claims, keys = self._models(gender, self._enrolled.take(inputs.claims[chosen]), chain)
            if self.scorers[gender].impostors.speakers:
                claims = self._with_spreads(self.scorers[gender], key, claims, keys)
            self.keys[chosen] = joined_keys(keys, short_keys([key]))
            self.key = digest(self.key, key)
            parts.append(claims)
            order.append(chosen)
        speakers, refs, spreads = zip(*parts, strict=True)
        joined = Members(
            [s for each in speakers for s in each], Refs.joined(refs), Refs.joined(spreads)
        )
        self.claims = joined.take(np.argsort(np.concatenate(order)))

    def _scorer(self, gender: str) -> tuple[StoredScorer, str]:
        system, training = self._system, self._training
        last = training.last(gender)
        key = self._plan.key(system, last.key, system.recipe(Stage.SCORING))
        if saved := self._part.saved:
            scorer = saved.plain(gender)
            groups = {name: getattr(scorer, name) for name in ("cohort", "rivals", "impostors")}
            members = [
                Members(
                    [each.speaker for each in group],
                    training.imported(f"{gender} {name}", [each.arrays for each in group]),
                )
                for name, group in groups.items()
            ]
            return StoredScorer(last.of.state, *members), key
        alike = self._part.background.of_gender(gender)
        usual = usual_seconds(self._enrolled.totals(self._inputs.table["seconds"].to_numpy()))
        cohort, cohort_keys = self._models(gender, alike.cohort(system, usual), CLEAN)
        if system.rivals_are_enrolled and system.rival_count:
            chosen = self._inputs.enrolled_rivals(gender, system)
            rivals, rival_keys = self._models(gender, self._enrolled.take(chosen), self._chain)
        else:
            rivals, rival_keys = self._models(gender, alike.rivals(system, usual), CLEAN)
        rows, impostors = alike.impostors(system), NOBODY
        heard = self._speech.keys(training.described, training.clean)
        if len(rows):
            (refs,) = training.want([training.clean], rows, TRAINING_SPEECH).sources
            impostors = Members(
                speakers_of(self._inputs.table.iloc[rows]).tolist(), cast(Refs, refs)
            )
        keys = (cohort_keys, rival_keys, self._inputs.speech_keys(heard)[rows])
        key = digest(key, [each.tolist() for each in keys])
        return StoredScorer(last.of.state, cohort, rivals, impostors), key

    def _models(self, gender: str, wanted: Enrolments, chain: Chain) -> tuple[Members, Array]:
        """Where the models will be, and for each a key of its speech and of how it is made."""
        plan, training, system = self._plan, self._training, self._system
        last, chains = training.last(gender), training.enrolment_chains(chain)
        key = plan.key(system, last.key, system.recipe(Stage.ENROLMENT), chains)
        shelf = training.use(f"models/{key}", "enrolment")
        heard = self._speech.keys(training.described, chains[0])
        keys = wanted.totals(self._inputs.speech_keys(heard))
        training.want(chains, wanted.rows, TRAINING_SPEECH)
        missing = plan.missing(shelf, keys)
        sizes = wanted.totals(self._speech.sizes)[missing] * len(chains)
        for lot in in_lots(
            missing, sizes.clip(SECONDS_PER_TASK / MODELS_PER_TASK), SECONDS_PER_TASK
        ):
            some, batch = wanted.take(lot), plan.reserve(shelf, keys[lot])
            arguments = {
                "system": training.name,
                "state": last.of.state,
                "speakers": list(zip(some.speakers, some.counts.tolist(), strict=True)),
                "speech": training.want(chains, some.rows, TRAINING_SPEECH),
                "keys": keys[lot],
                "batch": batch,
            }
            plan.add(Task("enrolment", tasks.enrol, arguments, [batch], ENROLMENT))
        return Members(wanted.speakers, plan.refs(shelf, keys)), joined_keys(
            keys, short_keys([key])
        )

    def _with_spreads(
        self, scorer: StoredScorer, key: str, claims: Members, keys: Array
    ) -> Members:
        plan, shelf = self._plan, self._training.use(f"spreads/{key}", "normalisation")
        missing = plan.missing(shelf, keys)
        for lot in in_lots(missing, np.ones(len(missing)), MODELS_PER_TASK // 2):
            batch = plan.reserve(shelf, keys[lot])
            arguments = {
                "system": self._training.name,
                "scorer": scorer._replace(cohort=NOBODY),
                "claims": claims.take(lot),
                "keys": keys[lot],
                "batch": batch,
            }
            plan.add(Task("normalisation", tasks.measure_spreads, arguments, [batch], ENROLMENT))
        return claims._replace(spreads=plan.refs(shelf, keys))
