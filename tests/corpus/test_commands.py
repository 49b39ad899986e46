import csv
import hashlib
import shutil
import tarfile
import threading
import tomllib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from typer.testing import CliRunner

from spkdask.cli.corpus import app
from spkdask.corpus import CorpusSpec, librispeech, load_corpus, read_utterance, synthesize
from spkdask.errors import InputError, RunError

TINY = {"enrol_seconds": 0.2, "test_seconds": 0.1, "background_seconds": 0.1}


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def load_job(folder):
    job = tomllib.loads((folder / "job.toml").read_text())
    return load_corpus(CorpusSpec(**job["corpus"]).resolved(str(folder)), sample_rate=8000)


def sessions(corpus, role):
    rows = corpus.utterances.query("role == @role")
    return set(zip(rows["speaker"], rows["session"], strict=True))


def test_synth_reaches_an_exact_shape_with_same_gender_claims(tmp_path):
    synthesize(tmp_path, speakers=23, background_speakers=3, tests=50, claims_per_test=11, **TINY)
    corpus = load_job(tmp_path)
    rows, trials = corpus.utterances, corpus.trials
    assert rows["role"].value_counts().to_dict() == {"test": 50, "enrol": 23, "background": 3}
    assert len(trials.drop_duplicates()) == len(trials) == 550
    assert (trials.groupby("segment")["target"].sum() == 1).all()
    genders = dict(zip(rows["speaker"], rows["gender"], strict=True))
    assert [genders[name] for name in trials["test_speaker"]] == trials["gender"].tolist()


def test_a_voice_depends_on_the_seed_and_not_on_the_other_voices(tmp_path):
    def keys(name, **options):
        synthesize(tmp_path / name, background_speakers=0, **TINY, **options)
        return set(load_job(tmp_path / name).utterances["audio_key"])

    few = keys("few", speakers=2, workers=1)
    assert few < keys("more", speakers=4, workers=2)
    assert not few & keys("reseeded", speakers=2, seed=1)


@pytest.mark.parametrize("rate", [8000, 16000])
def test_voices_have_pauses_and_the_pitch_of_their_gender(tmp_path, rate):
    options = "--speakers 8 --background-speakers 0 --tests 1 --enrol-seconds 8 --sample-rate"
    command("synth", tmp_path, *options.split(), rate)
    pitches = {"f": [], "m": []}
    for row in load_job(tmp_path).utterances.query("role == 'enrol'").itertuples():
        frames = read_utterance(row, sample_rate=rate).reshape(200, -1)
        levels = frames.std(axis=1)
        assert np.abs(frames).max() < 0.9 and levels.max() > 10 * levels.min()
        spectra = np.abs(np.fft.rfft(frames[levels > np.median(levels)], 2 * frames.shape[1]))
        lags = np.fft.irfft(spectra)[:, rate // 350 : rate // 70].argmax(axis=1) + rate // 350
        pitches[row.gender].append(rate / np.median(lags))
    assert 80 < np.mean(pitches["m"]) < 150 < np.mean(pitches["f"]) < 280


def test_nothing_of_the_users_is_overwritten(tmp_path):
    job = synthesize(tmp_path, speakers=2, background_speakers=0, **TINY)
    job.write_text("# edited")
    lost = next(tmp_path.rglob("*.wav"))
    content = lost.read_bytes()
    lost.unlink()
    synthesize(tmp_path, speakers=2, background_speakers=0, **TINY)
    assert job.read_text() == "# edited" and lost.read_bytes() == content
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match="exists and differs"):
        synthesize(tmp_path, speakers=2, background_speakers=0, seed=1, **TINY)
    assert set(tmp_path.rglob("*")) == before


def test_scan_keeps_sessions_and_background_apart(folder):
    speakers = ["=1+1", "Zoé B", 'a,"b";c', "007"]
    for name in speakers:
        for take in range(6):
            folder.sound(f"audio/{name}/day{take % 3}/{take}.wav")
    for name in ("once", "twice"):
        folder.sound(f"audio/{name}/1.flac")
    folder.text("audio/007/day0/empty.wav", "")
    shutil.copy(folder.path / "audio/007/day0/0.wav", folder.path / "audio/007/day1/copy.wav")
    genders = folder.text("genders", "Readers\nSpeaker\tSex\n007\tM\nZoé B\tfemale\n")
    out = folder.path / "out"
    said = command("scan", folder.path / "audio", "--out", out, "--genders", genders).stderr
    assert "empty.wav: is empty" in said and "copy.wav: is a copy" in said
    assert "2 evaluated speakers have no gender" in said and "one session" not in said
    corpus = load_job(out)
    assert set(corpus.trials["model"]) == set(speakers)
    assert not sessions(corpus, "enrol") & sessions(corpus, "test")
    assert sessions(corpus, "background") == {("once", ""), ("twice", "")}
    trials = corpus.trials.astype(object)
    assert (trials["target"] == (trials["model"] == trials["test_speaker"])).all()
    with (out / "corpus.csv").open(encoding="utf-8") as file:
        assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)


