"""Many runs of one project: shared stores, costs, axes, and audio for other toolkits."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import xarray as xr
from typer.testing import CliRunner

import spkdask
from spkdask.cli import app
from spkdask.evaluation import write_report
from spkdask.store.cleaning import clean
from spkdask.store.folder import RunFolder

WHITE = {"snr": [5], "sources": {"white": "white"}}


def test_two_runs_at_once_on_one_store_score_as_each_does_alone(experiment, local_cluster):
    folder, alone = experiment.folder, experiment.run()
    jobs = {
        "first": experiment.job,
        "second": spkdask.load_job(experiment.job, ["systems.atbc.rho=3"]),
    }

    def run(name, out=None):
        out = folder / (out or name)
        return spkdask.run(jobs[name], out, local_cluster, store=folder / "store", progress=False)

    with ThreadPoolExecutor() as pool:
        first, second = pool.map(run, jobs)
    xr.testing.assert_allclose(first.score, alone.score)
    experiment.job["systems"]["atbc"]["rho"] = 3
    xr.testing.assert_allclose(second.score, experiment.run().score)
    experiment.job["systems"]["atbc"].pop("rho")

    clean(RunFolder.at(folder / "first"))
    run("second", "third")
    assert not spkdask.status(folder / "third").stages
    assert "Reused from the store" in str(spkdask.status(folder / "third"))
    assert spkdask.open_run(folder / "third").codes("atbc").sum() != 0

    for name in ("second", "third"):
        shutil.rmtree(folder / name)
    assert not clean(RunFolder.at(folder / "first")).unused_batches
    assert clean(
        RunFolder.at(folder / "first"), [folder / "second", folder / "third"]
    ).unused_batches
    run("first")
    assert not spkdask.status(folder / "first").stages


def test_replacing_another_jobs_results_says_so_and_removes_only_our_report(experiment):
    write_report(experiment.run(), report := experiment.out / "report.html")
    experiment.run()
    assert report.exists()
    assert "replaces" not in str(spkdask.status(experiment.out))
    experiment.job["systems"].pop("atbc")
    experiment.run()
    assert "replaces the results of another job" in str(spkdask.status(experiment.out))
    assert not report.exists()
    report.write_text("mine")
    experiment.job["systems"].pop("maxpool")
    experiment.run()
    assert report.read_text() == "mine"


def test_a_dry_run_writes_nothing_and_foretells_the_disk(experiment):
    experiment.rows.to_csv(experiment.folder / "corpus.csv", index=False)
    before = spkdask.dry_run(experiment.job, experiment.out)
    assert not experiment.out.exists()
    experiment.run()
    after = spkdask.dry_run(experiment.job, experiment.out)
    assert before.stored.sum() == after.to_compute.sum() == 0
    assert after.stored["atbc"].tolist() == before.to_compute["atbc"].tolist()
    assert before.new_mb.sum() == pytest.approx(after.stored_mb.sum(), rel=0.3)


def test_the_dry_run_command_lists_each_stage_and_the_total(voices, tmp_path):
    command = ["run", voices / "job.toml", "--out", tmp_path / "run", "--dry-run"]
    shown = CliRunner().invoke(app, [*map(str, command), "--set=systems={atbc={}}"])
    rows = {line.split("  ")[0]: line.split()[-4:] for line in shown.output.splitlines()[1:]}
    assert rows["atbc: dictionary"][:2] == ["0", "1"]
    assert list(rows)[-2:] == ["atbc: scoring", "all"]


def test_each_point_on_the_axes_scores_as_a_job_of_its_own(experiment):
    job = experiment.job
    job["systems"] = {"gmm-mfcc": job["systems"]["gmm-mfcc"] | {"relevance": [8, 16]}}
    job |= {"seed": [0, 1], "noise": WHITE}
    job["channels"] = {"phone": {"band": [300, 3400], "codec": "gsm", "apply_to": "both"}}
    job["corpus"] |= {"test_seconds": [2, np.inf], "enrol_seconds": [8, 16]}
    grid = experiment.run()
    assert grid.relevance.values.tolist() == [8, 16]
    point = {"seed": 1, "test_seconds": 2, "enrol_seconds": 16}
    where = point | {"channel": "phone", "noise": "white", "snr": 5}
    cell = grid.score.sel(where)[0, 5]
    names = cell.system.item(), cell.speaker.item(), cell.segment.item()
    trial = spkdask.open_run(experiment.out).trial(*names, **where)
    assert trial.score == pytest.approx(cell.item(), abs=1e-4)
    assert len(trial.audio) == 2 * 8000
    job["seed"] = 1
    job["corpus"] |= {"test_seconds": 2, "enrol_seconds": 16}
    alone = experiment.run(experiment.folder / "alone")
    assert alone.score.dims == ("system", "channel", "noise", "snr", "trial")
    np.testing.assert_allclose(grid.score.sel(point), alone.score, atol=1e-4)


def test_the_written_audio_scores_as_the_run_did(experiment):
    job = experiment.job
    job["systems"] = {"gmm-mfcc": job["systems"]["gmm-mfcc"] | {"augment": 1}}
    job["noise"] = {"snr": [-20], "sources": {"../white noise": "white"}, "apply_to": "both"}
    expected = experiment.run().score.sel(snr=-20)
    heard = experiment.folder / "heard"
    folders = spkdask.open_run(experiment.out).write_audio(heard)
    assert [each.parent.name for each in folders] == ["enrol", "test"] * 2 + ["background"] * 2
    assert {each.parent.parent for each in folders} == {heard}
    assert abs(soundfile.read(next(folders[3].glob("*.wav")))[0]).max() > 1
    del job["noise"]
    job["corpus"] = {
        "enrol": folders[2],
        "test": folders[3],
        "background": folders[4],
        "trials": heard / "trials",
    }
    np.testing.assert_allclose(
        experiment.run(experiment.folder / "again").score.squeeze(), expected.squeeze(), atol=1e-3
    )
