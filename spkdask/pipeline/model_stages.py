"""Plan one system's background models, its speakers' models and their impostor spreads."""

from collections.abc import Iterable, Sequence
from functools import partial

from spkdask.conditions import CLEAN, Clip
from spkdask.hashing import digest
from spkdask.pipeline import tasks
from spkdask.pipeline.casting import Pool, Voice
from spkdask.pipeline.plan import Plan, Task, in_lots
from spkdask.pipeline.recipes import Recipes
from spkdask.pipeline.speech_stages import plan_dictionary
from spkdask.store import Ref
from spkdask.store.catalog import Entry, PanelEntries

SECONDS_PER_TASK = 1800  # noisy copies count too
SPREADS_PER_TASK = 50
SUMS_PER_TASK = 16


class ModelStages:
    """The stages for the claims of one gender. Genders that train alike share their tasks."""

    def __init__(self, plan: Plan, recipes: Recipes, pool: Pool) -> None:
        self._plan, self._recipes, self._pool = plan, recipes, pool
        self._system = recipes.system

    def plan(self) -> tuple[PanelEntries, dict[str, Entry]]:
        """Add the tasks that are needed, and say where the panel and the claims will be."""
        pool = self._pool
        dictionary = plan_dictionary(self._plan, self._recipes)
        state = dictionary + self._plan_background(dictionary)
        shelf = self._recipes.models(pool)
        self._plan_enrolment(shelf, state)

        def entries(voices: list[Voice]) -> list[Entry]:
            return [Entry(voice.speaker, self._plan.ref(shelf, voice.key)) for voice in voices]

        clean = self._recipes.utterances(CLEAN)
        impostors = [Entry(c.speaker, self._plan.ref(clean, c.key)) for c in pool.impostors]
        panel = PanelEntries(state, entries(pool.cohort), entries(pool.rivals), impostors)
        claims = entries(pool.claims)
        if impostors:
            claims = self._plan_spreads(panel._replace(cohort=()), claims)
        return panel, {voice.name: entry for voice, entry in zip(pool.claims, claims, strict=True)}

    def _plan_background(self, dictionary: list[Ref]) -> list[Ref]:
        """Each round is stored, so an interrupted training goes on from its last."""
        if not (shelf := self._recipes.background(self._pool)):
            return []
        keys = [f"round {number}" for number in range(self._system.rounds + 1)]
        done = max(
            (at for at, key in enumerate(keys) if key in self._plan.shelf(shelf)), default=-1
        )
        latest = [self._plan.ref(shelf, keys[done])] if done >= 0 else []
        for key in keys[done + 1 :]:
            if key != keys[0]:
                self._plan_round(dictionary + latest, key, self._plan.reserve(shelf, [key]))
            elif self._pool.training_sample:
                self._plan_start(key, self._plan.reserve(shelf, [key]))
            else:
                continue
            latest = [self._plan.ref(shelf, key)]
        return latest

    def _plan_start(self, key: str, batch: str) -> None:
        speech = self._speech(self._pool.training_sample, self._system.augment)
        call = partial(tasks.train, system=self._system, speech=speech, key=key, batch=batch)
        self._plan.add(Task("background", call, urgent=True), reads=_refs(speech), writes=[batch])

    def _plan_round(self, state: list[Ref], key: str, batch: str) -> None:
        parts = []
        copies = self._system.augment
        seconds = SECONDS_PER_TASK / (1 + copies)
        for lot in in_lots(self._pool.training, lambda clip: clip.seconds, seconds):
            speech = self._speech(lot, copies)
            call = partial(tasks.accumulate, system=self._system, state=state, speech=speech)
            task = Task("background", call, urgent=True)
            parts.append(self._plan.add(task, reads=state + _refs(speech)))
        while len(parts) > SUMS_PER_TASK:
            parts = [
                self._plan.add(Task("background", tasks.add_up, inputs=lot, urgent=True))
                for lot in in_lots(parts, lambda part: 1, SUMS_PER_TASK)
            ]
        finish = partial(tasks.update, system=self._system, state=state, key=key, batch=batch)
        self._plan.add(Task("background", finish, inputs=parts, urgent=True), writes=[batch])

    def _plan_enrolment(self, shelf: str, state: list[Ref]) -> None:
        pool = self._pool
        claimed = {voice.key: voice.name for voice in pool.claims}
        voices = sorted([*pool.cohort, *pool.rivals, *pool.claims], key=lambda voice: voice.speaker)
        missing = {voice.key: voice for voice in voices if not self._plan.find(shelf, voice.key)}
        copies = self._system.enrolment_copies
        seconds = SECONDS_PER_TASK / (1 + copies)
        for lot in in_lots(missing.values(), lambda voice: voice.seconds, seconds):
            enrolments = [
                tasks.Enrolment(
                    voice.key, claimed.get(voice.key), self._speech(voice.clips, copies)
                )
                for voice in lot
            ]
            batch = self._plan.reserve(shelf, [voice.key for voice in lot])
            call = partial(
                tasks.enrol, system=self._system, state=state, enrolments=enrolments, batch=batch
            )
            reads = state + [ref for each in enrolments for ref in _refs(each.speech)]
            self._plan.add(Task("enrolment", call), reads=reads, writes=[batch])

    def _plan_spreads(self, panel: PanelEntries, claims: list[Entry]) -> list[Entry]:
        shelf = self._recipes.spreads(self._pool)
        keys = [digest(voice.speaker, voice.key) for voice in self._pool.claims]
        missing = {k: e for k, e in zip(keys, claims, strict=True) if not self._plan.find(shelf, k)}
        for lot in in_lots(missing.items(), lambda model: 1, SPREADS_PER_TASK):
            models = dict(lot)
            batch = self._plan.reserve(shelf, list(models))
            call = partial(
                tasks.measure_spreads,
                system=self._system,
                entries=panel,
                models=models,
                batch=batch,
            )
            reads = panel.refs() + [entry.ref for entry in models.values()]
            self._plan.add(Task("normalisation", call), reads=reads, writes=[batch])
        return [
            entry._replace(spread=self._plan.ref(shelf, key))
            for key, entry in zip(keys, claims, strict=True)
        ]

    def _speech(self, clips: Iterable[Clip], copies: int) -> list[tasks.Speech]:
        shelves = self._recipes.training_shelves[: 1 + copies]
        return [
            tasks.Speech(clip.speaker, [self._plan.ref(shelf, clip.key) for shelf in shelves])
            for clip in clips
        ]


def _refs(speech: Sequence[tasks.Speech]) -> list[Ref]:
    return [ref for each in speech for ref in each.copies]
