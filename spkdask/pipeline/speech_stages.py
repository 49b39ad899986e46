"""Plan the stages that read audio: dictionaries, then features and codes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from spkdask.conditions import CLEAN, Clip, Condition
from spkdask.pipeline import tasks
from spkdask.pipeline.plan import Plan, Task, in_lots
from spkdask.pipeline.recipes import Recipes
from spkdask.store import Ref

SECONDS_PER_TASK = 900
CLIPS_PER_TASK = 1000


def plan_dictionary(plan: Plan, recipes: Recipes) -> list[Ref]:
    """The system's dictionary, as a list of none or one."""
    if not (shelf := recipes.dictionary):
        return []
    if not plan.find(shelf, tasks.ONLY_ITEM):
        batch = plan.reserve(shelf, [tasks.ONLY_ITEM])
        call = partial(
            tasks.learn,
            system=recipes.system,
            clips=recipes.cast.learning_sample,
            conditions=recipes.training_conditions,
            batch=batch,
        )
        plan.add(Task("dictionary", call, urgent=True), writes=[batch])
    return [plan.ref(shelf, tasks.ONLY_ITEM)]


def plan_utterances(
    plan: Plan, systems: Sequence[Recipes], tests: Sequence[Clip], conditions: Sequence[Condition]
) -> None:
    """Plan whatever features and codes are missing, in tasks that serve many systems at once."""
    makers: dict[str, tuple[Recipes, Condition]] = {}
    missing: dict[tuple[int, Clip], list[str]] = defaultdict(list)
    claimed: dict[str, set[str]] = defaultdict(set)
    for recipes in systems:
        for turn, clips, heard_in in _needs(recipes, tests, conditions):
            for condition in heard_in:
                shelf = recipes.utterances(condition)
                makers[shelf] = recipes, condition
                for clip in clips:
                    key = condition.item(clip)
                    if not plan.find(shelf, key) and key not in claimed[shelf]:
                        claimed[shelf].add(key)
                        missing[turn, clip].append(shelf)
    alike = defaultdict(list)
    for (turn, clip), shelves in missing.items():
        alike[turn, tuple(sorted(shelves))].append(clip)
    for (turn, wanted), clips in sorted(alike.items()):
        clips.sort(key=lambda clip: clip.id if turn == _TESTS else (clip.speaker, clip.id))
        for lot in in_lots(clips, _weight, SECONDS_PER_TASK):
            _plan_extraction(plan, lot, {shelf: makers[shelf] for shelf in wanted}, turn != _TESTS)


# The first features wait for no dictionary, so that workers have something to start the job with.
_FIRST, _TRAINING, _TESTS = range(3)


def _needs(
    recipes: Recipes, tests: Sequence[Clip], conditions: Sequence[Condition]
) -> Iterator[tuple[int, Sequence[Clip], Sequence[Condition]]]:
    first = _TRAINING if recipes.dictionary else _FIRST
    for pool in recipes.cast.pools.values():
        voices = [*pool.cohort, *pool.rivals, *pool.claims]
        enrolled = [clip for voice in voices for clip in voice.clips]
        yield first, pool.training_sample, recipes.training_conditions
        yield _TRAINING, pool.training, recipes.training_conditions
        yield _TRAINING, enrolled, recipes.enrolment_conditions
        yield _TRAINING, pool.impostors, [CLEAN]
    yield _TESTS, tests, conditions


def _weight(clip: Clip) -> float:
    return max(clip.seconds, SECONDS_PER_TASK / CLIPS_PER_TASK)


def _plan_extraction(
    plan: Plan, clips: list[Clip], makers: dict[str, tuple[Recipes, Condition]], urgent: bool
) -> None:
    wanted = defaultdict(list)
    for shelf, (recipes, condition) in makers.items():
        batch = plan.reserve(shelf, [condition.item(clip) for clip in clips])
        dictionary = plan_dictionary(plan, recipes)
        wanted[condition].append(tasks.Extraction(recipes.system, dictionary, batch))
    extractions = [extraction for group in wanted.values() for extraction in group]
    plan.add(
        Task("features", partial(tasks.extract, clips=clips, wanted=dict(wanted)), urgent=urgent),
        reads=[ref for extraction in extractions for ref in extraction.dictionary],
        writes=[extraction.batch for extraction in extractions],
    )
