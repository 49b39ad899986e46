import os
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import fsspec
import numpy as np
import pytest
import soxr
from pydantic import ValidationError

import spkdask
from spkdask.corpus.audio import read_audio
from spkdask.errors import InputError
from spkdask.systems.embedding import Embedding, network, runtime
from spkdask.systems.embedding.focus import clearest_frames
from spkdask.systems.hybrid import Hybrid
from spkdask.systems.plda import covariances, scatter, unit
from spkdask.systems.steps import transformed
from tests.frontend.test_filterbank import kaldi_filterbank
from tests.systems.tiny_network import write_network


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_network(tmp_path_factory.mktemp("network") / "tiny.onnx")


@pytest.fixture(scope="module")
def speech(manifest):
    return read_audio(manifest.path[manifest.role == "test"].iloc[0], sample_rate=8000)


def vector(samples, **options):
    system = Embedding(**{"backend": "cosine"} | options)
    return transformed(system.steps(), {"samples": samples}, {})["vector"][0]


def as_exported(path, features):
    session = runtime.onnxruntime().InferenceSession(path, providers=["CPUExecutionProvider"])
    features = (features - features.mean(axis=0)).astype(np.float32)
    return session.run(None, {"feats": features[None]})[0][0]


def operators(model):
    import onnx

    return {node.op_type for node in onnx.load_model_from_string(model).graph.node}


@pytest.mark.parametrize(
    ("frontend", "window", "scale"), [("3d-speaker", "povey", 1), ("wespeaker", "hamming", 2**15)]
)
@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_a_plain_vector_is_what_the_networks_makers_get(
    tiny, speech, frontend, window, scale, rate
):
    samples = soxr.resample(speech, 8000, rate)
    wide = samples if rate == 16000 else soxr.resample(samples, rate, 16000)
    expected = as_exported(tiny, kaldi_filterbank(wide * scale, window))
    ours = vector(samples, network=tiny, frontend=frontend, sample_rate=rate, precision="float32")
    np.testing.assert_allclose(ours, expected, atol=2e-3 * expected.max())


@pytest.mark.parametrize("frames", [30, 49, 50, 51, 100, 333])
def test_masks_by_segment_are_exact_at_any_length(tiny, frames):
    features = np.random.default_rng(frames).normal(0, 3, (frames, 80)).astype(np.float32)
    loaded = network.load_network(tiny, "float32")
    assert "AveragePool" not in operators(loaded._session._model_bytes)
    np.testing.assert_allclose(
        np.maximum(loaded.embed(features), 0), as_exported(tiny, features), atol=1e-4
    )


def test_eight_bits_are_the_default_and_stay_close(tiny, speech):
    rounded, exact = vector(speech, network=tiny), vector(speech, network=tiny, precision="float32")
    assert 0.999 < unit(rounded) @ unit(exact) < 1
    kinds = operators(network.load_network(tiny, "int8")._session._model_bytes)
    assert {"QLinearConv", "QLinearAdd"} <= kinds
    assert "BatchNormalization" not in kinds


def test_a_network_that_rounding_ruins_runs_in_floating_point(tmp_path, speech):
    path = write_network(tmp_path / "awkward.onnx", outlier=1e4)
    assert network.load_network(path, "int8").precision == "float32"
    exact = vector(speech, network=path, precision="float32")
    np.testing.assert_array_equal(vector(speech, network=path), exact)


def test_a_trained_back_end_sees_what_a_last_rectifier_would_hide(tiny, tmp_path, speech):
    whole = vector(speech, network=tiny, backend="wccn", scale=1, focus=False)
    assert whole.min() < 0
    np.testing.assert_array_equal(vector(speech, network=tiny), np.maximum(whole, 0))
    linear = write_network(tmp_path / "linear.onnx", rectified=False)
    np.testing.assert_array_equal(vector(speech, network=linear), whole)


def test_focus_makes_a_vector_the_same_at_any_level_and_with_any_pauses(tiny, speech):
    def gap(changed, **options):
        first, second = (vector(x, network=tiny, **options) for x in (speech, changed))
        return np.linalg.norm(first - second) / np.linalg.norm(first)

    assert gap(speech / 256, focus=True) < 1e-3 < gap(speech / 256)
    paused = np.pad(speech, 2 * len(speech))
    assert gap(paused, focus=True) < gap(paused) / 3


