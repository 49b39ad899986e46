"""The plan of a whole job: every system in every case."""

import hashlib
from collections import defaultdict
from functools import partial

import numpy as np
import pandas as pd

from spkdask.arrays import Floats
from spkdask.effects import CLEAN, Chain
from spkdask.hashing import digest
from spkdask.job.inputs import Inputs, Part
from spkdask.pipeline.code import OWN_CODE, UserCode
from spkdask.pipeline.enrolment import EnrolmentPlan
from spkdask.pipeline.plan import Plan
from spkdask.pipeline.scoring import ScoringPlan
from spkdask.pipeline.site import Site
from spkdask.pipeline.speech import SpeechPlan
from spkdask.pipeline.training import ONLY_ITEM, TrainingPlan
from spkdask.store.batches import batch_name, is_whole
from spkdask.store.catalog import Catalog, Cell, StoredChain, StoredSystem
from spkdask.store.folder import Store
from spkdask.store.tables import write_table
from spkdask.systems.registry import part_record


class JobPlan(Plan):
    def __init__(self, inputs: Inputs, store: Store, code: dict[type, UserCode]) -> None:
        super().__init__(inputs, store, code)
        self._speech = SpeechPlan(self)
        self._scoring: list[tuple[Part, ScoringPlan, list[int], list[int]]] = []
        self._stored: list[EnrolmentPlan] = []
        self._places: dict[str, dict[str, list[int | None]]] = defaultdict(dict)
        for (_, seed), parts in inputs.parts.items():
            for name, part in parts.items():
                self._add(name, part, seed)
        self._speech.finish()
        self.utterances = batch_name(f"utterances/{_table_key(inputs.table)}", ONLY_ITEM)
        if not is_whole(store, self.utterances):
            self.imports.append(partial(write_table, store, self.utterances, inputs.table))

    def batches(self) -> set[str]:
        """Every one that the job uses, stored or to come."""
        return {self.utterances}.union(*(shelf.used for shelf in self.shelves.values()))

    def site(self) -> Site:
        from distributed.protocol.pickle import dumps

        inputs, identity = self.inputs, self.store.identity()
        ends = inputs.table[["role", "path"]].groupby("role")["path"].agg(["first", "last"])
        sounds = [
            clip for chain in self.chains.values() for clip in chain.clips[:1] + chain.clips[-1:]
        ]
        return Site(
            key=digest(
                self.store.url, identity, self.utterances, list(self.systems), list(self.chains)
            ),
            store=self.store,
            identity=identity,
            utterances=self.utterances,
            sample_rate=inputs.job.settings.sample_rate or 0,
            upsample=inputs.upsample,
            audio=tuple(sorted({*ends.to_numpy().ravel(), *(clip.path for clip in sounds)})),
            modules={n: key for code in self.code.values() for n, key in code.modules.items()},
            files={
                (name, option): system.file_key(option)
                for name, system in self.systems.items()
                for option in system.files()
            },
            methods=dumps((self.systems, self.chains)),
        )

    def results_key(self) -> str:
        inputs = self.inputs
        outside = [hashlib.sha256(each.data).hexdigest() for each in inputs.outside.values()]
        lists = _table_key(inputs.trials), self.utterances, outside
        return digest(OWN_CODE, inputs.job.to_json(), self.store.url, lists, sorted(self.users))

    def gather(self) -> Floats:
        """Every score (systems, cases, trials). Other toolkits' come last."""
        inputs = self.inputs
        labels = [*inputs.job.systems, *inputs.outside]
        scores = np.zeros((len(labels), len(inputs.cases), len(inputs.trials)), np.float32)
        for label, parts in self._places.items():
            unscored = [None in places for places in zip(*parts.values(), strict=True)]
            scores[labels.index(label), unscored] = np.nan
        for part, scoring, cases, rows in self._scoring:
            scores[labels.index(part.label), cases] += part.weight * scoring.gather()[rows]
        for label, outside in inputs.outside.items():
            scores[labels.index(label)] = outside
        return scores

    def catalog(self, store: str | None, batches: set[str]) -> Catalog:
        inputs, copies = self.inputs, defaultdict[int, list[str]](list)
        cells = [
            Cell(
                **case.labels(["seed", "test_seconds", "enrol_seconds", "channel"]),
                test=self.name_chain(case.condition.test),
                enrol=self.name_chain(case.condition.enrol),
            )
            for case in inputs.cases
        ]
        for (_, seed), parts in inputs.parts.items():
            copies[seed] += [self.name_chain(c) for part in parts.values() for c in part.copies]
        return Catalog(
            store=store,
            utterances=self.utterances,
            upsample=inputs.upsample,
            models=inputs.trials["model"].cat.categories.tolist(),
            cells=cells,
            chains={key: StoredChain.of(chain) for key, chain in self.chains.items()},
            copies={seed: list(dict.fromkeys(keys)) for seed, keys in copies.items()},
            stored=list(map(self._record, self._stored)),
            systems=self._places,
            versions={label: system.version for label, system in inputs.job.systems.items()},
            parts={
                label: {n: part_record(each.weight, each.system) for n, each in parts.items() if n}
                for (label, _), parts in inputs.parts.items()
            },
            batches=sorted(batches),
        )

    def _add(self, name: str, part: Part, seed: int) -> None:
        inputs = self.inputs
        training = TrainingPlan(self, self._speech, part)
        places = self._places[part.label].setdefault(name, [None] * len(inputs.cases))
        groups: dict[tuple[float, Chain], dict[float, list[int]]] = defaultdict(dict)
        for at, case in enumerate(inputs.cases):
            is_plain = case.condition.test == case.condition.enrol == CLEAN
            if case.seed == seed and (is_plain or part.system.hears_audio):
                by_length = groups[case.enrol_seconds, case.condition.enrol]
                by_length.setdefault(case.test_seconds, []).append(at)
        for (enrol_seconds, chain), by_length in groups.items():
            enrolment = EnrolmentPlan(training, enrol_seconds, chain)
            for length, cases in by_length.items():
                heard = [self.name_chain(inputs.cases[at].condition.test) for at in cases]
                chains = list(dict.fromkeys(heard))
                scoring = ScoringPlan(enrolment, length, chains)
                self._scoring.append((part, scoring, cases, list(map(chains.index, heard))))
                for at in cases:
                    places[at] = len(self._stored)
            self._stored.append(enrolment)

    def _record(self, enrolment: EnrolmentPlan) -> StoredSystem:
        links = enrolment.training.described.stored_links()
        shelves = {chain: [link.shelf(chain) for link in links] for chain in self.chains}
        return StoredSystem(
            state=links[-1].of.state,
            shelves={chain: names for chain, names in shelves.items() if names[-1] in self.users},
            scorers=enrolment.scorers,
            claims=enrolment.claims,
        )


def _table_key(table: pd.DataFrame) -> str:
    checksum = hashlib.sha256()
    for at in range(0, len(table), 100_000):
        block = pd.util.hash_pandas_object(table.iloc[at : at + 100_000], index=False)
        checksum.update(block.to_numpy().data)
    return checksum.hexdigest()[:24]
