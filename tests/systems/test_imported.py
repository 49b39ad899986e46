"""Another toolkit's vectors: every format gives the same numbers, and every fault has a name."""

import pickle
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spkdask import InputError
from spkdask.systems.imported import Imported
from spkdask.systems.steps import transformed

VECTOR = [1, -2.5, 0.125]
# As Kaldi's own writers, through kaldi-native-io 1.23, wrote VECTOR.
KALDI = {
    "float": b"\0BFV \4\3\0\0\0\0\0\x80?\0\0 \xc0\0\0\0>",
    "double": b"\0BDV \4\3\0\0\0\0\0\0\0\0\0\xf0?\0\0\0\0\0\0\4\xc0\0\0\0\0\0\0\xc0?",
    "row": b"\0BFM \4\1\0\0\0\4\3\0\0\0\0\0\x80?\0\0 \xc0\0\0\0>",
    "text": b" [ 1 -2.5 0.125 ]\n",
    "text row": b" [\n  1 -2.5 0.125 ]\n",
}


def binary(values):
    return b"\0BFV \4" + struct.pack(f"<i{len(values)}f", len(values), *values)


def written(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def looked_up(path, name):
    heard = {"id": np.frombuffer(name.encode(), np.uint8)}
    found = transformed(Imported(vectors=str(path)).steps(), heard, {})
    return found and found["vector"].tolist()


def refusal(path, ids=("a", "b")):
    system = Imported(vectors=str(path))
    with pytest.raises(InputError) as caught:
        system.check()
        system.require_ids(ids)
    assert path.name in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("form", KALDI)
def test_kaldis_forms_are_read_from_an_ark_and_through_an_scp(tmp_path, form):
    ark = written(
        tmp_path / "exp/x.ark", "é ".encode() + KALDI[form] + b"b " + binary([7, 8, 9]) + b"\n"
    )
    lines = f"\ufeffb {ark}:{5 + len(KALDI[form])}\r\n\r\nrenamed\texp/x.ark:3 \r\n"
    scp = written(tmp_path / "exp/x.scp", lines)
    assert looked_up(ark, "é") == looked_up(scp, "renamed") == [VECTOR]
    assert looked_up(ark, "b") == looked_up(scp, "b") == [[7, 8, 9]]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_an_npz_holds_one_matrix_or_an_array_for_each_id(tmp_path, save, order):
    vectors = np.array([[7, 8, 9], VECTOR], order=order)
    save(tmp_path / "matrix.npz", ids=["a", "x/b 1.wav"], vectors=vectors)
    save(tmp_path / "each.npz", **{"a": vectors[0], "x/b 1.wav": vectors[1:].astype(np.float16)})
    for name in ("matrix.npz", "each.npz"):
        assert looked_up(tmp_path / name, "x/b 1.wav") == [VECTOR]
        assert looked_up(tmp_path / name, "a") == [[7, 8, 9]]


def test_a_vector_of_zeros_is_a_recording_without_speech(tmp_path):
    assert looked_up(written(tmp_path / "x.ark", "a [ 0 0 ]\n"), "a") is None


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a [ 1 2 ]\n", "no vector for 'b' (its ids look like 'a')"),
        (b"a [ 1 2 ]\nb [ 1 2 3 ]\n", "'b' has 3 values and 'a' has 2"),
        (b"a [ 1 2 ]\nb [ 1 nan ]\n", "'b' holds NaN"),
        (b"a [ 1 2 ]\nb [ 1 1e99 ]\n", "'b' holds NaN, infinity or a huge value"),
        (b"a [ 1 2 ]\nb [ 1 2 ]\na [ 3 4 ]\n", "'a' twice"),
        (b"a [ 1,5 2 ]\n", "'1,5'"),
        (b"a [\n 1 2\n 3 4 ]\n", "one embedding for each recording"),
        (b"a " + binary([1, 2])[:-1], "ends inside"),
        (b"a " + binary([1] * 3000), "from 1 to 2,048 values"),
        (b"", "holds no vectors"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_faults_in_an_ark_are_named(tmp_path, content, message):
    assert message in refusal(written(tmp_path / "x.ark", content))


def test_commands_are_not_run_and_pickles_are_not_loaded(tmp_path):
    mark = tmp_path / "mark"

    class Touches:
        def __reduce__(self):
            return mark.touch, ()

    assert "never run" in refusal(written(tmp_path / "x.scp", f"a touch {mark} |\n"))
    assert "not one vector" in refusal(
        written(tmp_path / "x.ark", b"a PKL" + pickle.dumps(Touches()))
    )
    np.savez(tmp_path / "x.npz", ids=np.array([Touches()]), vectors=np.ones((1, 2)))
    assert "list of strings" in refusal(tmp_path / "x.npz")
    assert not mark.exists()


def test_faults_in_an_scp_or_npz_are_named(tmp_path):
    written(tmp_path / "x.ark", b"a " + binary(VECTOR))
    assert "line 2" in refusal(written(tmp_path / "lost.scp", "a x.ark:2\nb y.ark:2\n"))
    assert "'b'" in refusal(written(tmp_path / "stale.scp", "a x.ark:2\nb x.ark:5\n"))
    np.savez(tmp_path / "short.npz", ids=["a", "b"], vectors=np.ones((1, 3)))
    assert "(1, 3)" in refusal(tmp_path / "short.npz")
    np.savez(tmp_path / "frames.npz", a=np.ones((5, 3)))
    assert "shape (5, 3)" in refusal(tmp_path / "frames.npz")
    assert "not a zip" in refusal(written(tmp_path / "text.npz", "a [ 1 ]"))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 45), st.binary(max_size=3), st.integers(0, 45))
def test_a_damaged_ark_is_read_or_refused_but_never_crashes(tmp_path_factory, at, junk, end):
    whole = b"a " + KALDI["float"] + b"b " + KALDI["text"]
    path = written(tmp_path_factory.mktemp("ark") / "x.ark", whole[:at] + junk + whole[end:])
    try:
        assert np.isfinite(looked_up(path, "b")).all()
    except InputError as error:
        assert "x.ark" in str(error)


def test_the_key_follows_the_arks_behind_an_scp(tmp_path):
    system = Imported(vectors=str(written(tmp_path / "x.scp", "a x.ark:2\n")))
    recipes = []
    for values in ([1, 2], [3, 4], [1, 2]):
        written(tmp_path / "x.ark", b"a " + binary(values))
        recipes.append(system.steps()[0].recipe)
        assert looked_up(tmp_path / "x.scp", "a") == [values]
    assert recipes[0] == recipes[2] != recipes[1]


def test_a_process_holds_an_index_and_not_the_vectors(tmp_path):
    vectors = np.ones((2000, 512), np.float32)
    np.savez(tmp_path / "x.npz", ids=np.arange(2000), vectors=vectors)
    tracemalloc.start()
    assert looked_up(tmp_path / "x.npz", "1999") == [[1] * 512]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < vectors.nbytes / 4
