import pytest

from earmark import EarmarkError
from earmark.formats.trials import read_trials

pytest.importorskip("cv2")
from earmark.training.av_set import build_av_set, face_folders


def test_the_set_is_seeded_and_its_splits_share_nobody(data, tmp_path):
    keys = [build_av_set(data, tmp_path / name, "dev", people=3, enrolments=1, tests=2) for name in "ab"]
    files = [{path.relative_to(key.parent): path.read_bytes() for path in key.parent.rglob("*.*")} for key in keys]
    assert files[0] == files[1] and len(files[0]) == 10
    trials = read_trials(keys[0], labelled=True)
    people = [[name.split("/")[1] for name in ids] for ids in (trials.enrol_ids, trials.test_ids)]
    assert [people[0][a] == people[1][b] for a, b in zip(trials.enrol, trials.test, strict=True)] == list(trials.labels)
    assert trials.labels.sum() == 6 and 6 <= (~trials.labels).sum() <= 9  # Nobody in a video is its impostor.
    assert not set(face_folders(data, "dev")) & set(face_folders(data, "eval"))
    with pytest.raises(EarmarkError, match="needs two people"):
        build_av_set(data, tmp_path / "c", "dev", people=1)
