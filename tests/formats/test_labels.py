import pytest

from earmark.errors import EarmarkWarning, FormatError
from earmark.formats.labels import read_enrolments, read_speakers, write_map

MODELS = {"m1": ["u1", "u 2"], "m2": ["u3"]}


@pytest.mark.parametrize(
    "text",
    [
        "m1 u1 u\\x202\nm2 u3\n",
        "m1,u1,u 2\nm2,u3,\n",
        "Speaker,Clip 1,Clip 2,Notes\nm1,u1,u 2,loud\nm2,u3\n",
        "model,clip,path\nm1,u1,a.wav\nm1,u 2,b.wav\nm2,u3,c.wav\n",
        "modelid\tsegmentid\tside\nm1\tu1\ta\nm2\tu3\ta\nm1\tu 2\ta\n",
        "Enrolments\r\nFile;Speaker\r\nu1;m1\r\nu 2;m1\r\nu3;m2\r\n",
    ],
)
def test_enrolment_maps(tmp_path, text):
    (tmp_path / "map").write_bytes(text.encode())
    assert read_enrolments(tmp_path / "map") == MODELS
    write_map(tmp_path / "map", MODELS)
    assert read_enrolments(tmp_path / "map") == MODELS


@pytest.mark.parametrize(
    "text", ["u1 al\nu2 'Zoë B'\n", "spk,utt\nal,u1\nZoe\u0308\xa0B,u2\n", "u1\tal\nu2\tZoë B\nu1\tal"]
)
def test_speakers(tmp_path, text):
    (tmp_path / "utt2spk").write_bytes(text.encode())
    assert read_speakers(tmp_path / "utt2spk") == {"u1": "al", "u2": "Zoë B"}


def test_a_row_of_totals_is_no_clip(tmp_path):
    (tmp_path / "list").write_text("clip;speaker\nu1;1001\ntotal;al\nTotal;1001\n")
    with pytest.warns(EarmarkWarning, match="line 4: took 'Total;1001' for a row of totals"):
        assert read_speakers(tmp_path / "list") == {"u1": "1001", "total": "al"}


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_enrolments, "model,gender\nm1,f\nm2,m\n", "line 1: the header 'model,gender' names no clip column"),
        (read_speakers, "clip accent\nu1 scots\n", "line 1.*names no speaker column"),
        (read_enrolments, "model,clip\n", "nothing below"),
        (read_speakers, "clip,speaker\nu1,al\nu2,#N/A\n", "line 3: has #N/A as its speaker"),
        (read_speakers, "clip,speaker\nu1,al\n#REF!,\n", "line 3: has #REF! as its clip"),
    ],
)
def test_a_spreadsheets_faults_are_named(tmp_path, read, text, message):
    (tmp_path / "list").write_text(text)
    with pytest.raises(FormatError, match=message):
        read(tmp_path / "list")


def test_a_clip_has_one_speaker(tmp_path):
    (tmp_path / "utt2spk").write_text("u1 al\nu1 bo\n")
    with pytest.raises(FormatError, match="line 2: gives u1 to bo after al"):
        read_speakers(tmp_path / "utt2spk")
