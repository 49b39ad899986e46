import csv
import gzip
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from spkdask.cli import app
from spkdask.corpus import lists, pairs, read_scores, read_trials, score_warnings
from spkdask.errors import InputError

TRIALS = [["007", "NA", True], ["bob", "NA", False], ["bob", "t2", True]]
KALDI = "007 NA target\nbob NA nontarget\nbob t2 target\n"


def table(path, format=None):
    return read_trials(path, format).astype(object).to_numpy().tolist()


@pytest.mark.parametrize(
    "text",
    [
        KALDI,
        "\ufeff" + KALDI.replace("\n", "\r\n\r\n").rstrip(),
        KALDI.replace(" ", "\t\t"),
        KALDI.replace(" ", "\t", 2).replace("nontarget", "Non-Target"),
        KALDI.replace(" ", "; ") + ";;\n",
        "My list, second try\n# a comment\n" + KALDI + "# bob t3 target\n",
        "1 007 NA\n0 bob NA\n1 bob t2\n",
        '"007" "NA" TRUE\n"bob" "NA" FALSE\n"bob" "t2" TRUE\n',
        "007 NA Y\nbob NA N\nbob t2 Y\n",
        "007 NA +1\nbob NA -1\nbob t2 +1\n",
        "007 NA 1.5 target\nbob NA -2 nontarget\nbob t2 nan target\n",
        "007,NA,a,target,Y,N\nbob,NA,a,nontarget,Y,N\nbob,t2,b,target,N,N\n",
        "007 m NA A tgt eng\nbob m NA A imp eng\nbob m t2 B tgt rus\n",
        "model_id,segment_id,trial_status,1\n007,NA,target,N\nbob,NA,nontarget,Y\nbob,t2,target,Y\n",
        "speaker,model,test,verdict\nx,007,NA,genuine\ny,bob,NA,impostor\ny,bob,t2,genuine\n",
        "Trials,,\n,,\nTest ID,Model,Same?\nNA,007,1\nNA,bob,0\nt2,bob,1\n",
        "modelid\tsegmentid\tside\ttargettype\n007\tNA\ta\ttgt\nbob\tNA\t\timp\nbob\tt2\ta\ttgt\n",
    ],
)
def test_every_spelling_of_a_labelled_list_gives_the_same_trials(folder, text):
    assert table(folder.text("trials", text)) == TRIALS


@pytest.mark.parametrize(
    "text",
    ["007 NA\nbob NA\nbob t2\n", "007 M NA\nbob F NA\nbob F t2\n", "007,NA,A\nbob,NA,A\nbob,t2,B"],
)
def test_unlabelled_lists_have_no_target(folder, text):
    assert table(folder.text("trials", text)) == [trial[:2] for trial in TRIALS]


@pytest.mark.parametrize("text", ["NA 007 bob\nt2 bob\n", "NA 007\nNA bob\nt2 bob\n"])
def test_alizes_lists_are_read_only_when_named(folder, text):
    path = folder.text("trials.ndx", text)
    assert table(path, "alize") == [trial[:2] for trial in TRIALS]
    with pytest.raises(InputError, match='trials_format = "alize"'):
        read_trials(path)


def test_a_list_may_be_gzipped(folder):
    packed = gzip.compress(KALDI.encode())
    assert table(folder.text("trials.gz", packed)) == TRIALS
    with pytest.raises(InputError, match="not a whole gzip file"):
        read_trials(folder.text("trials.gz", packed[:-9]))


ids = st.text("ab7é話 ,'\"=/", min_size=1, max_size=6).map(lambda text: f"i{text}d")


@given(
    trials=st.dictionaries(st.tuples(ids, ids), st.booleans(), min_size=1),
    separator=st.sampled_from("\t;,"),
)
def test_any_ids_survive_a_csv_writer(tmp_path_factory, trials, separator):
    text = io.StringIO()
    rows = [[*pair, target] for pair, target in trials.items()]
    csv.writer(text, delimiter=separator).writerows(rows)
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(text.getvalue().encode())
    assert table(path) == rows


@pytest.mark.parametrize("separator", " ,")
def test_line_numbers_hold_across_blocks(folder, monkeypatch, separator):
    monkeypatch.setattr(lists, "BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(lists, "BLOCK_CELLS", 100)
    lines = [f"m{at % 7} t{at} target" if at % 10 else "" for at in range(1, 400)]
    lines[122], lines[344] = "m1 t1 maybe", "m1 t2"
    with pytest.raises(InputError) as caught:
        read_trials(folder.text("trials", "\n".join(lines).replace(" ", separator)))
    assert [text.split(", ")[1][:8] for text in caught.value.problems] == ["line 123", "line 345"]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("ann t9 traget\n" + KALDI, "line 1: 'ann t9 traget' is not a trial"),
        ("bob t9\n" + KALDI, "line 1"),
        (KALDI + "bob t2 nontarget\n", "line 4: .* a target on another line"),
        ("Ann Lee t1 target\nBob Day t1 nontarget\n", "tabs between the cells if ids hold spaces"),
        ('a,t1,target\n"b,t1,target\nc,t1,target\n', "line 2: a quotation mark"),
        (KALDI.encode("utf-16"), "save it as UTF-8"),
        ("é t target".encode("cp1252"), "save it as UTF-8"),
        ("a t1 H0\nb t1 H1\n", "no trial format"),
        ("a t1 f\nb t1 f\n", "may be a gender"),
        ("a t1 1\nb t1 0\nc t1 -1\n", "both 0 and -1"),
        ("a t1 1 0\nb t1 0 1\n", "no trial format"),
        ("model,test,is_impostor\na,t1,1\nb,t1,0\n", "'is_impostor' may hold the labels"),
        ("model,test,label,offset\na,t1,1,2.5\n", "'offset' may change which audio"),
        ("model,test,side\na,t1,1\n", "A or B as the side"),
        ("\n", "is empty"),
        ("# only this\n", "has no trials"),
    ],
)
def test_bad_lists_are_refused_with_their_cause(folder, text, fault):
    with pytest.raises(InputError, match=fault):
        read_trials(folder.text("trials", text))


