import subprocess
import sys

import spkdask

HEAVY = {
    "numpy",
    "scipy",
    "pandas",
    "xarray",
    "dask",
    "zarr",
    "numba",
    "sklearn",
    "librosa",
    "pydantic",
}


def command(*words, python=()):
    line = [sys.executable, *python, "-m", "spkdask", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True)


def test_help_imports_no_heavy_library():
    shown = command("--help", python=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & HEAVY


def test_bad_input_exits_2_with_a_plain_message(voices):
    failed = command("check", voices / "job.toml", "--set", "corpus.trials=nowhere.txt")
    assert (failed.returncode, failed.stdout) == (2, "")
    assert "nowhere.txt" in failed.stderr
    assert "Traceback" not in failed.stderr


def test_results_go_to_stdout_and_progress_to_stderr_and_a_report_follows(voices, tmp_path):
    systems = "systems={ maxpool = { atoms = 16 } }"
    done = command("run", voices / "job.toml", "--out", tmp_path, "--workers", 1, "--set", systems)
    assert f"{100 * spkdask.open_results(tmp_path).eer.item():.2f}" in done.stdout
    assert "scoring" in done.stderr
    assert "scoring" not in done.stdout
    assert command("report", tmp_path).returncode == 0
    assert "maxpool" in (tmp_path / "report.html").read_text()
