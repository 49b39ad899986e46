import gzip
import json

import pytest

PEOPLE = "id,path,speaker,role\ne,a.wav,ann,enrol\nt,b.wav,ann,test\n"


@pytest.fixture
def folder(folder):
    for name in ("a", "b", "clips/c", "clips/d"):
        folder.sound(f"{name}.wav")
    folder.sound("call.wav", seconds=4, channels=2)
    folder.text("people.csv", PEOPLE)
    return folder


def background(folder, path, columns="speaker start end channel"):
    rows = folder.load(manifest="people.csv", background=path).utterances
    return rows.loc[rows["role"] == "background", columns.split()].to_numpy().tolist()


def json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("offset,duration,side", "1,1.5,b"),
        ("begin,stop,channel", "1,2.5,1"),
        ("Start (s),End time,Duration,Channel,Side", "1,2.5,1.5,1,B"),
        ("seg_start_sec,dur,channel", "1.0,1.50,right"),
    ],
)
def test_other_names_for_a_segment_are_used(folder, headings, cells):
    path = folder.text("more.csv", f"file,spk_id,{headings}\ncall.wav,bob,{cells}\n")
    assert background(folder, path) == [["bob", 1, 2.5, 1]]


@pytest.mark.parametrize(
    ("headings", "cells", "fault"),
    [
        ("start_ms", "100", "'start_ms' may change which audio"),
        ("from,to", "0,1", "'from' may change which audio"),
        ("start,length", "0,1", "'length' may change which audio"),
        ("onset,offset", "0,1", "two columns 'start'"),
        ("start,stop,duration", "0,8000,1.0", "give times in seconds"),
        ("side", "1", "write A or B"),
        ("side,channel", "b,0", "in agreement"),
        ("role", "test", "in the job's background list"),
    ],
)
def test_a_column_that_may_change_the_audio_is_never_ignored(folder, headings, cells, fault):
    path = folder.text("more.csv", f"path,speaker,{headings}\nclips/c.wav,bob,{cells}\n")
    assert fault in folder.problems(manifest="people.csv", background=path)[0]


def test_ignored_columns_are_listed(folder):
    folder.text("people.csv", PEOPLE.replace("role", "role,Age,start_date,file"))
    folder.text("key", "model,test,label,language\nann,t,1,en\n")
    notes = folder.load(manifest="people.csv", trials="key").notes
    assert notes[0].endswith("people.csv: ignoring the columns 'Age', 'start_date', 'file'")
    assert notes[1].endswith("key: ignoring the columns 'language'")


def test_common_voice_is_read_as_it_comes(folder):
    path = folder.text(
        "validated.tsv",
        "client_id\tpath\tsentence\tgender\tsegment\n"
        'f0\tc.wav\t"An open quotation.\tfemale_feminine\t\n'
        'a9\td.wav\t"Yes," he said.\tdo_not_wish_to_say\t\n',
    )
    assert background(folder, path, "id speaker gender") == [
        ["c.wav", "f0", "f"],
        ["d.wav", "a9", ""],
    ]


def test_nemo_manifests_give_their_segments(folder):
    record = {"audio_filepath": "clips/c.wav", "offset": 0.25, "duration": 0.5, "label": 19}
    whole = {"audio_filepath": "clips/d.wav", "offset": 0, "duration": None, "label": "bob"}
    path = folder.text("train.json", json_lines(record, whole))
    assert background(folder, path, "speaker start seconds") == [["19", 0.25, 0.5], ["bob", 0, 1]]


RECORDING = {"id": "r", "sources": [{"type": "file", "channels": [0, 1], "source": "call.wav"}]}
SUPERVISION = {"id": "s", "recording_id": "r", "start": 1, "duration": 1.5, "channel": 1}
SUPERVISION |= {"speaker": "bob", "text": "hello"}
CUT = {"id": "c", "type": "MonoCut", "start": 0.5, "duration": 2, "channel": 1}
CUT |= {"recording": RECORDING, "supervisions": [SUPERVISION]}


def test_lhotse_manifests_give_their_supervisions(folder):
    folder.text("x_recordings.jsonl.gz", gzip.compress(json_lines(RECORDING)))
    path = folder.text("x_supervisions.jsonl.gz", gzip.compress(json_lines(SUPERVISION)))
    assert background(folder, path) == [["bob", 1, 2.5, 1]]
    assert background(folder, folder.text("cuts.jsonl", json_lines(CUT))) == [["bob", 1.5, 2.5, 1]]


@pytest.mark.parametrize(
    ("record", "fault"),
    [
        (CUT | {"recording": RECORDING | {"transforms": [{"name": "Speed"}]}}, "changed by Speed"),
        ({"id": "m", "type": "MixedCut", "tracks": []}, "MixedCut"),
        (RECORDING, "name the supervisions"),
        (SUPERVISION, "recordings beside them"),
        ([CUT], "not a JSON object"),
    ],
)
def test_lhotse_audio_that_is_not_part_of_a_file_is_refused(folder, record, fault):
    path = folder.text("cuts.jsonl", json_lines(record))
    assert fault in folder.problems(manifest="people.csv", background=path)[0]
