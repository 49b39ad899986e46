"""Files that go missing or change, and folders that hold other things."""

import shutil

import numpy as np
import pytest
import xarray as xr

import spkdask
from spkdask import InputError, RunError
from spkdask.job import load_job
from spkdask.store import batches
from spkdask.store.batches import DamagedBatchError, read_batch, write_batch
from spkdask.store.cleaning import clean
from spkdask.store.folder import RunFolder, Store
from spkdask.store.results import NEXT, whole_results, write_results

CHUNKS = {
    "features": "store/features/*/*/frames@low/c.0.0",
    "codes": "store/features/*/*/code_values*/c.0",
    "utterances": "store/utterances/*/*/path.json/c.0",
    "models": "store/models/*/*/shifts/c.0*",
    "scores": "store/scores/*/*/score/c.0",
    "results": "results.zarr/score/c.0*",
}
METADATA = {
    "batch": "store/models/*/*/zarr.json",
    "results group": "results.zarr/zarr.json",
    "results array": "results.zarr/score/zarr.json",
}
RECORDS = ["format.json", "audio/*/*/zarr.json", "runs/*", "status.json", "lease/*", "catalog/*"]


def flip(path, at=1):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


def delete(path):
    path.unlink()


def contents(folder, pattern="**/*"):
    return {path: path.read_bytes() for path in folder.glob(pattern) if path.is_file()}


def make_the_run_read(folder, pattern):
    """A finished run reads only its results, so take away whatever was made from `pattern`."""
    later_ones = ["results.zarr", "store/scores", "store/models"]
    for later in later_ones + ["store/features"] * ("utterances" in pattern):
        if pattern.startswith(later):
            return
        shutil.rmtree(folder / later)


@pytest.mark.parametrize("harm", [delete, flip])
@pytest.mark.parametrize("part", CHUNKS | METADATA)
def test_a_lost_or_changed_file_is_made_again(part, harm, finished, run, check_scores):
    pattern = (CHUNKS | METADATA)[part]
    sound = (victim := min(finished.glob(pattern))).read_bytes()
    harm(victim)
    make_the_run_read(finished, pattern)
    run(finished)
    assert victim.read_bytes() == sound or part == "results group"  # which holds the date
    check_scores(finished)


@pytest.mark.parametrize("harm", [delete, flip])
@pytest.mark.parametrize("record", RECORDS)
def test_a_lost_or_changed_record_is_made_again(record, harm, finished, run, check_scores):
    harm(next(finished.glob(f"store/{record}")))
    run(finished)
    assert not spkdask.status(finished).stages, "nothing needed computing"
    assert spkdask.open_run(finished).catalog.batches
    check_scores(finished)


def test_damaged_results_are_never_read_as_numbers(finished):
    delete(next(finished.glob(CHUNKS["results"])))
    with pytest.raises(RunError, match="is damaged; run the job again"):
        spkdask.open_results(finished)


def test_no_flipped_bit_in_a_batch_goes_unnoticed(out):
    folder, values = Store.create(out), np.arange(1, 7, dtype=np.float32).reshape(3, 2)
    write_batch(folder, "batch", [7], [{"frames": values}])
    for path, sound in contents(out / "batch").items():
        for at in (at for at, byte in enumerate(sound) if byte not in b" \n"):
            flip(path, at)
            batches.contents.cache_clear()
            try:
                read = read_batch(folder, "batch")[0]["frames"]
            except DamagedBatchError:
                pass
            else:
                np.testing.assert_array_equal(read, values, strict=True)
            path.write_bytes(sound)


def test_no_flipped_bit_in_the_results_metadata_goes_unnoticed(out):
    results = xr.Dataset({"score": ("trial", [0.5, 2.0])}, attrs={"seed": 4, "job": "rho = 3"})
    write_results(folder := RunFolder.create(out), results)
    for path, sound in contents(out / "results.zarr", "**/zarr.json").items():
        for at in (at for at, byte in enumerate(sound) if byte not in b" \n"):
            flip(path, at)
            read = whole_results(folder)
            assert read is None or read.identical(results)
            path.write_bytes(sound)