def test_scan_is_seeded_and_says_when_sessions_are_shared(folder):
    for take in range(24):
        folder.sound(f"audio/s{take % 6}/{take}.wav", seconds=0.1)

    def manifest(name, seed):
        said = command("scan", folder.path / "audio", "--out", folder.path / name, "--seed", seed)
        assert "4 of 4 evaluated speakers have one session" in said.stderr
        return load_job(folder.path / name).utterances[["id", "role"]].to_csv()

    assert manifest("a", 0) == manifest("b", 0) != manifest("c", 1)


def test_scan_warns_when_the_top_folders_may_not_be_speakers(folder):
    for take in range(4):
        folder.sound(f"audio/part{take % 2}/reader{take}/chapter/1.wav", seconds=0.1)
    assert "one level down" in command("scan", folder.path / "audio", "--out", folder.path).stderr


def test_scan_joins_voxforges_sessions_and_says_what_it_left_out(folder):
    for name in ("ann", "bob", "anonymous"):
        folder.sound(f"audio/{name}-20200101-abc/wav/1.wav", seconds=0.1)
        folder.sound(f"audio/{name}-20200102-xyz/wav/1.gsm", format="RAW", subtype="GSM610")
    for name in ("cyd_day1", "Cyd_day2"):
        folder.sound(f"audio/{name}/1.wav", seconds=0.1)
    folder.text("audio/cyd_day1/2.raw", "samples")
    said = command("scan", folder.path / "audio", "--out", folder.path).stderr
    assert "2 anonymous files" in said and "1 .raw" in said and "2 folders share a name" in said
    corpus = load_job(folder.path)
    assert set(corpus.trials["model"]) == {"ann", "bob"}
    assert not sessions(corpus, "enrol") & sessions(corpus, "test")


def test_scan_asks_for_a_channel_and_passes_it_to_the_job(folder):
    for take in range(4):
        folder.sound(f"audio/s{take % 2}/{take}.wav", channels=2)
    words = "scan", folder.path / "audio", "--out", folder.path
    with pytest.raises(InputError, match="state the channel"):
        command(*words)
    command(*words, "--channel", "B")
    assert set(load_job(folder.path).utterances["channel"]) == {1}


@pytest.fixture
def mirror(folder, monkeypatch):
    """Serve a small LibriSpeech on loopback. Calling it packs the archive and gives the URL."""
    lines = [";ID |SEX| SUBSET | MINUTES | NAME"]
    for reader in range(6):
        lines.append(f"{reader}  | {'FM'[reader % 2]} | dev-clean | 8.0 | |Odd|Name")
        for chapter in range(2 if reader < 4 else 1):
            folder.sound(f"site/LibriSpeech/dev-clean/{reader}/{chapter}/0.flac", rate=16000)
    folder.text("site/LibriSpeech/SPEAKERS.TXT", "\n".join(lines))
    site = folder.path / "site"
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def publish(stray=None):
        with tarfile.open(site / "dev-clean.tar.gz", "w:gz") as archive:
            archive.add(site / "LibriSpeech", "LibriSpeech")
            if stray:
                archive.addfile(tarfile.TarInfo(stray))
        checksum = hashlib.md5((site / "dev-clean.tar.gz").read_bytes()).hexdigest()
        monkeypatch.setitem(librispeech.CHECKSUMS, "dev-clean", f"md5:{checksum}")
        return "--subset", "dev-clean", "--url", f"http://127.0.0.1:{server.server_port}"

    yield publish
    server.shutdown()
    server.server_close()


def test_librispeech_downloads_once_and_matches_an_existing_copy(folder, mirror):
    out, options = folder.path / "out", mirror()
    assert "100%" in command("librispeech", out, *options).stderr
    (folder.path / "site/dev-clean.tar.gz").unlink()
    command("librispeech", out, *options)
    trials = load_job(out).trials
    assert len(trials) == 8 and set(trials["gender"]) == {"f", "m"}
    command("librispeech", folder.path / "copy", "--source", folder.path / "site", *options)
    assert load_job(folder.path / "copy").trials.equals(trials)


def test_a_damaged_download_is_not_kept(folder, mirror):
    options = mirror()
    folder.text("site/dev-clean.tar.gz", "an error page")
    with pytest.raises(RunError, match="MD5"):
        command("librispeech", folder.path / "out", *options)
    assert not list((folder.path / "out").iterdir())


def test_an_archive_cannot_write_outside_its_folder(folder, mirror):
    with pytest.raises(InputError, match="stray"):
        command("librispeech", folder.path / "out", *mirror("LibriSpeech/../../stray"))
    assert not list(folder.path.rglob("stray"))
    assert not list((folder.path / "out/LibriSpeech").iterdir())
