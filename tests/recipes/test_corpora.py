"""Each corpus in miniature, laid out as its publisher does. No reader opens any audio, so the files are empty."""

import pytest

from earmark import EarmarkError, evaluate
from earmark.audio.reading import Part
from earmark.formats.boxes import Box
from earmark.recipes.corpora import read_musan, read_rooms, read_voices, read_voxceleb
from earmark.recipes.nist import read_nist_clips, read_nist_trials


def tree(root, *empty, texts=None):
    for name, text in (dict.fromkeys(empty, "") | (texts or {})).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text.replace(" ", "\t") if name.endswith(".tsv") else text)
    return root


def names(paths):
    return [path.name for path in paths]


def test_voxceleb_1_and_2(tmp_path):
    one = tree(tmp_path / "vox1", "wav/id10001/1zcIwhmdeo4/00001.wav", "wav/id10002/-6WO410QOeuo/00001.wav", "x.wav")
    two = tree(
        tmp_path / "vox2",
        *(f"dev/{kind}/id00012/21Uxsk56VDQ/00001.{end}" for kind, end in [("aac", "m4a"), ("mp4", "mp4")]),
    )
    assert [(c.speaker, c.session) for c in read_voxceleb(one)] == [
        ("id10001", "1zcIwhmdeo4"),
        ("id10002", "-6WO410QOeuo"),
    ]
    for path in two, two / "dev", two / "dev/aac":
        assert [(clip.speaker, clip.audio.name) for clip in read_voxceleb(path)] == [("id00012", "00001.m4a")]


def test_musan_leaves_out_singing(tmp_path):
    files = "music/fma/music-fma-0000", "music/fma/music-fma-0001", "noise/free-sound/noise-free-sound-0000"
    notes = "music-fma-0000 westernart,romantic N Kevin_MacLeod\nmusic-fma-0001 blues Y Cullah\n"
    root = tree(
        tmp_path / "musan",
        *(f"{name}.wav" for name in (*files, "speech/us-gov/speech-us-gov-0000")),
        texts={"music/fma/ANNOTATIONS": notes, "noise/free-sound/ANNOTATIONS": "Background noises:\n"},
    )
    for path in root, tmp_path:
        assert names(read_musan("music", path)) == ["music-fma-0000.wav"]
        assert names(read_musan("noise", path)) == ["noise-free-sound-0000.wav"]
        assert names(read_musan("speech", path)) == ["speech-us-gov-0000.wav"]


def test_rooms_leave_out_noises_and_large_rooms_under_any_folder_name(tmp_path):
    rooms = {f"simulated_rirs/{size}room": f"Room001/{size}.wav" for size in ("small", "medium", "large")}
    rooms["real_rirs_isotropic_noises"] = "air_type1_air_binaural_aula_carolina_1_1_90_3.wav"
    lists = {f"{at}/rir_list": f"--rir-id 1 --room-id r RIRS_NOISES/{at}/{file}\n" for at, file in rooms.items()}
    noises = "real_rirs_isotropic_noises/RVB2014_type1_noise_largeroom1_1.wav", "pointsource_noises/noise-0000.wav"
    root = tree(tmp_path / "renamed", *(f"{at}/{file}" for at, file in rooms.items()), *noises, texts=lists)
    found = read_rooms(root)
    assert [path.name[:3] for path in found] == ["sma", "med", "air"] and all(path.exists() for path in found)


def test_both_parts_of_voices(tmp_path):
    a, b = (f"Lab41-SRI-VOiCES-rm1-none-sp{who}-ch000001-sg0001-mc01-stu-clo-dg090" for who in ("0032", "0083"))
    dev, test = "Development_Data/Speaker_Recognition", "Speaker_Recognition"
    key = "VOiCES_challenge_2019_post-eval-release/VOiCES_challenge_2019_eval.SID.trial-keys.lst"
    audio = [f"{dev}/sid_dev/sp0032/{a}.wav", f"{dev}/sid_dev/sp0083/{b}.wav", f"{dev}/sid_dev/sp0032/{a}0.wav"]
    audio += [f"{test}/sid_eval/VOiCES_2019_Challenge_SID_Eval_{number}.wav" for number in (1, 2, 3)]
    texts = {
        f"{dev}/sid_dev_lists_and_keys/dev-enroll.lst": f"{a} sid_dev/sp0032/{a}.wav\n",
        f"{dev}/sid_dev_lists_and_keys/dev-trial-keys.lst": f"{a} sid_dev/sp0083/{b}.wav imp\n"
        f"{a} sid_dev/sp0032/{a}0.wav tgt\n",
        f"{test}/sid_eval_lists/eval-enroll.lst": "model1 sid_eval/VOiCES_2019_Challenge_SID_Eval_1.wav\n",
        key: "model1 sid_eval/VOiCES_2019_Challenge_SID_Eval_2.wav imp\n"
        "model1 VOiCES_2019_Challenge_SID_Eval_3.wav tgt\n",
    }
    tree(tmp_path, *audio, texts=texts)
    for part, files in ("dev", audio[:3]), ("eval", audio[3:]):
        found = read_voices(tmp_path, part).checked()
        assert [clip.audio for clip in found.used] == [tmp_path / file for file in files]
        assert found.labels.tolist() == [False, True]
    assert [clip.speaker for clip in read_voices(tmp_path).used] == ["sp0032", "sp0083", "sp0032"]


