"""A trained system is one value, whether a process fitted it, a job did, or a folder holds it."""

import json

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import spkdask
from spkdask import InputError
from spkdask.systems import Model, System
from spkdask.systems.atbc import Atbc
from spkdask.systems.gmm import GmmMfcc
from tests.pipeline.conftest import by_trial

TABLES = st.one_of(
    st.fixed_dictionaries(
        {
            "kind": st.just("gmm-mfcc"),
            "components": st.integers(2, 8),
            "iterations": st.integers(1, 3),
        },
        optional={"by_gender": st.booleans(), "augment": st.just(1)},
    ),
    st.fixed_dictionaries({"kind": st.just("atbc"), "atoms": st.integers(8, 24)}),
    st.fixed_dictionaries(
        {"kind": st.just("maxpool"), "atoms": st.just(8), "cohort_size": st.integers(1, 5)}
    ),
)
ROBUST = {"kind": "robust", "atoms": 4, "within_rank": 8, "augment": 4, "restore": False}


def samples(path):
    return soundfile.read(path, dtype="float32")[0]


@settings(max_examples=5, suppress_health_check=[HealthCheck.function_scoped_fixture])
@example(table=ROBUST, norm="t", seed=0)
@given(table=TABLES, norm=st.sampled_from(["none", "t", "as"]), seed=st.integers(0, 3))
def test_fitting_in_one_process_equals_fitting_on_dask(experiment, table, norm, seed):
    experiment.job |= {"seed": seed, "systems": {"it": table | {"norm": norm}}}
    scores = by_trial(experiment.run()).squeeze().sel(speaker="spk0000")
    rows = experiment.rows.fillna("").sort_values("id")
    background = rows[rows.role == "background"]
    trained = spkdask.fit(
        spkdask.load_job(experiment.job).systems["it"],
        background.path,
        background.speaker,
        genders=background.gender,
        sessions=background.session,
        enrol_seconds=32,
    )
    own = rows[(rows.role == "enrol") & (rows.speaker == "spk0000")]
    scorer = trained.scorer(own.gender.iloc[0])
    model = Model("", scorer.enrol([trained.enrolment_copies(samples(path)) for path in own.path]))
    tests = rows[rows.role == "test"].set_index("id").path[scores.segment.values]
    found = [scorer.score(trained.describe(samples(path)), [model])[0] for path in tests]
    np.testing.assert_allclose(found, scores, atol=2e-3)


@pytest.fixture
def borrowing(experiment, finished_run):
    """An experiment with no background, whose systems are those of another run."""
    run = spkdask.open_run(finished_run)
    experiment.job["systems"] = {
        label: {"trained": spkdask.save(run.trained(label), experiment.folder / label)}
        for label in run.results.system.values
    }
    experiment.background = experiment.rows[experiment.rows.role == "background"]
    experiment.rows = experiment.rows[experiment.rows.role != "background"].copy()
    return experiment


def test_a_saved_system_scores_a_job_without_a_background_as_its_own_run_did(
    borrowing, finished_run
):
    expected = spkdask.open_results(finished_run).score.sel(snr=np.inf)[:, 0]
    np.testing.assert_allclose(borrowing.run().score.squeeze(), expected, atol=2e-3)
    assert borrowing.stages_run() == {"features", "enrolment", "normalisation", "scoring"}
    assert spkdask.open_run(borrowing.out).trained("robust").system.atoms == 64


def test_a_saved_system_is_not_evaluated_on_what_it_was_trained_on(borrowing):
    row, at = borrowing.background.iloc[0], borrowing.rows.index[borrowing.rows.role == "test"]
    soundfile.write(
        copy := borrowing.folder / "copy.flac", *soundfile.read(row.path, dtype="int16")
    )
    borrowing.rows.loc[at[0], "path"] = str(copy)
    borrowing.rows.loc[at[1], ["speaker", "gender"]] = row.speaker, row.gender
    with pytest.raises(InputError) as refusal:
        borrowing.run()
    assert f"systems.atbc: was trained on speaker '{row.speaker}'" in str(refusal.value)
    assert f"systems.atbc: was trained on the audio of {copy}" in str(refusal.value)


def test_a_saved_system_keeps_its_options_and_its_rate(borrowing):
    borrowing.job["systems"]["atbc"]["rho"] = 3
    with pytest.raises(
        InputError, match=r"(?s)atbc\.rho: a trained system keeps.*trained at 8000 Hz"
    ):
        spkdask.load_job(borrowing.job | {"sample_rate": 16000})


def test_a_fusion_keeps_its_parts_when_their_defaults_change(experiment, monkeypatch):
    class Fusion(System):
        def parts(self):
            return {"a": (0.25, Atbc(atoms=8)), "b": (0.75, GmmMfcc(components=4))}

    spkdask.register_system("fusion", Fusion)
    experiment.job["systems"] = {"fusion": {}, "atbc": {"atoms": 8}, "gmm-mfcc": {"components": 4}}
    fused, first, second = experiment.run().score.squeeze()
    np.testing.assert_allclose(fused, 0.25 * first + 0.75 * second, atol=1e-5)
    run = spkdask.open_run(experiment.out)
    saved = spkdask.save(run.trained("fusion"), experiment.folder / "saved")
    monkeypatch.setattr(
        Fusion, "parts", lambda _: {"a": (1, Atbc(rho=3)), "b": (1, GmmMfcc(deltas=2))}
    )
    trial = run.trial("fusion", fused.speaker.values[0], fused.segment.values[0])
    assert trial.score == pytest.approx(fused.values[0], abs=1e-4)
    experiment.job["systems"] = {"borrowed": {"trained": saved}}
    np.testing.assert_allclose(experiment.run().score.squeeze(), fused, atol=1e-4)


def test_exporting_an_enrolled_cohort_changes_no_file_of_the_run(experiment):
    def files():
        return {path: path.read_bytes() for path in experiment.out.rglob("*") if path.is_file()}

    table = {"atoms": 32, "cohort": "enrolled"}
    experiment.job["systems"] = {"maxpool": table}
    experiment.run()
    before = files()
    rescored = spkdask.export(experiment.out, "maxpool", experiment.folder / "rescored")
    assert files() == before
    table["cohort"] = "background"
    experiment.run()
    direct = spkdask.export(experiment.out, "maxpool", experiment.folder / "direct")
    first, second = (json.loads((each / "model.json").read_text()) for each in (rescored, direct))
    assert first["thresholds"][""]["llrs"] == pytest.approx(
        second["thresholds"][""]["llrs"], abs=1e-3
    )


def test_a_run_of_one_gender_exports_a_model_for_that_gender_only(experiment):
    rows = experiment.rows
    experiment.rows = rows[(rows.role == "background") | (rows.gender == "f")]
    experiment.job["systems"] = {"atbc": {}}
    experiment.run()
    verifier = spkdask.Verifier(spkdask.export(experiment.out, "atbc", experiment.folder / "model"))
    path = rows[rows.role == "enrol"].path.iloc[0]
    for gender in ("m", None):
        with pytest.raises(InputError, match="all of gender f"):
            verifier.enrol("anyone", path, gender=gender)
    verifier.enrol("anyone", path, gender="f")
