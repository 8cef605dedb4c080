import csv
import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from earmark import Gallery, Model, read_embeddings
from earmark.audio.reading import read
from earmark.formats.rttm import read_rttm
from tests.audio.media import OTHER, RATE, SPEECH, ffmpeg, likeness, sndfile
from tests.service.serving import JOHN, JOHN_2, LJ, ODD_NAME, TALK, post, upload


@pytest.fixture
def printed(earmark, tmp_path, monkeypatch):
    """Run the command line beside copies of the clips, so that it calls them what the service does."""
    for clip in JOHN, JOHN_2, LJ:
        shutil.copy(clip, tmp_path)
    (tmp_path / TALK[0]).write_bytes(TALK[1])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EARMARK_MODEL", "builtin")
    return lambda *words: [json.loads(line) for line in earmark(*words, "--json").out.splitlines()]


def nearly(result):
    """Tapes of other lengths round differently."""
    if isinstance(result, dict):
        return {key: nearly(value) for key, value in result.items()}
    if isinstance(result, list):
        return list(map(nearly, result))
    return pytest.approx(result, abs=0.05, rel=0.02) if isinstance(result, float) else result


def test_results_are_the_command_lines(client, printed):
    path, john, lj = client.gallery.path, upload(JOHN_2), upload(LJ)
    enrolled = post(client, "/enroll", name="John", audio=[upload(JOHN), upload(JOHN)], check_voices=False).json()
    assert [enrolled] == printed("enroll", "other.db", "John", JOHN.name, JOHN.name)
    post(client, "/enroll", name="LJ", audio=lj)
    assert client.get("/people").json() == printed("gallery", "list", path)
    assert post(client, "/people/clips", name="John").json() == printed("gallery", "list", path, "John")
    for answer, words in [
        (post(client, "/verify", a=john, b=lj), ["verify", john[0], lj[0]]),
        (
            post(client, "/verify", a=john, b=TALK, a_start=1, b_end=9, multi_speaker=True, false_accepts=0.2),
            f"verify {john[0]} talk.wav --start 1 --start 0 --end 9 --multi-speaker --false-accepts=.2".split(),
        ),
        (post(client, "/people/verify", name="John", audio=john), ["verify", "--gallery", path, "John", john[0]]),
        (post(client, "/identify", audio=john), ["identify", path, john[0]]),
        (
            post(client, "/identify", audio=TALK, multi_speaker=True, runners_up=0),
            ["identify", path, "talk.wav", "--multi-speaker", "--runners-up", 0],
        ),
        (post(client, "/diarize", audio=TALK, speakers=2), ["diarize", "talk.wav", "--gallery", path, "--speakers", 2]),
        (post(client, "/diarize", audio=TALK, names=False, start=6), ["diarize", "talk.wav", "--start", 6]),
    ]:
        assert [answer.json()] == nearly(printed(*words)), words
    made = post(client, "/embed", audio=john, vad=False).json()
    (line,) = printed("embed", john[0], "--no-vad", "-o", "out.npz")
    stored = read_embeddings("out.npz")[0]
    assert np.corrcoef(made.pop("vector"), stored.vector)[0, 1] > 0.999
    assert made == nearly(line | {"extractor": stored.extractor, "clip": stored.clip_hash})


def test_people_are_renamed_merged_and_forgotten(client):
    assert post(client, "/identify", audio=upload(JOHN)).json()["name"] is None
    for name, clip in ("Ann", JOHN), ("Bob", JOHN_2), ("Cy", LJ):
        post(client, "/enroll", name=name, audio=upload(clip))
    refused = post(client, "/people/rename", name="Ann", new_name="Bob")
    assert refused.status_code == 422 and refused.json()["detail"].startswith("people.db: already has Bob")
    assert post(client, "/people/rename", name="Ann", new_name="Bob", merge=True).status_code == 204
    assert post(client, "/identify", audio=upload(JOHN)).json()["name"] == "Bob"
    assert post(client, "/people/forget", name="Bob", clip=JOHN.name).status_code == 204
    assert [each["source"] for each in post(client, "/people/clips", name="Bob").json()] == [JOHN_2.name]
    assert post(client, "/people/forget", name="Bob").status_code == 204
    assert "Bob" not in post(client, "/identify", audio=upload(JOHN_2)).text
    unknown = post(client, "/people/verify", name="Bob", audio=upload(JOHN))
    assert unknown.status_code == 404 and "nobody named Bob" in unknown.json()["detail"]
    Gallery(client.gallery.path).rename("Cy", "Di")  # As another program would.
    assert post(client, "/identify", audio=upload(LJ)).json()["name"] == "Di"


def test_a_speaker_of_a_diarized_recording_is_enrolled_by_their_voice(client):
    speakers = post(client, "/diarize", audio=TALK, speakers=2, voices=True).json()["speakers"]
    ticket = speakers[1]["voice"]
    assert post(client, "/enroll", name="John", voice=ticket).json() == {"name": "John", "added": 1, "repeated": 0}
    assert post(client, "/diarize", audio=TALK, speakers=2).json()["speakers"][1]["speaker"] == "John"
    for forged in ticket[:-9] + "A" + ticket[-9:], ticket.partition(".")[2], "é.é":
        assert post(client, "/enroll", name="Ann", voice=forged).status_code == 422
    assert post(client, "/enroll", name="Ann").status_code == 422 and list(client.gallery) == ["John"]


