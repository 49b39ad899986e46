"""Plan a system's steps: give each a key, and add the tasks that learn what the store lacks."""

import hashlib
from collections.abc import Callable
from functools import cache, partial
from itertools import count

import numpy as np

from spkdask.arrays import Array, Arrays
from spkdask.effects import CLEAN, Chain
from spkdask.hashing import digest
from spkdask.pipeline import tasks
from spkdask.pipeline.inputs import Inputs, Part
from spkdask.pipeline.plan import TRAINING, TRAINING_SPEECH, Plan, Task
from spkdask.pipeline.speech import Link, SpeechPlan
from spkdask.pipeline.tasks import StepOf
from spkdask.store.batches import Refs, write_batch
from spkdask.systems.background import Background
from spkdask.systems.steps import Step, describing

MOST_PARTS = 256  # in one round: a larger background gives each task several chunks
SUMS_PER_TASK = 4  # an i-vector's statistics may take 150 MB
ONLY_ITEM = np.zeros(1, np.uint64)


class TrainingPlan:
    def __init__(self, plan: Plan, speech: SpeechPlan, inputs: Inputs, part: Part) -> None:
        self._plan, self._speech, self._inputs, self._part = plan, speech, inputs, part
        self.system, self.name = part.system, plan.name_system(part.system)
        self.clean = plan.name_chain(CLEAN)
        self._steps = self.system.steps()
        hearing = Step("audio", None, transform=lambda arrays, state: arrays)
        audio = Link(hearing, StepOf(self.name, -1, Refs()), str(inputs.upsample), False, None)
        self.described = self._links(audio, len(describing(self._steps)), part.background)
        """The last step that transforms."""
        self.last = cache(self._last)

    def enrolment_chains(self, chain: Chain) -> list[str]:
        """`chain`, and then its training copies."""
        copies = [Chain(chain.effects + copy.effects) for copy in self._part.enrolment_copies]
        return [self._plan.name_chain(each) for each in (chain, *copies)]

    def use(self, shelf: str, stage: str, steps: int = 0) -> str:
        self._plan.users.setdefault(shelf, (self._part, stage, steps))
        return shelf

    def want(
        self, chains: list[str], rows: Array, priority: int, link: Link | None = None
    ) -> tasks.Speech:
        link = link or self.described
        for stored in link.stored_links():
            for chain in chains:
                self.use(stored.shelf(chain), "features", stored.of.at + 1)
        return self._speech.want(link, chains, rows, priority)

    def imported(self, name: str, items: list[Arrays]) -> Refs:
        """Some of a saved system's arrays, copied into the store for the workers to read."""
        shelf = self.use(f"trained/{digest(self._part.saved_key, name)}", "import")
        keys = np.arange(len(items), dtype=np.uint64)
        if len(self._plan.missing(shelf, keys)):
            batch = self._plan.reserve(shelf, keys)
            self._plan.imports.append(partial(write_batch, self._plan.store, batch, keys, items))
        return self._plan.refs(shelf, keys)

    def _last(self, gender: str) -> Link:
        """The chain's end, for claims of one gender."""
        if saved := self._part.saved:
            return self._with_saved(self.described, f"{gender} state", saved.plain(gender).state)
        background = self._part.background
        alike = background.of_gender(gender) if self.system.by_gender else background
        return self._links(self.described, len(self._steps), alike)

    def _links(self, link: Link, end: int, background: Background) -> Link:
        """Go on from `link` as far as the step before `end`."""
        for at in range(link.of.at + 1, end):
            step, of = self._steps[at], link.of._replace(at=at)
            key = self._plan.key(self.system, link.key, step.name, step.recipe)
            is_stored = bool(step.transform) and (step.stored or at == end - 1)
            source = link if link.step.transform else link.source
            link = Link(step, of, key, is_stored, source)
            if step.learns and self._part.saved:
                link = self._with_saved(link, "state", self._part.saved.state)
            elif step.learns and source:
                link = self._learned(link, source, background)
        return link

    def _with_saved(self, link: Link, name: str, arrays: Arrays) -> Link:
        state = self.imported(name, [arrays])
        return link._replace(key=digest(link.key, state.batches), of=link.of._replace(state=state))

    def _learned(self, link: Link, source: Link, background: Background) -> Link:
        """Each round is stored, so an interrupted training goes on from its last."""
        step, plan = link.step, self._plan
        copies = self._part.copies if step.augmented else []
        chains = [self.clean, *map(plan.name_chain, copies)]
        sample = background.sample(step.seconds)
        chunks = background.chunks(len(copies)) if step.rounds else []
        heard = self._inputs.speech_keys(self._speech.keys(source, self.clean))
        speech = [hashlib.sha256(heard[rows].data).hexdigest() for rows in (sample, *chunks)]
        key = digest(link.key, chains, speech)
        first = self.want(chains, sample, TRAINING, source)
        parts = [self.want(chains, rows, TRAINING_SPEECH, source) for rows in chunks]
        numbers = range(0 if step.seconds else 1, step.rounds + 1)
        shelves = [self.use(f"states/{digest(key, number)}", step.name) for number in numbers]
        done = max((at for at, s in enumerate(shelves) if plan.shelf(s).batches), default=0)
        current = link.of
        for number, shelf in list(zip(numbers, shelves, strict=True))[done:]:
            if len(plan.missing(shelf, ONLY_ITEM)):
                batch = plan.reserve(shelf, ONLY_ITEM)
                if number:
                    self._round(step.name, current, parts, batch)
                else:
                    arguments = {"step": current, "speech": first, "batch": batch}
                    plan.add(Task(step.name, tasks.fit, arguments, [batch]))
            state = Refs.joined([link.of.state, plan.refs(shelf, ONLY_ITEM)])
            current = current._replace(state=state)
        return link._replace(key=key, of=current)

    def _round(self, stage: str, step: StepOf, chunks: list[tasks.Speech], batch: str) -> None:
        numbers = count()

        def task(call: Callable[..., Arrays], arguments: dict, inputs: list[Task]) -> Task:
            part = f"part {next(numbers)}"
            return self._plan.add(Task(stage, call, arguments, [batch], inputs=inputs, part=part))

        size = -(-len(chunks) // MOST_PARTS)
        parts = [
            task(tasks.accumulate, {"step": step, "chunks": chunks[at : at + size]}, [])
            for at in range(0, len(chunks), size)
        ]
        while len(parts) > SUMS_PER_TASK:
            lots = (parts[at : at + SUMS_PER_TASK] for at in range(0, len(parts), SUMS_PER_TASK))
            parts = [task(tasks.add_up, {}, lot) for lot in lots]
        arguments = {"step": step, "batch": batch}
        self._plan.add(Task(stage, tasks.update, arguments, [batch], inputs=parts))
