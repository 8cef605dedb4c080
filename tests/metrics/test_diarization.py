import numpy as np
import pytest

from earmark.metrics.diarization import Errors, diarization_errors


def random_turns(rng, people):
    starts = rng.uniform(0, 60, rng.integers(0, 25)).round(1)
    return [(start, start + round(rng.exponential(3), 1), f"s{rng.integers(people)}") for start in starts]


@pytest.mark.filterwarnings("ignore:'uem' was approximated")
@pytest.mark.parametrize("collar", [0, 0.25])
@pytest.mark.parametrize("overlap", [True, False])
@pytest.mark.parametrize("regions", [None, [(5, 20), (15, 31.3), (40, 90)]])
def test_every_part_is_pyannotes(collar, overlap, regions):
    from pyannote.core import Annotation, Segment, Timeline
    from pyannote.metrics.diarization import DiarizationErrorRate

    def annotation(turns):
        made = Annotation()
        for number, (start, end, speaker) in enumerate(turns):
            made[Segment(start, end), number] = speaker
        return made.support()

    rng = np.random.default_rng(0)
    metric, total = DiarizationErrorRate(collar=2 * collar, skip_overlap=not overlap), Errors()
    uem = regions and Timeline([Segment(*region) for region in regions]).support()
    for _ in range(15):
        reference, system = random_turns(rng, 4), random_turns(rng, rng.integers(1, 7))
        theirs = metric(annotation(reference), annotation(system), uem=uem, detailed=True)
        total += (ours := diarization_errors(reference, system, collar=collar, overlap=overlap, regions=regions))
        expected = [theirs[name] for name in ("missed detection", "false alarm", "confusion", "total")]
        assert [ours.missed, ours.false_alarm, ours.confusion, ours.speech] == pytest.approx(expected, abs=1e-4)
    assert total.der == pytest.approx(100 * abs(metric))


def test_a_side_may_be_empty():
    turns = [(0, 4, "a")]
    assert [diarization_errors(*sides).der for sides in [([], []), (turns, []), ([], turns)]] == [0, 100, 100]
