"""Plan a system's models: those that the trials claim, and the background's that judge them."""

from typing import cast

import numpy as np

from spkdask.arrays import Array
from spkdask.corpus.utterances import speakers_of
from spkdask.effects import CLEAN, Chain
from spkdask.hashing import digest, joined_keys, short_keys
from spkdask.pipeline import tasks
from spkdask.pipeline.plan import ENROLMENT, TRAINING_SPEECH, Task
from spkdask.pipeline.training import TrainingPlan
from spkdask.store.batches import Refs
from spkdask.store.catalog import NOBODY, Members, StoredScorer
from spkdask.systems import Stage
from spkdask.systems.background import Enrolments, usual_seconds

MODELS_PER_TASK = 500


class EnrolmentPlan:
    """For one length of enrolment, heard through one chain of effects."""

    def __init__(self, training: TrainingPlan, length: float, chain: Chain) -> None:
        self.training, self._plan, self._speech = training, training.plan, training.speech
        self._part, self._system, inputs = training.part, training.part.system, training.plan.inputs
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
        joined = Members([s for each in speakers for s in each], *map(Refs.joined, (refs, spreads)))
        self.claims = joined.take(np.argsort(np.concatenate(order)))

    def _scorer(self, gender: str) -> tuple[StoredScorer, str]:
        system, training, inputs = self._system, self.training, self._plan.inputs
        last = training.last(gender)
        key = self._plan.key(system, last.key, system.recipe(Stage.SCORING))
        if saved := self._part.saved:
            members = []
            for name in ("cohort", "rivals", "impostors"):
                group = getattr(saved.plain(gender), name)
                refs = training.imported(f"{gender} {name}", [each.arrays for each in group])
                members.append(Members([each.speaker for each in group], refs))
            return StoredScorer(last.of.state, *members), key
        alike = self._part.background.of_gender(gender)
        usual = usual_seconds(self._enrolled.totals(inputs.table["seconds"].to_numpy()))
        cohort, cohort_keys = self._models(gender, alike.cohort(system, usual), CLEAN)
        if system.rivals_are_enrolled and system.rival_count:
            chosen = inputs.enrolled_rivals(gender, system)
            rivals, rival_keys = self._models(gender, self._enrolled.take(chosen), self._chain)
        else:
            rivals, rival_keys = self._models(gender, alike.rivals(system, usual), CLEAN)
        rows, impostors = alike.impostors(system), NOBODY
        if len(rows):
            speech = self._speech.want(training.described, [training.clean], rows, TRAINING_SPEECH)
            speakers = speakers_of(inputs.table.iloc[rows]).tolist()
            impostors = Members(speakers, cast(Refs, speech.sources[0]))
        heard = inputs.speech_keys(self._speech.keys(training.described, training.clean))
        key = digest(key, [each.tolist() for each in (cohort_keys, rival_keys, heard[rows])])
        return StoredScorer(last.of.state, cohort, rivals, impostors), key

    def _models(self, gender: str, wanted: Enrolments, chain: Chain) -> tuple[Members, Array]:
        """Where the models will be, and for each a key of its speech and of how it is made."""
        plan, speech, training = self._plan, self._speech, self.training
        copies = [Chain(chain.effects + copy.effects) for copy in self._part.enrolment_copies]
        chains = [plan.name_chain(each) for each in (chain, *copies)]
        link, last = training.described, training.last(gender)
        key = plan.key(self._system, last.key, self._system.recipe(Stage.ENROLMENT), chains)
        keys = wanted.totals(plan.inputs.speech_keys(speech.keys(link, chains[0])))
        speech.want(link, chains, wanted.rows, TRAINING_SPEECH)

        def task(lot: Array) -> Task:
            some = wanted.take(lot)
            arguments = {
                "step": last.of,
                "speakers": list(zip(some.speakers, some.counts.tolist(), strict=True)),
                "speech": speech.want(link, chains, some.rows, TRAINING_SPEECH),
            }
            return Task("enrolment", tasks.enrol, arguments, ENROLMENT)

        # A task enrols from twice the speech that one describes.
        shares = (wanted.totals(speech.shares) * len(chains) / 2).clip(1 / MODELS_PER_TASK)
        refs = plan.make(training.shelf(f"models/{key}", "enrolment"), keys, task, shares)
        return Members(wanted.speakers, refs), joined_keys(keys, short_keys([key]))

    def _with_spreads(
        self, scorer: StoredScorer, key: str, claims: Members, keys: Array
    ) -> Members:
        def task(lot: Array) -> Task:
            arguments = {
                "system": self.training.name,
                "scorer": scorer._replace(cohort=NOBODY),
                "claims": claims.take(lot),
            }
            return Task("normalisation", tasks.measure_spreads, arguments, ENROLMENT)

        shelf = self.training.shelf(f"spreads/{key}", "normalisation")
        return claims._replace(spreads=self._plan.make(shelf, keys, task, 2 / MODELS_PER_TASK))