def test_the_clearest_frames_are_those_of_the_loudest_talker():
    powers = np.random.default_rng(0).exponential(1, (1000, 80)).astype(np.float32)
    powers[:, :10] *= 1000  # a steady rumble, louder than anyone
    powers[100:300, 30:] *= 1e9
    powers[600:700, 30:] *= 1e5
    kept = clearest_frames(powers)
    assert kept[100:300].all()
    assert not kept[320:].any()


def test_the_network_never_sees_over_a_minute(tiny, speech, monkeypatch):
    short, lengths, run = vector(speech, network=tiny), [], network.Network._run
    monkeypatch.setattr(
        network.Network, "_run", lambda *given: lengths.append(len(given[2])) or run(*given)
    )
    long = vector(np.resize(speech, 150 * 8000), network=tiny)
    assert len(lengths) == 3
    assert max(lengths) <= 6000
    assert unit(long) @ unit(short) > 0.999


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(16000), np.sin(np.arange(900))])
def test_without_speech_there_is_no_vector(tiny, samples):
    steps = Embedding(network=tiny).steps()
    assert transformed(steps, {"samples": samples.astype(np.float32)}, {}) is None


def test_a_network_is_loaded_once_and_keyed_by_its_content(tiny, tmp_path):
    copy = tmp_path / "copy.onnx"
    copy.write_bytes(Path(tiny).read_bytes())
    recipe = Embedding(network=tiny).steps()[0].recipe
    assert network.load_network(str(copy), "int8") is network.load_network(tiny, "int8")
    assert Embedding(network=str(copy), backend="plda").steps()[0].recipe == recipe
    write_network(copy, seed=1)
    assert network.load_network(str(copy), "int8") is not network.load_network(tiny, "int8")
    assert Embedding(network=str(copy)).steps()[0].recipe != recipe


def test_wccn_counts_a_share_of_the_variance_between_speakers_as_within():
    rng = np.random.default_rng(0)
    voices = rng.normal(size=(40, 1, 6)) @ rng.normal(size=(6, 6))
    vectors = unit(voices + rng.normal(size=(40, 5, 6)) @ rng.normal(0, 0.3, (6, 6)))
    system = Embedding(network="unused", ridge=0, session_share=0.7)
    state = system._basis("lda", scatter(vectors))
    mean, within, between = covariances(scatter(vectors))
    whitener = np.linalg.cholesky(np.linalg.inv(within + 0.7 * between))
    expected = unit((vectors[:, 0] - mean) @ whitener)
    found = np.array([system.vector({"vector": own[:1]}, state) for own in vectors])
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)