def test_no_flipped_bit_in_a_record_goes_unnoticed(out):
    (folder := RunFolder.create(out)).write_record("record", {"frames": 48000})
    for at in range((out / "record").stat().st_size):
        flip(out / "record", at)
        assert folder.read_record("record") is None
        flip(out / "record", at)


def test_a_failed_run_leaves_earlier_results_whole(finished, run, job, trap):
    before = contents(finished / "results.zarr")
    trap("scoring", "fail")
    with pytest.raises(ArithmeticError):
        run(finished, load_job(job, ["systems.atbc.rho=3"]))
    assert spkdask.status(finished).state == "failed"
    assert contents(finished / "results.zarr") == before


def test_results_stay_readable_if_the_run_dies_while_replacing_them(
    finished, run, monkeypatch, check_scores
):
    folder = RunFolder.at(finished)
    move = RunFolder.move

    def die_before_the_last_step(self, source, target):
        if target == "results.zarr":
            raise KeyboardInterrupt
        move(self, source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunFolder, "move", die_before_the_last_step)
        write_results(folder, whole_results(folder))
    assert not (finished / "results.zarr").exists()
    check_scores(finished)
    run(finished)
    assert (finished / "results.zarr").exists()
    assert not (finished / NEXT).exists()


def test_other_files_in_and_beside_the_folder_are_left_alone(tmp_path, run, job, check_scores):
    out = tmp_path / "r[1] é*"
    for folder in (out, tmp_path / "r1 é", tmp_path / "r1 éx"):  # the last two match it as a glob
        theirs = ["notes.txt", "zarr.json", "results/a.csv"]
        for name in theirs + ["results.zarr/a", "store/results.draft/a"] * (folder != out):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(name)
    before = contents(tmp_path)
    run(out, load_job(job, ["systems.atbc.rho=3"]))
    run(out)
    assert clean(RunFolder.at(out)).unused_batches
    assert before.items() <= contents(tmp_path).items()
    check_scores(out)


@pytest.mark.parametrize("name", ["store/mine.txt", "store/status.json", "results.zarr/zarr.json"])
def test_a_folder_is_refused_if_a_run_would_overwrite_its_files(name, out, job):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("{}")
    with pytest.raises(InputError, match="was not written by spkdask"):
        spkdask.run(job, out)
    assert contents(out) == {out / name: b"{}"}


def test_clean_removes_only_what_the_job_no_longer_needs(finished, run, job, check_scores):
    all_but_em_rounds = "store/[fm]*/*/*/*/c.*"
    chunks = set(contents(finished, all_but_em_rounds))
    run(finished, load_job(job, ["systems.atbc.rho=3"]))
    run(finished)
    cleaned = clean(RunFolder.at(finished))
    assert cleaned.unused_batches and cleaned.bytes_freed and not cleaned.damaged_batches
    assert set(contents(finished, all_but_em_rounds)) == chunks
    run(finished)
    assert not spkdask.status(finished).stages
    check_scores(finished)


def test_clean_finds_damage_that_a_finished_run_would_not_read(finished, run):
    sound = (victim := min(finished.glob(CHUNKS["features"]))).read_bytes()
    flip(victim)
    assert clean(RunFolder.at(finished))[:2] == (0, 1)
    run(finished)
    assert victim.read_bytes() == sound


def test_clean_spares_the_work_of_an_unfinished_run(out, run, trap, hosts):
    trap("scoring", "fail")
    with pytest.raises(ArithmeticError):
        run(out)
    assert clean(RunFolder.at(out)).unused_batches == 0


@pytest.mark.parametrize("record", ["kept", "lost"])
def test_clean_spares_what_would_restore_damaged_results(record, finished, run):
    run(finished)
    flip(next(finished.glob(CHUNKS["results"])))
    if record == "lost":
        shutil.rmtree(finished / "store/runs")
    clean(RunFolder.at(finished))
    run(finished)
    assert not spkdask.status(finished).stages
