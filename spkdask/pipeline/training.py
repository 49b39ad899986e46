"""Plan a system's steps: give each a key, and add the tasks that learn what the store lacks."""

import hashlib
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from spkdask.arrays import Arrays
from spkdask.effects import CLEAN
from spkdask.hashing import digest
from spkdask.job.inputs import Part
from spkdask.pipeline import tasks
from spkdask.pipeline.plan import TRAINING, TRAINING_SPEECH, Plan, Task
from spkdask.pipeline.speech import Link, SpeechPlan
from spkdask.pipeline.tasks import Speech, StepOf
from spkdask.store.batches import Refs, batch_name, write_batch
from spkdask.systems.background import Background
from spkdask.systems.steps import Step, describing

MOST_PARTS = 256  # in one round: a larger background gives each task several chunks
SUMS_PER_TASK = 4  # an i-vector's statistics may take 150 MB
ONLY_ITEM = np.zeros(1, np.uint64)


class TrainingPlan:
    def __init__(self, plan: Plan, speech: SpeechPlan, part: Part) -> None:
        self.plan, self.speech, self.part = plan, speech, part
        self.name, self.clean = plan.name_system(part.system), plan.name_chain(CLEAN)
        self.shelf = lambda name, stage: plan.shelf(name, part, stage)
        self._steps = part.system.steps()
        hearing = Step("audio", None, transform=lambda arrays, state: arrays)
        audio = Link(part, hearing, StepOf(self.name, -1, Refs()), str(plan.inputs.upsample))
        self.described = self._links(audio, len(describing(self._steps)), part.background)
        """The last step that transforms."""
        self.last = cache(self._last)

    def imported(self, name: str, items: list[Arrays]) -> Refs:
        """Some of a saved system's arrays, copied into the store for the workers to read."""
        shelf = self.shelf(f"trained/{digest(self.part.saved_key, name)}", "import")
        if len(shelf.lacks(keys := np.arange(len(items), dtype=np.uint64))):
            batch = shelf.reserve(keys)
            self.plan.imports.append(partial(write_batch, self.plan.store, batch, keys, items))
        return shelf.refs(keys)

    def _last(self, gender: str) -> Link:
        """The chain's end, for claims of one gender."""
        if saved := self.part.saved:
            return self._with_saved(self.described, f"{gender} state", saved.plain(gender).state)
        background = self.part.background
        alike = background.of_gender(gender) if self.part.system.by_gender else background
        return self._links(self.described, len(self._steps), alike)

    def _links(self, link: Link, end: int, background: Background) -> Link:
        """Go on from `link` as far as the step before `end`."""
        for at in range(link.of.at + 1, end):
            step, of = self._steps[at], link.of._replace(at=at)
            key = self.plan.key(self.part.system, link.key, step.name, step.recipe)
            is_stored = bool(step.transform) and (step.stored or at == end - 1)
            source = link if link.step.transform else link.source
            link = Link(self.part, step, of, key, is_stored, source)
            if step.learns and self.part.saved:
                link = self._with_saved(link, "state", self.part.saved.state)
            elif step.learns and source:
                link = self._learned(link, source, background)
        return link

    def _with_saved(self, link: Link, name: str, arrays: Arrays) -> Link:
        state = self.imported(name, [arrays])
        return link._replace(key=digest(link.key, state.batches), of=link.of._replace(state=state))

    def _learned(self, link: Link, source: Link, background: Background) -> Link:
        """Each round is stored, so an interrupted training goes on from its last."""
        step, of, plan = link.step, link.of, self.plan
        copies = self.part.copies if step.augmented else []
        chains = [self.clean, *map(plan.name_chain, copies)]
        sample = background.sample(step.seconds)
        chunks = background.chunks(len(copies)) if step.rounds else []
        heard = plan.inputs.speech_keys(self.speech.keys(source, self.clean))
        speech = [hashlib.sha256(heard[rows].data).hexdigest() for rows in (sample, *chunks)]
        key = digest(link.key, chains, speech)
        first = self.speech.want(source, chains, sample, TRAINING)
        parts = [self.speech.want(source, chains, rows, TRAINING_SPEECH) for rows in chunks]
        numbers = range(0 if step.seconds else 1, step.rounds + 1)
        shelves = {n: self.shelf(f"states/{digest(key, n)}", step.name) for n in numbers}
        done = max((n for n in numbers if shelves[n].batches), default=numbers.start)
        for number in range(done, numbers.stop):
            if not (shelf := shelves[number]).batches:
                task = Task(step.name, tasks.fit, {"step": of, "speech": first})
                if number:
                    task = self._round(step.name, of, parts, batch_name(shelf.name, ONLY_ITEM))
                plan.add(task, shelf, ONLY_ITEM)
            of = of._replace(state=Refs.joined([link.of.state, shelf.refs(ONLY_ITEM)]))
        return link._replace(key=key, of=of)

    def _round(self, stage: str, step: StepOf, chunks: list[Speech], batch: str) -> Task:
        """Add the tasks that map and reduce, and return the one that takes their totals."""
        added, size = self.plan.tasks, -(-len(chunks) // MOST_PARTS)
        first = len(added)

        def add(call: Callable[..., Arrays], arguments: dict, inputs: list[Task]) -> Task:
            part = f"part {len(added) - first}"
            added.append(Task(stage, call, arguments, batches=[batch], inputs=inputs, part=part))
            return added[-1]

        parts = [
            add(tasks.accumulate, {"step": step, "chunks": chunks[at : at + size]}, [])
            for at in range(0, len(chunks), size)
        ]
        while len(parts) > SUMS_PER_TASK:
            lots = (parts[at : at + SUMS_PER_TASK] for at in range(0, len(parts), SUMS_PER_TASK))
            parts = [add(tasks.add_up, {}, lot) for lot in lots]
        return Task(stage, tasks.update, {"step": step}, inputs=parts)