def test_a_name_stays_text_in_json_rttm_and_csv(client, tmp_path):
    assert post(client, "/enroll", name=ODD_NAME, audio=upload(JOHN)).json()["name"] == ODD_NAME
    found = post(client, "/diarize", audio=("my call.flac", JOHN.read_bytes()), speakers=1)
    assert found.headers["content-type"] == "application/json" and found.headers["x-content-type-options"] == "nosniff"
    (tmp_path / "x.rttm").write_bytes(client.post("/rttm", json=found.json()).content)
    assert {len(line.split()) for line in (tmp_path / "x.rttm").read_text().splitlines()} == {10}
    assert {turn.speaker for turn in read_rttm(tmp_path / "x.rttm")["my call"]} == {ODD_NAME}
    assert list(csv.reader(io.StringIO(client.get("/people.csv").text)))[1][0] == f"'{ODD_NAME}"


BAD = {
    "empty": b"",
    "text": b"hello " * 100,
    "silence": sndfile("WAV", samples=np.zeros(RATE)),
    "NaN": sndfile("WAV", "FLOAT", samples=np.full(RATE, np.nan)),
    "video": ffmpeg("mp4", None, video_seconds=1),
    "call": sndfile("NIST", rate=8000, samples=np.stack([SPEECH, OTHER], 1)),
}


@pytest.mark.parametrize("kind", BAD)
def test_bad_audio_gets_the_command_lines_message(client, kind, printed, earmark, tmp_path):
    (tmp_path / "bad.wav").write_bytes(BAD[kind])
    bad, message = ("bad.wav", BAD[kind]), earmark("verify", "bad.wav", "bad.wav").err
    answers = [post(client, route, audio=bad) for route in ("/identify", "/embed")]
    answers += [post(client, "/verify", a=upload(JOHN), b=bad), post(client, "/enroll", name="Ann", audio=bad)]
    answers += [post(client, route, audio=bad) for route in ("/diarize", "/mp3") if kind != "silence"]
    assert {(each.status_code, f"error: {each.json()['detail']}\n") for each in answers} == {(422, message)}


def test_warnings_come_with_the_result(client):
    cut = "cut.wav", sndfile("WAV")[:-20000]
    assert post(client, "/embed", audio=cut).json()["warnings"][0].startswith("cut.wav: is cut off")
    assert "warnings" not in post(client, "/embed", audio=upload(JOHN)).json()
    enrolled = post(client, "/enroll", name="Ann", audio=[("empty.wav", b""), upload(JOHN)]).json()
    assert enrolled["added"] == 1 and "empty.wav: is empty" in enrolled["warnings"][0]
    assert "also enrolled as Ann" in post(client, "/enroll", name="Bob", audio=upload(JOHN)).json()["warnings"][0]
    assert "seems to hold" in "".join(post(client, "/enroll", name="Cy", audio=TALK).json()["warnings"])


WHOLE = [sndfile("FLAC", samples=SPEECH[:RATE]), ffmpeg("webm", "libopus", 48000, SPEECH[:RATE], live="1")]
WHOLE += [ffmpeg("ipod", "aac", samples=SPEECH[:RATE]), ffmpeg("adts", "aac", samples=SPEECH[:RATE])]


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    st.sampled_from(range(len(WHOLE))),
    st.lists(st.tuples(st.integers(-700, 700), st.integers(0, 255)), max_size=20),
    st.text(min_size=1) | st.sampled_from(["..", "/", "..wav", "a\0b", "x" * 999]),
)
def test_no_garbled_file_or_name_is_the_services_failure(client, kind, changes, name):
    content = bytearray(WHOLE[kind])
    for place, value in changes:
        content[place] = value
    assert post(client, "/diarize", audio=(name, bytes(content))).status_code in (200, 400, 413, 422)


def test_a_misspelt_or_misplaced_option_is_refused(client):
    pair = {"a": upload(JOHN), "b": upload(LJ)}
    for route, fields, cause in [
        ("/verify", {"false_accept": 0.001}, "false_accept: is not a field"),
        ("/verify?false_accepts=0.001", {}, "has a query"),
        ("/verify", {"false_accepts": "nan"}, "false_accepts: "),
        ("/verify", {"a_start": 3, "a_end": 2}, "The end is 2.0"),
    ]:
        answer = post(client, route, **pair, **fields)
        assert answer.status_code == 422 and cause in answer.json()["detail"]


def test_audio_is_converted_for_browsers(client):
    answer = post(client, "/mp3", audio=("call.sph", BAD["call"]), channel=2)
    assert (
        answer.headers["content-type"] == "audio/mpeg" and likeness(read(io.BytesIO(answer.content), RATE), OTHER) > 0.8
    )


def test_a_model_without_a_calibration_decides_nothing_and_a_lost_gallery_is_not_the_clients_fault(serve, model):
    plain = Model(replace(model.data, calibration=None))
    plain.embedders = model.embedders
    client = serve(model=plain)
    answer = post(client, "/verify", a=upload(JOHN), b=upload(JOHN))
    assert answer.status_code == 409 and "no calibration" in answer.json()["detail"]
    assert post(client, "/embed", audio=upload(JOHN)).status_code == 200
    client.gallery.path.write_bytes(b"damaged" * 999)
    assert client.get("/people").status_code == 503
