import shutil
import unicodedata

import pandas as pd
import pydantic
import pytest
import soundfile

from spkdask.corpus import CorpusSpec, inspect_audio, load, load_corpus, read_scores, read_utterance
from spkdask.hashing import digest

MANIFEST = """\
id,path,speaker,role,gender,start,end,channel
007,audio/a.wav,Zoé B,enrol,f,,,
e2,audio/b.wav,NA,enrol,m,0.5,1.5,
t1,audio/call.wav,Zoé B,test,,0,1.25,0
t 2,audio/call.wav,NA,test,m,,,1
b1,audio/é c.wav,other,background,,,,
"""


@pytest.fixture
def folder(folder):
    for name in ("a", "b", "é c"):
        folder.sound(f"audio/{name}.wav", seconds=2)
    folder.sound("audio/call.wav", seconds=2, channels=2, rate=16000)
    folder.text("corpus.csv", MANIFEST)
    return folder


def test_a_manifest_gives_sorted_rows_and_same_gender_trials(folder):
    corpus = folder.load(manifest="corpus.csv")
    rows = corpus.utterances
    assert rows["id"].tolist() == ["b1", "007", "e2", "t 2", "t1"]
    assert rows["model"].tolist() == ["", "Zoé B", "NA", "", ""]
    assert rows["gender"].tolist() == ["", "f", "m", "m", "f"]
    assert rows["channel"].tolist() == [-1, -1, -1, 1, 0]
    assert rows["seconds"].tolist() == [2, 2, 1, 2, 1.25]
    lengths = [len(read_utterance(row, sample_rate=8000)) for row in rows.itertuples()]
    assert lengths == [16000, 16000, 8000, 16000, 10000]
    assert corpus.trials.to_numpy().tolist() == [
        ["NA", "t 2", "NA", "m", True],
        ["Zoé B", "t1", "Zoé B", "f", True],
    ]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".5", ",5").replace(".25", ",25"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , ").replace("\n", "\n\n") + ",,,\n",
        lambda text: "Our corpus, March\n\n" + text.replace("id,path", "ID,Path ") + "# the end\n",
        lambda text: text.replace(",f,", ",Female,").replace("enrol", "Enroll"),
        lambda text: text.replace(",1\n", ",B\n").replace(",0\n", ",0.0\n").replace("/", "\\"),
        lambda text: text.replace("Zoé", unicodedata.normalize("NFD", "Zoé"), 1),
        lambda text: "\n".join(",".join(line.split(",")[::-1]) for line in text.splitlines()),
        lambda text: "\n".join(text.splitlines()[:1] + text.splitlines()[:0:-1]),
    ],
)
def test_a_resaved_manifest_gives_the_same_corpus(folder, resave):
    clean = folder.load(manifest="corpus.csv")
    resaved = folder.load(manifest=folder.text("resaved.csv", resave(MANIFEST)))
    pd.testing.assert_frame_equal(resaved.utterances, clean.utterances)
    pd.testing.assert_frame_equal(resaved.trials, clean.trials)


def test_every_problem_is_reported_at_once_with_its_line(folder):
    shutil.copy(folder.path / "audio/a.wav", folder.path / "copy.wav")
    folder.sound("low.wav", rate=4000)
    for name in "12345":
        folder.sound(f"{name}.wav")
    faults = {
        "x1,absent.wav,s,test": "absent.wav: no such file",
        "t1,1.wav,s,test": "'t1' is also at corpus.csv, line 4",
        "x2,2.wav,s,test,,0,9": "'x2' reaches 9 s",
        "x3,low.wav,s,test": "sampled at 4000 Hz",
        "x4,audio/call.wav,s,test": "state the channel",
        "x5,3.wav,NA,test,f": "give each speaker one gender",
        "x6,4.wav,NA,background": "'NA' is in the background",
        "#7,5.wav,s,train": "the role is 'train'",
        "x8,5.wav,s,test,,2,1": "start < end",
        "x9,5.wav,,enrol": "the speaker is empty",
        "y1,5.wav,s,test,,0,5,1,5": "9 cells under 8 headings",
        "y2,audio/b.wav,z,background,,1,2": "same audio as the enrol row at corpus.csv, line 3",
    }
    folder.text("corpus.csv", MANIFEST + "\n".join([*faults, "copy,copy.wav,s,test"]))
    folder.text(
        "trials", "Zoé B\tcopy\ttarget\nnobody\tt1\ttarget\nNA\tlost\ttarget\nNA\tcopy\timp"
    )
    problems = folder.problems(manifest="corpus.csv", trials="trials")
    expected = [(f"corpus.csv, line {at}:", fault) for at, fault in enumerate(faults.values(), 7)]
    expected += [
        ("trials, line 1:", "same audio"),
        ("trials, line 1:", "is a target, but model 'Zoé B' is speaker"),
        ("trials, line 2:", "'nobody' has no enrolment"),
        ("trials, line 3:", "'lost' is unknown"),
    ]
    for place, fault in expected:
        assert any(text.startswith(place) and fault in text for text in problems), fault
    assert len(problems) == len(expected)