def test_a_list_past_the_limit_is_refused_unparsed(folder):
    with pytest.raises(InputError, match="over the limit of 20,000,000"):
        read_trials(folder.text("trials", "a\n" * (pairs.MAX_TRIALS + 100)))


@pytest.mark.parametrize(
    "text",
    [
        "007 NA 1.5\nbob NA -0.25\nbob t2 nan\n",
        "bob t2 NaN\nbob NA -2.5e-1\nann t9 4\n007 t2 7\n007 NA 1.5\n007 NA 1.50\n",
        "1.5 007 NA\n-0.25 bob NA\nnan bob t2\n",
        "007 NA 1,5\nbob NA -0,25\nbob t2 nan\n",
        "Scores;;\nScore;Test;Model\n1,5;NA;007\n−0,25;NA;bob\nnan;t2;bob\n",
        "# model test cosine\n007 NA 1.5\nbob NA -0.25\nbob t2 nan\n",
        "007 NA target 1.5\nbob NA nontarget -0.25\nbob t2 target nan\n",
        "007 NA 1.5 1\nbob NA -0.25 0\nbob t2 nan 1\n",
        "1 007 NA 1.5\n0 bob NA -0.25\n1 bob t2 nan\n",
        "F 007 - NA 1.5\nF bob - NA -0.25\nF bob - t2 nan\n",
        "007 NA:A 1.5\nbob NA:A -0.25\nbob t2:B nan\n",
        "core core m 007 NA a t 1.5\ncore core m bob NA a f -0.25\ncore core m bob t2 b f nan\n",
        "M 007 1 NA 1.5\nM bob 0 NA -0.25\nM bob 0 t2 nan\n",
    ],
)
def test_every_form_of_score_file_gives_the_trials_scores(folder, text):
    scores = read_scores(folder.text("scores", text), read_trials(folder.text("trials", KALDI)))
    np.testing.assert_array_equal(scores, [1.5, -0.25, np.nan])


@pytest.mark.parametrize("text", ["1 10 3\n2 10 4\n", "3 1 10\n4 2 10\n"])
def test_numeric_ids_are_not_taken_for_scores(folder, text):
    trials = read_trials(folder.text("trials", "1 10 target\n2 10 nontarget\n"))
    assert read_scores(folder.text("scores", text), trials).tolist() == [3, 4]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("007 NA 1\nbob t2 2\n", "no score for 1 of the 3 trials, such as 'bob NA'"),
        ("007 NA 1\nbob NA 2\nbob t2 3\nbob NA 4\n", "lines 2 and 4: one trial has two scores"),
        ("007 NA high\nbob NA 2\nbob t2 3\n", "line 1: '007 NA high' is not a score"),
        ("007 NA 1\nbob NA -inf\nbob t2 3\n", "line 2: .* a finite number"),
        ("007 NA 1 target\nbob NA 2 target\nbob t2 3 target\n", "line 2: the label is not"),
        ("007 NA 1,234\nbob NA 2.5\nbob t2 3\n", "one decimal mark"),
        ("007,NA,0,53\nbob,NA,0,2\nbob,t2,1,25\n", "cannot tell which cell"),
        ("007 NA 0.5 0.7\nbob NA 0.1 0.2\nbob t2 0.3 0.4\n", "cannot tell which cell"),
    ],
)
def test_bad_score_files_are_refused_with_their_cause(folder, text, fault):
    with pytest.raises(InputError, match=fault):
        read_scores(folder.text("scores", text), read_trials(folder.text("trials", KALDI)))


def test_scores_that_look_like_distances_get_a_warning(folder):
    trials, distances = read_trials(folder.text("trials", KALDI)), np.array([0.2, 0.9, np.nan])
    assert "distances" in score_warnings("scores", distances, trials)[0]
    assert not score_warnings("scores", -distances, trials)


def test_evaluate_needs_no_trials_for_labelled_scores(folder):
    path = folder.text("scores", "a t 1 target\nb t 2 nontarget\nb u 0.5 target\na u 3 nontarget\n")
    result = CliRunner().invoke(app, ["evaluate", "--scores", path, "--json"])
    assert json.loads(result.stdout)["targets"] == 2 and "distances" in result.stderr
