import numpy as np
import pytest

from earmark.extractors.tape import TAPE_FRAMES, Layout, Packer, lay_out

LAYOUTS = [Layout(2, 4, 100, 4), Layout(1, 11), Layout(8, 24)]


def packed(lengths, layout, workers=2):
    packer = Packer(layout)
    tapes = [tape for number, frames in enumerate(lengths) for tape in packer.add(number, frames)]
    return [*tapes, *packer.finish(workers)]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("longest", [40, 300, 1200, 6000])
def test_every_clip_lies_on_one_tape_with_its_gap(layout, longest):
    lengths = np.random.default_rng(longest).integers(30, longest, 150).tolist()
    tapes = packed(lengths, layout)
    assert sorted(number for tape in tapes for number in tape) == list(range(150))
    for tape in tapes[::5]:
        inputs = lay_out([np.ones((lengths[number], 1), np.float32) for number in tape], layout)
        starts, stops = np.flatnonzero(np.diff(inputs["mask"].ravel(), prepend=0)).reshape(-1, 2).T
        assert (stops - starts).tolist() == [lengths[number] for number in tape]
        assert not (starts % layout.step).any()
        assert (starts[1:] - stops[:-1] >= layout.gap).all()
        np.testing.assert_allclose(inputs["clips"].sum(axis=1)[: len(tape)], 1, rtol=1e-5)


def test_tapes_of_mixed_clips_are_nearly_full():
    lengths = np.random.default_rng(0).integers(300, 1200, 400).tolist()
    assert sum(lengths) / (len(packed(lengths, LAYOUTS[0])) * TAPE_FRAMES) > 0.95


def test_two_clips_go_to_two_cores():
    assert packed([500, 450], LAYOUTS[0]) == [[0], [1]]


@pytest.mark.parametrize("workers", [1, 2, 16])
@pytest.mark.parametrize("count", range(500, 516, 3))
def test_a_large_job_needs_no_tape_of_another_length(count, workers):
    for tape in packed([148] * count, LAYOUTS[0], workers):
        assert lay_out([np.ones((148, 1))] * len(tape), LAYOUTS[0], fill=True)["mask"].size == TAPE_FRAMES


def test_a_small_job_is_shared_among_the_cores():
    assert [len(tape) for tape in packed([300] * 4, LAYOUTS[0])] == [2, 2]