def test_a_corpus_with_no_readable_audio_names_every_file(folder):
    problems = folder.problems(manifest="corpus.csv", audio_root="elsewhere")
    assert len(problems) == 4 and all("no such file" in problem for problem in problems)


@pytest.mark.parametrize(
    ("header", "fault"),
    [("chanel", "looks like 'channel'"), ("Gender", "two columns 'gender'")],
)
def test_a_doubtful_heading_is_not_ignored(folder, header, fault):
    folder.text("corpus.csv", MANIFEST.replace("channel", header))
    assert fault in folder.problems(manifest="corpus.csv")[0]


@pytest.mark.parametrize(
    ("test", "shared"),
    [("0.99,2,0", False), ("0,1,1", False), ("0.5,2,0", True), ("0.2,0.4,0", True)],
)
def test_only_overlap_in_one_channel_is_the_same_audio(folder, test, shared):
    rows = f"e,audio/call.wav,a,enrol,0,1,0\nt,audio/call.wav,a,test,{test}\n"
    folder.text("corpus.csv", "id,path,speaker,role,start,end,channel\n" + rows)
    if shared:
        assert "same audio" in folder.problems(manifest="corpus.csv")[0]
    else:
        assert len(folder.load(manifest="corpus.csv").trials) == 1


def test_unknown_speakers_and_genders_give_unlabelled_trials_against_everyone(folder):
    folder.text("corpus.csv", MANIFEST.replace("Zoé B,test", ",test"))
    trials = folder.load(manifest="corpus.csv").trials
    assert "target" not in trials
    assert trials.loc[trials["segment"] == "t1", "model"].tolist() == ["NA", "Zoé B"]


def test_default_trials_past_the_limit_are_refused(folder, monkeypatch):
    monkeypatch.setattr(load, "MAX_TRIALS", 1)
    assert "give a trial list" in folder.problems(manifest="corpus.csv")[0]


def test_audio_keys_follow_content_not_names(folder):
    def keys():
        return folder.load(manifest="corpus.csv").utterances["audio_key"]

    before = keys()
    assert before.is_unique
    (folder.path / "audio/a.wav").rename(folder.path / "audio/moved.wav")
    folder.text("corpus.csv", MANIFEST.replace("a.wav", "moved.wav"))
    folder.sound("audio/b.wav", seconds=3)
    assert (keys() != before).tolist() == [False, False, True, False, False]


def test_durations_keep_the_first_seconds(folder):
    more = [f"e{at},{folder.sound(f'{at}.wav')},NA,enrol\n" for at in (3, 4)]
    folder.text("corpus.csv", MANIFEST + "".join(more))
    rows = folder.load(manifest="corpus.csv", enrol_seconds=1.5, test_seconds=1.5).utterances
    expected = {"b1": 2, "007": 1.5, "e2": 1, "e3": 0.5, "t 2": 1.5, "t1": 1.25}
    assert dict(zip(rows["id"], rows["seconds"], strict=True)) == expected
    for row in rows.itertuples():
        assert len(read_utterance(row, sample_rate=8000)) == 8000 * row.seconds


def test_one_corpus_can_be_shortened_several_ways(folder):
    whole = folder.load(manifest="corpus.csv")
    before = whole.utterances.copy()
    for enrol, test in ((0.5, None), (None, 1.5)):
        loaded = folder.load(manifest="corpus.csv", enrol_seconds=enrol, test_seconds=test)
        pd.testing.assert_frame_equal(whole.shortened(enrol, test).utterances, loaded.utterances)
    pd.testing.assert_frame_equal(whole.utterances, before)
    row = loaded.utterances.set_index("id").loc["t 2"]
    assert row["audio_key"] == digest(row["digest"], float("nan"), 1.5, 1)


@pytest.mark.parametrize("role", ["test", "background"])
def test_a_lossless_copy_is_a_leak(folder, role):
    folder.sound("copy.flac", soundfile.read(folder.path / "audio/a.wav", dtype="int16")[0])
    folder.text("corpus.csv", MANIFEST + f"copy,copy.flac,new,{role}\n")
    (problem,) = folder.problems(manifest="corpus.csv")
    assert "same audio" in problem


def test_audio_may_be_described_by_a_table_in_batches_and_upsampled(folder, monkeypatch):
    monkeypatch.setattr(load, "INSPECTED_AT_ONCE", 3)
    spec = CorpusSpec(manifest=str(folder.path / "corpus.csv"))
    corpus = load_corpus(
        spec,
        sample_rate=16000,
        upsample=True,
        inspect=lambda paths: pd.DataFrame(map(inspect_audio, paths)),
    )
    pd.testing.assert_frame_equal(corpus.utterances, folder.load(manifest="corpus.csv").utterances)
    assert corpus.utterances["sample_rate"].tolist() == [8000, 8000, 8000, 16000, 16000]


