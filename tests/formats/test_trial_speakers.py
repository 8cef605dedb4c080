import itertools

import numpy as np
import pytest

from earmark.errors import EarmarkWarning, FormatError
from earmark.formats.trial_speakers import find_speakers
from earmark.formats.trials import Trials

CLIPS = list(itertools.product(range(6), range(4)))


def trials(enrol, test):
    pairs = [(enrol(*a), test(*b), a[0] == b[0]) for a, b in itertools.combinations(CLIPS, 2)]
    return Trials.from_pairs(*zip(*pairs, strict=True))


def assert_right(key, speakers):
    assert speakers.count == 6
    np.testing.assert_array_equal(speakers.enrol[key.enrol] == speakers.test[key.test], key.labels)


@pytest.mark.parametrize(
    ("enrol", "test"),
    [("clean/s{}/{}/x.wav", "far/s{}/{}/x.wav"), ("s{}/{}.wav",) * 2, ("id{}-video-{}",) * 2, ("a\\s{}\\{}",) * 2],
)
def test_speakers_in_the_ids(enrol, test):
    key = trials(enrol.format, test.format)
    assert_right(key, found := find_speakers(key))
    assert "ids" in found.source


def test_opaque_ids_are_linked_by_their_targets():
    key = trials(*[lambda speaker, clip: f"batch{clip}/{7 * speaker + 50 * clip}"] * 2)
    assert_right(key, found := find_speakers(key))
    assert "linked" in found.source
    with pytest.warns(EarmarkWarning, match="may be too narrow"):
        find_speakers(key.take(~key.labels | (key.enrol == 0)))


def test_models_take_the_speaker_of_their_targets():
    key = trials("model{}{}".format, "u{}{}".format).take(slice(0, -6))
    key = key.take(np.isin(key.enrol, key.enrol[key.labels]))
    known = {f"u{speaker}{clip}": f"s{speaker}" for speaker, clip in CLIPS}
    assert_right(key, find_speakers(key, known))
    with pytest.raises(FormatError, match="lacks"):
        find_speakers(key, {"u01": "s0"})


def test_recordings_of_several_people_do_not_merge_them():
    pairs = [(f"clean/s{s}/{c}.wav", f"multi/{n}.wav", s in (n, (n + 1) % 6)) for s, c in CLIPS for n in range(6)]
    found = find_speakers(Trials.from_pairs(*zip(*pairs, strict=True)))
    assert found.enrol.tolist() == [speaker for speaker, _ in CLIPS]
    assert found.test.tolist() == list(range(6, 12))
