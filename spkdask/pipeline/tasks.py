"""What workers do. A task reads from the store and makes whole batches, so it can run twice."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from spkdask.arrays import Array, Arrays, Floats
from spkdask.corpus.utterances import clips_of, item_keys, require_unchanged, speakers_of
from spkdask.effects import Recording
from spkdask.pipeline.site import Site
from spkdask.store.batches import Refs, read_items, write_batch
from spkdask.store.catalog import Members, StoredScorer
from spkdask.store.inspections import Lot
from spkdask.store.loading import Items, load_claims, load_scorer, load_state
from spkdask.store.tables import read_rows
from spkdask.systems import Step, Utterance, steps
from spkdask.systems.scorer import Copies, Scorer, score_trials


class StepOf(NamedTuple):
    """One step of a system, and where the state is that it works with."""

    system: str
    at: int
    state: Refs

    def load(self, site: Site) -> tuple[Step, Arrays]:
        return site.system(self.system).steps()[self.at], load_state(site.store, self.state)


class Hearing(NamedTuple):
    """Audio through a chain of effects, and then through a system's steps as far as `step`."""

    chain: str
    step: StepOf


class Speech(NamedTuple):
    """Rows of the table of utterances. Each source gives a copy of all of them."""

    rows: Array
    sources: Sequence[Refs | Hearing]


def inspect(site: Site, *, lot: Lot) -> pd.DataFrame:
    return lot.inspect(site.store)


def extract(site: Site, *, rows: Array, wanted: Mapping[str, Hearing]) -> None:
    """Decode each recording once, and apply each chain once, for all the systems together."""
    table = read_rows(site.store, site.utterances, rows)
    recordings, by_chain = list(_recordings(site, table)), defaultdict(list)
    for batch, hearing in wanted.items():
        by_chain[hearing.chain].append((batch, hearing.step))
    for key, outputs in by_chain.items():
        chain, made = site.chain(key), defaultdict(list)
        describers = [(batch, _describer(site, step)) for batch, step in outputs]
        for recording in recordings:
            heard = cache(partial(chain, recording))
            for batch, describe in describers:
                made[batch].append(describe(recording, heard))
        if key == next(iter(by_chain)):
            require_unchanged(table)
        for batch, step in outputs:
            keys = item_keys(table, chain.uses_id, site.system(step.system).hears_audio)
            write_batch(site.store, batch, keys, made.pop(batch))


def transform(site: Site, *, step: StepOf, speech: Speech) -> Items:
    made, state = step.load(site)
    return [steps.transformed([made], arrays, state) for (arrays,) in _copies(site, speech)]


def fit(site: Site, *, step: StepOf, speech: Speech) -> Items:
    made, state = step.load(site)
    steps.require_speech(background := _utterances(site, speech))
    return [made.fit(background, state)]


def accumulate(site: Site, *, step: StepOf, chunks: Sequence[Speech]) -> Arrays:
    made, state = step.load(site)
    backgrounds = filter(None, (_utterances(site, speech) for speech in chunks))
    return steps.add_up(made.accumulate(background, state) for background in backgrounds)


def add_up(site: Site, *statistics: Arrays) -> Arrays:
    return steps.add_up(statistics)


def update(site: Site, *statistics: Arrays, step: StepOf) -> Items:
    made, state = step.load(site)
    steps.require_speech(totals := steps.add_up(statistics))
    return [made.update(state, totals)]


def enrol(site: Site, *, step: StepOf, speakers: list[tuple[str, int]], speech: Speech) -> Items:
    """Each of `speakers` has a name, and the number of recordings in `speech` that are theirs."""
    scorer, copies = Scorer(site.system(step.system), step.load(site)[1]), _copies(site, speech)
    return scorer.enrol_all([(name, list(islice(copies, count))) for name, count in speakers])


def measure_spreads(site: Site, *, system: str, scorer: StoredScorer, claims: Members) -> Items:
    models = load_claims(site.store, claims)
    loaded = load_scorer(site.store, site.system(system), scorer)
    spreads = iter(loaded.impostor_spreads(list(filter(None, models))) if any(models) else ())
    return [next(spreads) if model else None for model in models]


def score(
    site: Site,
    *,
    system: str,
    scorers: Mapping[str, StoredScorer],
    claims: Members,
    genders: Array,
    tests: Sequence[Refs],
    trials: Array,
    keys: Array,
) -> Items:
    """`tests` are by condition; `trials` (n, 2) index a test and a claim; `keys` name scores."""
    method, models = site.system(system), load_claims(site.store, claims)
    loaded = {gender: load_scorer(site.store, method, each) for gender, each in scorers.items()}
    heard = (read_items(site.store, refs) for refs in tests)
    scores = [score_trials(loaded, models, genders, each, trials) for each in heard]
    return [{"key": keys.ravel(), "score": np.array(scores, np.float32).ravel()}]


def _recordings(site: Site, table: pd.DataFrame) -> Iterator[Recording]:
    return (Recording(clip, site.sample_rate, site.upsample) for clip in clips_of(table))


def _describer(
    site: Site, step: StepOf
) -> Callable[[Recording, Callable[[], Floats]], Arrays | None]:
    system, state = site.system(step.system), load_state(site.store, step.state)
    chain = system.steps()[: step.at + 1]

    def describe(recording: Recording, heard: Callable[[], Floats]) -> Arrays | None:
        if not system.hears_audio:
            name = np.frombuffer(recording.id.encode(), np.uint8)
            return steps.transformed(chain, {"id": name}, state)
        # Each system gets its own samples, so that one which edits them harms no other.
        return steps.transformed(chain, {"samples": heard().copy()}, state)

    return describe


def _copies(site: Site, speech: Speech) -> Iterator[Copies]:
    stored = [read_items(site.store, each) for each in speech.sources if isinstance(each, Refs)]
    if stored:
        yield from zip(*stored, strict=True)
        return
    hearings = [each for each in speech.sources if isinstance(each, Hearing)]
    describe = _describer(site, hearings[0].step)
    table = read_rows(site.store, site.utterances, speech.rows)
    for recording in _recordings(site, table):
        yield [describe(recording, partial(site.chain(each.chain), recording)) for each in hearings]
    require_unchanged(table)


def _utterances(site: Site, speech: Speech) -> list[Utterance]:
    table = read_rows(site.store, site.utterances, speech.rows)
    recordings = zip(speakers_of(table), _copies(site, speech), strict=True)
    return [each for speaker, copies in recordings for each in steps.usable_copies(speaker, copies)]
