"""The decision rule, on scores whose distribution is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from spkdask.verifier.decision import Thresholds
from spkdask.verifier.neighbours import LocalVoices, find_neighbours

ONE_PERCENT = stats.norm.isf(0.01)
PITCH = 5.0


def local_voices(table, pitches=None, named=True):
    count = len(table)
    table = table + 30 * np.eye(count)
    pitches = np.full(count, PITCH) if pitches is None else np.array(pitches)
    return LocalVoices(table, np.full(count, ""), pitches, np.full(count, named), 0.0, 1.0)


def accepted(on_line, lift, spread=1.0, lead=0.0):
    """The share of calls accepted, where a line adds `lift` to the scores of any two on it."""
    rng, line, shares = np.random.default_rng(0), np.array(on_line, float), []
    for _ in range(60):
        table = lift * np.outer(line, line) + spread * rng.normal(size=(len(line), len(line)))
        claimed, *theirs = lift * line + spread * rng.normal(size=(101, len(line)))
        neighbours = find_neighbours(np.arange(len(line)), claimed, "", PITCH, local_voices(table))
        scores = lift + lead + spread * rng.normal(size=100)
        deviations = neighbours.deviations(scores, np.array(theirs)[:, neighbours.voices], 1.0)
        shares.append(deviations > ONE_PERCENT)
    return np.mean(shares)


@pytest.mark.parametrize("lift", [0, 4, 10])
@pytest.mark.parametrize("on_line", [[1] * 4, [1] * 20, [1] * 4 + [0] * 15, [1] * 4 + [0] * 95])
def test_a_shared_line_lets_no_more_impostors_in_and_true_callers_still_pass(on_line, lift):
    assert accepted(on_line, lift) < 0.03
    assert accepted(on_line, lift, lead=6) > 0.95


def test_a_wider_spread_than_the_runs_is_mostly_learned():
    assert accepted([1] * 60, 5, spread=1.6) < 0.03  # uncorrected: 7%


def test_a_model_that_scores_everyone_higher_than_short_local_ones_do_is_held_back():
    voices = np.arange(8)
    neighbours = find_neighbours(
        voices, np.full(8, 8.0), "", PITCH, local_voices(np.full((8, 8), 4))
    )
    assert neighbours.deviations(8, np.full(8, 4), 1.0) < 0.5


def test_a_long_model_among_adapts_short_ones_lets_no_more_impostors_in():
    """It scores everyone on the line a little higher than they do, and more widely."""
    rng, shares = np.random.default_rng(0), []
    for _ in range(200):
        local = local_voices(rng.normal(2, 1, (8, 8)), [PITCH + 0.3] * 8, named=False)
        neighbours = find_neighbours(np.arange(8), rng.normal(3, 1.3, 8), "", PITCH, local)
        theirs = rng.normal(2, 1, (100, len(neighbours.voices)))
        shares.append(neighbours.deviations(rng.normal(3, 1.3, 100), theirs, 1.0) > ONE_PERCENT)
    assert np.mean(shares) < 0.035


def test_a_speakers_own_recordings_are_left_out_but_not_other_people_on_their_line():
    close = np.arange(14) < 6
    table, claimed = 7.0 * np.outer(close, close), 7.0 * close
    own = local_voices(table, [PITCH] * 14, named=False)
    others = local_voices(table, [PITCH] * 3 + [PITCH + 0.3] * 3 + [PITCH] * 8, named=False)
    assert set(find_neighbours(np.arange(14), claimed, "", PITCH, own).voices) == set(range(6, 14))
    assert set(find_neighbours(np.arange(14), claimed, "", PITCH, others).voices) == set(range(6))


@given(st.floats(0.001, 0.5), st.floats(0.5, 3), st.floats(-5, 5))
def test_a_deviation_passes_the_threshold_for_its_own_rarity(rate, spread, level):
    scores = level + spread * stats.norm.ppf(np.linspace(0.0001, 0.9999, 4000))
    target = np.arange(4400) >= 4000
    thresholds = Thresholds.fit(np.r_[scores, scores[::10] + 3 * spread][None], target, rate)
    assert thresholds.impostors == pytest.approx((level, spread), abs=0.02)
    llr = thresholds.llr_at(stats.t.isf(rate, 25))
    assert llr == pytest.approx(thresholds.at(None)[0], abs=0.02)