@pytest.mark.parametrize(
    ("labels", "fault"), [("0110", "inverted"), ("1101", "line 2: is a target, but")]
)
def test_labels_must_agree_with_the_speakers(folder, labels, fault):
    pairs = ["NA\tt 2", "NA\tt1", "Zoé B\tt 2", "Zoé B\tt1"]
    folder.text("key", "".join(map("{}\t{}\n".format, pairs, labels)))
    (problem,) = folder.problems(manifest="corpus.csv", trials="key")
    assert fault in problem


def test_a_prefix_that_makes_everyone_one_speaker_is_refused(folder):
    for name in ("a/1", "a/2", "b/1"):
        folder.sound(f"top/wav/{name}.wav")
    folder.text("key", "1 wav/a/1.wav wav/a/2.wav\n0 wav/a/1.wav wav/b/1.wav\n")
    assert "the one speaker 'wav'" in folder.problems(trials="key", audio_root="top")[0]
    assert "name top/wav" in folder.problems(manifest="corpus.csv", background="top")[0]


@pytest.mark.parametrize(
    "key",
    [
        "modelid segmentid side\nann call a\nann call b\nann other b\n",
        "ann f call A\nann f call B\nann f other B\n",
        "ann f tel/call.sph:A\nann f tel/call.sph:B\nann f tel/other.sph:B\n",
        "ann,call,a,target,Y,N\nann,call,b,nontarget,Y,N\nann,other,b,target,N,N\n",
    ],
)
def test_a_trials_side_chooses_the_channel(folder, key):
    folder.sound("other.wav", channels=2)
    rows = "e,audio/a.wav,ann,enrol\ncall,audio/call.wav,ann,test\nother,other.wav,ann,test"
    folder.text("corpus.csv", f"id,path,speaker,role,channel\n{rows}")
    corpus = folder.load(manifest="corpus.csv", trials=folder.text("key", key), channel="A")
    assert corpus.trials["segment"].tolist() == ["call:A", "call:B", "other"]
    tests = corpus.utterances[["id", "speaker", "channel"]].to_numpy().tolist()[1:]
    assert tests == [["call:A", "", 0], ["call:B", "", 1], ["other", "ann", 1]]
    scores = folder.text("scores", "ann other b 3\nann call b 2\nann call a 1\n")
    assert read_scores(scores, corpus.trials).tolist() == [1, 2, 3]
    folder.text("corpus.csv", f"id,path,speaker,role,channel\n{rows},A")
    assert "names side B of 'other'" in folder.problems(manifest="corpus.csv", trials="key")[0]


def test_a_side_may_have_its_own_row(folder):
    folder.text("corpus.csv", MANIFEST.replace("t1,", "call-A,").replace("t 2,", "call_b,"))
    corpus = folder.load(manifest="corpus.csv", trials=folder.text("key", "NA call a\nNA call b"))
    assert corpus.trials["segment"].tolist() == ["call-A", "call_b"]


def test_a_voxceleb_list_needs_no_manifest(folder):
    for name in ("wav/id1/x/1", "wav/id1/y/2", "wav/id2/z/1", "dev/id3/w/1"):
        folder.sound(f"{name}.wav")
    folder.text("list.txt", "1 id1/x/1.wav id1/y/2.wav\n0 id1/y/2.wav id2/z/1.wav\n")
    corpus = folder.load(trials="list.txt", audio_root="wav", background="dev")
    assert corpus.utterances[["role", "speaker", "session", "model"]].to_numpy().tolist() == [
        ["background", "id3", "w", ""],
        ["enrol", "id1", "x", "id1/x/1.wav"],
        ["enrol", "id1", "y", "id1/y/2.wav"],
        ["test", "id1", "y", ""],
        ["test", "id2", "z", ""],
    ]
    assert corpus.trials["test_speaker"].tolist() == ["id1", "id2"]


@pytest.mark.parametrize(
    "table", [{}, {"manifests": "a"}, {"trials": "a", "channel": "C"}, {"enrol": "a"}]
)
def test_a_bad_table_is_refused(table):
    with pytest.raises(pydantic.ValidationError):
        CorpusSpec(**table)


def test_real_speech_gives_its_listed_trials_by_default(shared_corpus):
    spec = CorpusSpec(manifest="corpus.csv").resolved(str(shared_corpus))
    trials = load_corpus(spec, sample_rate=8000).trials
    labels = trials["target"].map({True: "target", False: "nontarget"})
    made = {" ".join(row) for row in zip(trials["model"], trials["segment"], labels, strict=True)}
    assert made == set((shared_corpus / "trials.txt").read_text().splitlines())
