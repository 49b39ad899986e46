"""A run's trials as an exported system would score them. Nothing here writes to the run."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from spkdask.arrays import Array, Arrays
from spkdask.errors import InputError
from spkdask.explore import Run
from spkdask.store.loading import load_claims
from spkdask.systems import Model
from spkdask.systems.background import FEWEST_SPEAKERS, background_of, usual_seconds
from spkdask.systems.scorer import Scorer, score_trials
from spkdask.systems.trained import Trained, joined

TESTS_AT_ONCE = 500


def scores_of(run: Run, system: str, cells: list[int]) -> Array:
    """The stored scores (conditions, trials)."""
    scores = run.results.score.sel(system=system)
    chosen = (vars(run.catalog.cells[at]) for at in cells)
    # Clean speech stands under every noise.
    labels = [
        each | {"noise": scores.noise.values[0]} if each["snr"] == np.inf else each
        for each in chosen
    ]
    return np.array(
        [scores.sel({axis: each[axis] for axis in scores.dims[:-1]}) for each in labels]
    )


def described(run: Run, system: str, at: int, rows: pd.DataFrame) -> Iterator[Arrays | None]:
    """What `Trained.describe` gives for each of `rows`, in the condition numbered `at`."""
    parts, chain = run.parts(system, at), run.catalog.cells[at].test
    for first in range(0, len(rows), TESTS_AT_ONCE):
        lot = rows[first : first + TESTS_AT_ONCE]
        for items in zip(
            *(run.described(part, chain, lot) for part in parts.values()), strict=True
        ):
            yield items[0] if "" in parts else joined(dict(zip(parts, items, strict=True)))


def with_background_rivals(
    run: Run, system: str, trained: Trained, cells: list[int]
) -> tuple[Trained, Array]:
    """Enrolled rivals are evaluated speakers, so replace them and score the trials again."""
    method, clean = trained.system.model_copy(update={"cohort": "background"}), run.catalog.cells[0]
    rows = run.rows("background", clean)
    background = background_of(rows, method.seed, method.background)
    if background.speakers < FEWEST_SPEAKERS:
        raise InputError(
            f"{system}: its rivals are evaluated speakers, whom a model must not hold; add at "
            f"least {FEWEST_SPEAKERS} background speakers to the corpus, and run the job again"
        )
    usual = usual_seconds(run.rows("enrol", clean).groupby("model")["seconds"].sum().to_numpy())

    def rescored(gender: str, scorer: Scorer) -> Scorer:
        speech = [
            (
                name,
                [trained.enrolment_copies(run.heard(clean.test, rows.loc[[row]])) for row in own],
            )
            for name, own in background.of_gender(gender).rivals(method, usual)
        ]
        models = zip(speech, scorer.enrol_all(speech), strict=True)
        rivals = [Model(name, arrays) for (name, _), arrays in models if arrays]
        return replace(scorer, system=method, rivals=rivals)

    scorers = {gender: rescored(gender, trained.plain(gender)) for gender in trained.scorers}
    trained = replace(trained, system=method, scorers=scorers)
    return trained, np.array([_scores(run, system, trained, at) for at in cells])


def _scores(run: Run, system: str, trained: Trained, at: int) -> Array:
    results = run.results
    claim_of = pd.Index(run.catalog.models).get_indexer(results.speaker.values)
    genders = results.gender.values[np.unique(claim_of, return_index=True)[1]]
    scorers = {gender: trained.plain(gender) for gender in set(genders)}
    models = load_claims(run.store, run.parts(system, at)[""].claims)
    for place, (model, gender) in enumerate(zip(models, genders, strict=True)):
        if model and scorers[gender].impostors:
            (spread,) = scorers[gender].impostor_spreads([model])
            models[place] = Model(model.speaker, model.arrays | spread)
    rows = run.rows("test", run.catalog.cells[at]).drop_duplicates("id")
    test_of, scores = (
        pd.Index(rows["id"]).get_indexer(results.segment.values),
        np.empty(len(claim_of)),
    )
    for first in range(0, len(rows), TESTS_AT_ONCE):
        tests = list(described(run, system, at, rows[first : first + TESTS_AT_ONCE]))
        chosen = (test_of >= first) & (test_of < first + TESTS_AT_ONCE)
        trials = np.column_stack([test_of[chosen] - first, claim_of[chosen]])
        scores[chosen] = score_trials(scorers, models, genders, tests, trials)
    return scores
