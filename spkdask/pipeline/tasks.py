"""What workers do. A task reads from the store and writes whole batches, so it can run twice."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from spkdask.arrays import Array, Arrays
from spkdask.conditions import Clip, Condition, Recording
from spkdask.errors import InputError
from spkdask.frontend.speech import MIN_SPEECH_FRAMES
from spkdask.store import Ref, RunFolder
from spkdask.store.batches import read_items, write_batch
from spkdask.store.catalog import Entry, PanelEntries
from spkdask.store.panels import load_models, load_panel, load_state
from spkdask.store.scores import write_scores
from spkdask.systems import System, Utterance, panel

ONLY_ITEM = "all"


class Extraction(NamedTuple):
    """One batch of features or codes to make."""

    system: System
    dictionary: Sequence[Ref]
    batch: str


class Speech(NamedTuple):
    """A stored recording: as it was made, then each of its noisy copies."""

    speaker: str
    copies: Sequence[Ref]


class Enrolment(NamedTuple):
    key: str
    claim: str | None
    """The name that trials claim; None for a background speaker, who can be done without."""
    speech: Sequence[Speech]


def learn(
    folder: RunFolder,
    *,
    system: System,
    clips: Sequence[Clip],
    conditions: Sequence[Condition],
    batch: str,
) -> None:
    background = []
    for clip in clips:
        recording = Recording(clip, system.sample_rate)
        copies = [system.features(condition.hear(recording)) for condition in conditions]
        background += panel.usable_copies(clip.speaker, copies)
    write_batch(folder, batch, {ONLY_ITEM: system.learn(_some(background))})


def extract(
    folder: RunFolder, *, clips: Sequence[Clip], wanted: Mapping[Condition, Sequence[Extraction]]
) -> None:
    """Decode each clip once, and mix it once per condition, for all the systems together."""
    sample_rate = next(iter(wanted.values()))[0].system.sample_rate
    recordings = [Recording(clip, sample_rate) for clip in clips]
    for condition, extractions in wanted.items():
        heard = {condition.item(each.clip): condition.hear(each) for each in recordings}
        for system, refs, batch in extractions:
            dictionary = load_state(folder, refs)
            items = {key: panel.describe(system, heard[key], dictionary) for key in heard}
            write_batch(folder, batch, items)


def train(
    folder: RunFolder, *, system: System, speech: Sequence[Speech], key: str, batch: str
) -> None:
    background = [utterance for copies in _read_speech(folder, speech) for utterance in copies]
    write_batch(folder, batch, {key: system.train(_some(background))})


def accumulate(
    folder: RunFolder, *, system: System, state: Sequence[Ref], speech: Sequence[Speech]
) -> Arrays:
    background = [utterance for copies in _read_speech(folder, speech) for utterance in copies]
    return system.accumulate(background, load_state(folder, state)) if background else {}


def add_up(folder: RunFolder, *statistics: Arrays) -> Arrays:
    """In the order given, so that the sum is the same whichever worker finished first."""
    totals: Arrays = {}
    for part in statistics:
        totals |= {name: totals.get(name, 0) + array for name, array in part.items()}
    return totals


def update(
    folder: RunFolder,
    *statistics: Arrays,
    system: System,
    state: Sequence[Ref],
    key: str,
    batch: str,
) -> None:
    _some([part for part in statistics if part])
    updated = system.update(load_state(folder, state), add_up(folder, *statistics))
    write_batch(folder, batch, {key: updated})


def enrol(
    folder: RunFolder,
    *,
    system: System,
    state: Sequence[Ref],
    enrolments: Sequence[Enrolment],
    batch: str,
) -> None:
    arrays = load_state(folder, state)
    recordings = iter(_read_speech(folder, [one for each in enrolments for one in each.speech]))
    models = {
        key: panel.enrol(system, [next(recordings) for _ in speech], arrays)
        for key, _, speech in enrolments
    }
    if problems := [
        f"{claim}: has no usable enrolment, as each recording is silent or has under "
        f"{MIN_SPEECH_FRAMES * 10} ms of speech; replace them, or leave the speaker out"
        for key, claim, _ in enrolments
        if claim is not None and models[key] is None
    ]:
        raise InputError(*problems)
    write_batch(folder, batch, models)


def measure_spreads(
    folder: RunFolder,
    *,
    system: System,
    entries: PanelEntries,
    models: Mapping[str, Entry],
    batch: str,
) -> None:
    loaded = load_panel(folder, system, entries)
    spreads = loaded.impostor_spreads(load_models(folder, list(models.values())))
    write_batch(folder, batch, dict(zip(models, spreads, strict=True)))


def score(
    folder: RunFolder,
    *,
    system: System,
    panels: Mapping[str, PanelEntries],
    claims: Sequence[tuple[str, Entry]],
    tests: Sequence[Sequence[Ref]],
    trials: Array,
    keys: Array,
    batch: str,
) -> None:
    """Score each test once against all its claims, in each condition.

    `claims` are (gender, model); `tests` are by condition; `trials` (n, 2) index a test and a
    claim; `keys` (conditions, n) name the scores.
    """
    loaded = {gender: load_panel(folder, system, entries) for gender, entries in panels.items()}
    models = load_models(folder, [entry for _, entry in claims])
    groups = defaultdict(list)
    for trial, (test, claim) in enumerate(trials.tolist()):
        groups[test, claims[claim][0]].append(trial)
    scores = np.full(keys.shape, np.nan, np.float32)
    for row, refs in zip(scores, tests, strict=True):
        heard = read_items(folder, refs)
        for (test, gender), members in groups.items():
            if (arrays := heard[test]) is not None:
                row[members] = loaded[gender].score(
                    arrays, [models[at] for at in trials[members, 1]]
                )
    write_scores(folder, batch, keys, scores)


def _read_speech(folder: RunFolder, speech: Sequence[Speech]) -> list[list[Utterance]]:
    items = iter(read_items(folder, [ref for each in speech for ref in each.copies]))
    return [panel.usable_copies(name, [next(items) for _ in copies]) for name, copies in speech]


def _some(background: list) -> list:
    if not background:
        raise InputError("the background recordings hold no usable speech; replace them")
    return background