FAULTS = {
    "no such file": (lambda path: None, "check the path"),
    "empty": (lambda path: path.write_bytes(b""), "WeSpeaker"),
    "a web page": (lambda path: path.write_text("<!doctype html>"), "WeSpeaker"),
    "cut short": (lambda p: p.write_bytes(Path(write_network(p)).read_bytes()[:9000]), "WeSpeaker"),
    "40 bands": (partial(write_network, shape=(1, "frames", 40)), "80"),
    "fixed length": (partial(write_network, shape=(1, 200, 80)), "any number of frames"),
    "unpooled": (partial(write_network, pooled=False), "WeSpeaker"),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("kind", [Embedding, Hybrid])
def test_check_names_a_wrong_file_and_the_remedy(kind, fault, tmp_path):
    write, remedy = FAULTS[fault]
    write(path := tmp_path / "wrong.onnx")
    with pytest.raises(InputError, match=rf"wrong\.onnx: .*{remedy}"):
        kind(network=str(path)).check()


def test_without_the_extra_check_names_it_and_downloads_nothing(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setattr(runtime, "onnxruntime", runtime.onnxruntime.__wrapped__)
    with pytest.raises(InputError, match=r"install spkdask\[onnx\]"):
        Embedding(network="memory://absent.onnx").check()


def test_telemetry_is_off_before_the_runtime_is_imported():
    program = """
import os, sys
from spkdask.systems.embedding import runtime
def audit(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(audit)
runtime.onnxruntime()
"""
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment) == b"1\n"


def test_a_url_is_downloaded_once(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("SPKDASK_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=Path(tiny).parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        site = f"http://127.0.0.1:{server.server_port}"
        try:
            Embedding(network=f"{site}/tiny.onnx").check()
            with pytest.raises(InputError, match=r"absent\.onnx: cannot be downloaded \(404"):
                Embedding(network=f"{site}/absent.onnx").check()
        finally:
            server.shutdown()
    fsspec.filesystem("memory").put_file(tiny, "tiny.onnx")
    for url in (f"{site}/tiny.onnx", "memory://tiny.onnx"):
        assert Embedding(network=url).file_key("network") == Embedding(network=tiny).file_key(
            "network"
        )
    assert len(list(tmp_path.rglob("*.*"))) == 2


@pytest.fixture(scope="module")
def rows(manifest):
    """A small corpus of one gender, which is quick to train on."""
    return manifest[manifest.gender == "f"].groupby(["role", "speaker"]).head(2)


@pytest.fixture(scope="module")
def run(tiny, rows, local_cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    (copy := folder / "tiny.onnx").write_bytes(Path(tiny).read_bytes())
    rows.to_csv(folder / "corpus.csv", index=False)
    systems = {
        "hybrid": {"network": copy, "sparse_weight": 0.4},
        "embedding": {"network": copy},
        "plain": {"kind": "embedding", "network": copy, "backend": "cosine"},
        "robust": {},
    }
    job = {"corpus": {"manifest": folder / "corpus.csv"}, "systems": systems}
    spkdask.run(job, folder / "run", local_cluster, progress=False)
    return folder / "run"


def test_a_plain_score_is_the_cosine_with_the_mean_unit_vector(run, tiny, rows):
    results = spkdask.open_results(run).sel(system="plain").squeeze().isel(trial=0)
    own = rows[(rows.role == "enrol") & (rows.speaker == results.claimed_speaker.item())]
    paths = [*rows.path[rows.id == results.segment.item()], *own.path]
    test, *enrolled = (unit(vector(read_audio(p, sample_rate=8000), network=tiny)) for p in paths)
    assert float(results.score) == pytest.approx(test @ unit(np.mean(enrolled, axis=0)), abs=1e-6)


def test_hybrid_is_the_weighted_sum_of_its_parts_and_tells_voices_apart(run):
    results = spkdask.open_results(run)
    hybrid, *parts = results.score.sel(system=["hybrid", "embedding", "robust"]).values
    np.testing.assert_allclose(hybrid, 0.6 * parts[0] + 0.4 * parts[1], atol=1e-5)
    assert results.eer.sel(system="hybrid").item() < 0.3


def test_an_exported_hybrid_carries_its_network_and_scores_as_the_run_did(run, rows, tmp_path):
    moved = spkdask.export(run, "hybrid", tmp_path / "model").rename(tmp_path / "moved")
    assert Path(spkdask.load(moved).parts["network"].system.network).parent == moved
    trial = spkdask.open_results(run).sel(system="hybrid").squeeze().isel(trial=0)
    own = rows[(rows.role == "enrol") & (rows.speaker == trial.claimed_speaker.item())]
    verifier = spkdask.Verifier(moved)
    verifier.enrol("ann", own.path.tolist(), gender=own.gender.iloc[0])
    decision = verifier.verify("ann", rows.path[rows.id == trial.segment.item()].item())
    assert decision.score == pytest.approx(float(trial.score), abs=1e-2)


@pytest.mark.parametrize(
    "system", [Hybrid(network="n", frontend="wespeaker"), Embedding(network="n", backend="cosine")]
)
def test_a_saved_table_gives_the_same_system(system):
    again = type(system)(**system.table())
    assert (again.model_dump(), again.parts()) == (system.model_dump(), system.parts())


def test_hybrid_refuses_an_option_that_it_would_ignore():
    with pytest.raises(ValidationError, match="augment is not an option of hybrid"):
        Hybrid(network="n", augment=2)
