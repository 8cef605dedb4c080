from pathlib import Path

import pytest

from earmark.errors import EarmarkWarning, FitError
from earmark.formats.inputs import Clip
from earmark.tasks.pairs import trials
from earmark.training.held_out import MOST_CLIPS, split


def people(prefix, count, sessions, each=2):
    names = [(f"{prefix}{p}", f"s{s}", c) for p in range(count) for s in range(sessions) for c in range(each)]
    return [Clip(f"{p}/{s}/{c}", Path(f"{p}/{s}/{c}.wav"), speaker=p, session=s) for p, s, c in names]


def test_held_out_speakers_are_never_trained_on_and_have_two_sessions():
    clips = people("once", 100, 1) + people("twice", 20, 2)
    train, held = split(clips)
    names = {clip.speaker for clip in held}
    assert len(names) == 12 and all(name.startswith("twice") for name in names)
    assert train == [clip for clip in clips if clip.speaker not in names]
    assert {clip.speaker for clip in split(clips[::-1])[1]} == names


def test_targets_span_sessions_where_any_do():
    clips = people("a", 2, 2) + people("b", 1, 1)
    first, second, same = trials(clips)
    assert (same.sum(), (~same).sum()) == (8, 32)
    assert all(clips[a].session != clips[b].session for a, b in zip(first[same], second[same], strict=True))
    assert trials(people("b", 3, 1))[2].sum() == 3


def test_a_large_validation_set_is_thinned_across_sessions():
    _, held = split(people("a", 2, 1), people("b", 20, 2, each=100))
    assert len(held) == MOST_CLIPS and len({(clip.speaker, clip.session) for clip in held}) == 40


def test_single_sessions_draw_a_warning():
    with pytest.warns(EarmarkWarning, match="two sessions"):
        split(people("a", 50, 1))


@pytest.mark.parametrize(
    ("clips", "validation", "message"),
    [
        (people("a", 4, 2), None, "5 speakers or more"),
        (people("a", 30, 1, each=1), None, "with two clips"),
        (people("a", 9, 2), people("a", 3, 2), "also in the training clips"),
        (people("a", 9, 2), people("b", 2, 2), "Validation needs 3"),
        ([Clip("x", Path("x.wav"))], None, "x.wav: has no speaker"),
    ],
)
def test_data_that_cannot_be_validated_is_refused(clips, validation, message):
    with pytest.raises(FitError, match=message):
        split(clips, validation)
