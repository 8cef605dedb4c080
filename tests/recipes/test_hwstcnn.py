import json
from pathlib import Path

import numpy as np
import pytest
import soundfile

from earmark.formats.clip import Clip
from earmark.metrics.bootstrap import mean_over_speakers
from earmark.recipes.corpora import read_librispeech, read_speakers, read_timit
from earmark.recipes.hwstcnn.speech import Speech
from earmark.recipes.hwstcnn.split import share_out
from earmark.training.augment import change_speed
from earmark.training.held_out import by_speaker

SENTENCES = ["SA1", "SA2", "SI648", "SI1027", "SI1657", "SX37", "SX127", "SX217", "SX307", "SX397"]


def touch(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_timit_is_read_as_it_is_distributed(earmark, examples, tmp_path, case):
    places = ["TRAIN/DR1/FCJF0", "TRAIN/DR2/MARC0", "TEST/DR1/FAKS0"]
    ends = [".WAV", ".WAV.wav", ".PHN", ".TXT"]
    touch(tmp_path, [case(f"TIMIT/{place}/{name}{end}") for place in places for name in SENTENCES for end in ends])
    clips = read_timit(tmp_path)
    assert clips == read_speakers(tmp_path) and list(by_speaker(clips)) == ["FCJF0", "MARC0"]
    share = share_out(by_speaker(clips)["MARC0"])
    kinds = [[clip.audio.name[:2].upper() for clip in own] for own in (share.train, share.seen, share.unseen)]
    assert kinds == [["SX"] * 5, ["SI"] * 3, []]

    samples, rate = soundfile.read(examples / "john-2.flac")
    soundfile.write(share.seen[0].audio, samples, rate, format="NIST")
    sample = Path(__file__).parents[1] / "model/samples/closed-set-1"
    assert json.loads(earmark("identify", sample, share.seen[0].audio, "--json").out)["name"] == "john"


def test_librispeech_is_read_from_any_level(tmp_path):
    names = [
        "dev-clean/84/121/84-121-0000.flac",
        "dev-clean/84/121/84-121.trans.txt",
        "train-clean-100/19/198/19-198-0001.flac",
    ]
    touch(tmp_path / "LibriSpeech", names)
    for folder in tmp_path, tmp_path / "LibriSpeech":
        assert [(clip.speaker, clip.session) for clip in read_speakers(folder)] == [("84", "121"), ("19", "198")]
    assert [clip.speaker for clip in read_librispeech(tmp_path / "LibriSpeech/dev-clean")] == ["84"]


@pytest.mark.parametrize("seed", range(30))
def test_no_clip_is_on_two_sides_and_sessions_are_what_they_are_called(seed):
    rng = np.random.default_rng(seed)
    sessions = rng.integers(rng.integers(1, 12), size=rng.integers(4, 40))
    share = share_out([Clip(str(n), Path(str(n)), speaker="a", session=str(s)) for n, s in enumerate(sessions)])
    ids = [clip.id for own in vars(share).values() for clip in own]
    heard = {clip.session for clip in share.train}
    assert len(ids) == len(set(ids)) and 1 <= len(share.train) <= 7 and len(share.unseen) in (0, 3)
    assert all(clip.session in heard for clip in share.seen) and not any(c.session in heard for c in share.unseen)


def test_training_speech_is_spread_over_the_clips_and_tests_are_middles():
    clips = [Clip(str(number), Path(str(number))) for number in range(4)]
    speech = Speech({clip: (clip.audio, 16000 * seconds) for clip, seconds in zip(clips, (10, 1, 12), strict=False)})
    assert [(clip.part.start, clip.part.end) for clip in speech.spread(clips, 15)] == [(1.5, 8.5), (0, 1), (2.5, 9.5)]
    assert [(clip.part.start, clip.part.end) for clip in speech.middles(clips[:2], 3)] == [(3.5, 6.5), (0, 1)]


def test_the_interval_of_an_accuracy_counts_speakers_and_not_clips():
    found = mean_over_speakers(np.repeat(np.arange(100) < 80, 50).astype(float), np.repeat(np.arange(100), 50))
    assert (found.value, found.low, found.high) == pytest.approx((0.8, 0.72, 0.88), abs=0.011)  # Binomial, of 100.


def test_the_134_speakers_of_the_test_data_all_have_three_tests(data):
    shares = [share_out(own) for own in by_speaker(read_speakers(data)).values() if len(own) >= 10]
    assert [len(share.seen) for share in shares] == [3] * 134
    assert sum(bool(share.unseen) for share in shares) == 78


def test_the_recipe_reports_every_table_and_keeps_its_stages(earmark, examples, tmp_path):
    for number, (voice, speed) in enumerate(
        [("john", 0.85), ("john", 1), ("john", 1.2), ("ljspeech", 1), ("ljspeech", 1.2)]
    ):
        for chapter, count in (1, 7), (2, 3):
            samples = change_speed(soundfile.read(examples / f"{voice}-{chapter}.flac", dtype="float32")[0], speed)
            (place := tmp_path / f"corpus/dev-clean/{number}/{chapter}").mkdir(parents=True)
            for clip in range(count):
                soundfile.write(place / f"{number}-{chapter}-{clip}.flac", samples[4000 * (clip + 1) :][:14000], 16000)
    (tmp_path / "corpus/dev-clean/0/2/0-2-0.flac").write_bytes(b"fLaC")
    command = ["recipe", "hwstcnn", "--data", tmp_path / "corpus", "--scale", "smoke", "--model", "builtin", "--json"]
    done = earmark(*command, "-o", out := tmp_path / "out")
    assert done.code == 2 and done.err.count("error: ") == 1 and "0-2-0.flac" in done.err
    tables = json.loads(done.out)["tables"]
    assert list(tables["Full utterances"]) == ["Raw CNN", "SincNet", "HWSTCNN", "builtin gallery"]
    assert tables["Short tests"]["SincNet"]["1.5 s, slides"] == 91.51
    assert tables["HWSTCNN by training speech and test length"]["8 s, slides"]["Full test"] == 99.12
    assert len(tables["HWSTCNN by input length"]) == 3 and len([*(out / "models").iterdir()]) == 7

    answers = [json.loads(line) for line in (out / "answers.jsonl").read_text().splitlines()]
    for system, row in ("hwstcnn", "HWSTCNN"), ("gallery", "builtin gallery"):
        for session, count in ("seen", 15), ("unseen", 14):
            own = [
                each for each in answers if (each["system"], each["session"], each["seconds"]) == (system, session, 3)
            ]
            right = 100 * np.mean([each["name"] == each["speaker"] for each in own])
            assert len(own) == count and tables["Short tests"][row][f"3 s, {session}"]["value"] == pytest.approx(right)
    assert tables["Full utterances"]["builtin gallery"]["Full, seen"]["value"] > 50
    assert "2,484" in (page := (out / "report.html").read_text()) and page.count("<svg") == 2

    again = earmark(*command, "-o", out)
    assert again.out == done.out and "Training" in done.err and "Training" not in again.err