@pytest.fixture
def sre18(tmp_path):
    key = "modelid segmentid side targettype num_enroll_segs phone_num_match gender source_type data_source\n"
    key += (
        "1001_sre18 t1_sre18.sph a target 3 N male pstn cmn2\n1001_sre18 t2_sre18.sph a nontarget 3 N male pstn cmn2\n"
    )
    key += (
        "2001_sre18 v2_sre18.flac a target 1 N male afv vast\n2001_sre18 v3_sre18.flac a nontarget 1 N male afv vast\n"
    )
    owners = {"enrollment/e1": 11, "enrollment/e2": 11, "test/t1": 11, "test/t2": 12, "unlabeled/u1": 99}
    files = {f"{name}_sre18.sph": who for name, who in owners.items()}
    files |= {f"{name}_sre18.flac": who for name, who in {"enrollment/v1": 21, "test/v2": 21, "test/v3": 22}.items()}
    segments = "".join(f"{name.split('/')[1]} {who} male {name.split('/')[0]}\n" for name, who in files.items())
    texts = {
        "trial_key": key,
        "enrollment": "modelid segmentid side\n1001_sre18 e1_sre18.sph a\n1001_sre18 e2_sre18.sph a\n"
        "2001_sre18 v1_sre18.flac a\n",
        "segment_key": f"segmentid subjectid gender partition\n{segments}",
        "enrollment_diarization": "segmentid speaker_type start end\nv1_sre18.flac target 1.5 3\n"
        "v1_sre18.flac target 10 19.5\n",
    }
    return tree(
        tmp_path, *(f"data/{name}" for name in files), texts={f"docs/sre18_dev_{k}.tsv": v for k, v in texts.items()}
    )


def test_nist_calls_keep_their_models_and_partitions(sre18):
    found = read_nist_trials(sre18, source="cmn2").checked()
    assert found.known == {"e1_sre18.sph": "11", "e2_sre18.sph": "11", "t1_sre18.sph": "11", "t2_sre18.sph": "12"}
    assert all(clip.audio.exists() and clip.part.channel == 1 for clip in found.used)
    cost = evaluate(found.trials, [1.0, -1.0], preset="sre19-cts", intervals=False).cost
    assert cost.partitions == ("num_enroll_segs", "phone_num_match", "gender", "source_type")


def test_nist_enrolments_follow_their_marks(sre18):
    spoken = read_nist_trials(sre18, source="vast").spoken()
    assert [clip.part for clip in spoken.enrolled] == [Part(None, 1.5, 3), Part(None, 10, 19.5)]
    assert [clip.id for clip in spoken.tests] == ["v2_sre18.flac", "v3_sre18.flac"]


def test_nist_segments_to_learn_from(sre18):
    calls = {clip.id[:2]: clip.speaker for clip in read_nist_clips(sre18, source="cmn2")}
    assert calls == {"e1": "11", "e2": "11", "t1": "11", "t2": "12", "u1": None}
    assert read_nist_clips(sre18, source="vast")[0].part == Part(None, 10, 19.5)


def test_sre16_finds_speakers_by_call(tmp_path):
    texts = {
        "docs/sre16_eval_segment_key.tsv": "segment call_id call_side\naaaa_sre16 300 a\nbbbb_sre16 301 a\n",
        "metadata/call_sides.tsv": "call_id call_side subject_id phone_id\n300 a 7 1\n301 a 8 2\n",
    }
    tree(tmp_path, "data/enrollment/aaaa_sre16.sph", "data/test/bbbb_sre16.sph", texts=texts)
    assert [clip.speaker for clip in read_nist_clips(tmp_path)] == ["7", "8"]


@pytest.mark.parametrize("part", ["", "dev"])
def test_sre19_videos_with_boxes_in_either_release(tmp_path, part):
    texts = {
        "trial_key": "modelid segmentid side targettype\n1001_sre19 tttt_sre19 a target\n"
        "1001_sre19 uuuu_sre19 a nontarget\n",
        "enrollment": "modelid segmentid side\n1001_sre19 eeee_sre19 a\n",
        "enrollment_boundingbox": "segmentid speaker_type face_frame_sec bounding_box "
        "face_covered eyewear facial_hair\neeee_sre19 target 4.2 410,96,530,240 n n y\n",
    }
    videos = (f"data/{part}/{name}_sre19.mp4" for name in ("enrollment/eeee", "test/tttt", "test/uuuu"))
    tree(tmp_path, *videos, texts={f"docs/{part}/sre19_av_dev_{name}.tsv": text for name, text in texts.items()})
    found = read_nist_trials(tmp_path, part).checked()
    assert all(clip.audio.exists() for clip in found.used) and len(found.used) == 3
    assert found.boxes == {"eeee_sre19": [Box(4.2, 410, 96, 530, 240)]}
    if part:
        with pytest.raises(EarmarkError, match='Add part = "dev"'):
            read_nist_trials(tmp_path)


@pytest.mark.parametrize("reader", [read_voxceleb, read_rooms, read_voices, read_nist_trials, read_nist_clips])
def test_a_wrong_folder_is_named(tmp_path, reader):
    with pytest.raises(EarmarkError, match=str(tmp_path)):
        reader(tree(tmp_path, "other/clip.wav"))
