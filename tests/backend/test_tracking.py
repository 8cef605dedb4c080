import itertools
import tracemalloc

import numpy as np
import pytest
from scipy.stats import norm

from earmark import FitError
from earmark.backend.arrays import unit_length
from earmark.backend.face_calibration import FaceCalibration, fused_thresholds
from earmark.backend.tracking import KalmanBox, Track, directions, follow
from earmark.backend.whispers import chinese_whispers, cluster

PEOPLE = np.eye(16)


def face(time, person, x, rng=None):
    vector = PEOPLE[person] + (0 if rng is None else rng.normal(0, 0.05, 16))
    return Track.of(time, np.array([x, 0, x + 100, 100.0]), vector / np.linalg.norm(vector))


def test_the_filter_learns_a_steady_motion_at_uneven_steps():
    start, speed = np.array([0, 0, 80, 100.0]), np.array([12, -5, 12, -5.0])
    box, time = KalmanBox(start), 0
    for steps in 1, 1, 2, 1, 3, 1:
        time += steps
        box.predict(steps)
        box.update(start + time * speed)
    np.testing.assert_allclose(box.predict(4), start + (time + 4) * speed, atol=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_two_faces_that_cross_stay_apart(seed):
    rng = np.random.default_rng(seed)
    speed, turn_back = rng.uniform(5, 30), seed % 2  # Two who meet and turn back look like two who pass.
    frames = []
    for step in range(-12, 13):
        x = speed * (abs(step) if turn_back else step)
        faces = [face(step, 0, x + rng.normal(0, 3), rng), face(step, 1, -x + rng.normal(0, 3), rng)]
        frames.append((step, faces[:1] if abs(x) < 25 else faces[:: rng.choice([-1, 1])]))  # One hides the other.
    tracks = list(follow(frames, 1, 0.5))
    assert (np.sort(directions(tracks)[:, :2], axis=1)[:, 0] < 0.15).all()
    assert sorted(directions(cluster(tracks, 0.5)).argmax(axis=1)) == [0, 1]


def test_twins_who_cross_are_kept_apart_by_their_motion():
    frames = [(step, [face(step, 0, 25.0 * step), face(step, 0, 410 - 25.0 * step)]) for step in range(17)]
    frames[-1][1][0].total[1] = 0.1  # Marks the one who ends on the right.
    frames[0][1][0].total[2] = 0.1  # And the one who starts on the left.
    tracks = list(follow(frames, 1, 0.5))
    assert sorted((track.hits, *track.total[1:3]) for track in tracks) == [(17, 0, 0), (17, 0.1, 0.1)]


def test_a_track_survives_one_miss_but_not_two_nor_a_cut():
    people = [0, 0, None, 0, None, None, 0, 0, 1, 1, 1]
    frames = [(step, [] if who is None else [face(step, who, 0)]) for step, who in enumerate(people)]
    assert [(track.first, track.last) for track in follow(frames, 1, 0.5)] == [(0, 3), (6, 7), (8, 10)]


@pytest.mark.parametrize("seed", range(5))
def test_whispers_agree_with_dlibs(seed):
    dlib = pytest.importorskip("dlib")
    rng = np.random.default_rng(seed)
    vectors = unit_length(PEOPLE[rng.geometric(0.25, 60) % 16] + rng.normal(0, 0.08, (60, 16)))
    ours = chinese_whispers(vectors, 0.6, np.ones(60))
    theirs = np.array(dlib.chinese_whispers_clustering([dlib.vector(each.tolist()) for each in vectors], 0.8**0.5))
    assert ((ours[:, None] == ours) == (theirs[:, None] == theirs)).all()


def test_clustering_needs_no_more_memory_for_more_tracks():
    peaks = []
    for count in 600, 2400:
        rng = np.random.default_rng(0)
        tracemalloc.start()
        people = cluster((face(i, i % 3 if i else 3, 0, rng) for i in range(count)), 0.6)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert [person.pieces for person in people] == [count // 3, count // 3, count // 3 - 1, 1]
    assert peaks[1] < 1.3 * peaks[0]


def drawn(rng, count, chances, unseen=0.1):
    """Cosines of 0.2 and 0.6 with a deviation of 0.1 have the LLR 40 c - 16."""
    is_target = np.arange(count) % 2 == 0
    cosines = rng.normal(0.2, 0.1, (count, chances))
    cosines[:, 0] += 0.4 * (is_target & (rng.random(count) > unseen))
    return cosines.max(axis=1), np.full(count, chances), is_target


def test_the_calibration_finds_the_true_llr_and_holds_for_crowds():
    rng = np.random.default_rng(0)
    fitted = FaceCalibration.fit("e", "sample", *drawn(rng, 20000, 1))
    assert (fitted.slope, fitted.offset, fitted.unseen) == pytest.approx((40, -16, 0.1), rel=0.15)
    cosines, chances, is_target = drawn(rng, 4000, 500)
    assert np.mean(fitted.apply(cosines, chances)[~is_target] >= np.log(100)) < 0.01
    assert fitted.apply(np.array([-1.0]), 1) == pytest.approx(np.log(fitted.unseen))


def test_fusion_takes_what_there_is_and_does_not_count_evidence_twice():
    rng, plain = np.random.default_rng(0), FaceCalibration("e", "sample", 1, 0, 0.1)
    fused = plain.fuse(np.array([1, -2, np.nan, np.nan]), np.array([2, np.nan, -3, np.nan]))
    np.testing.assert_array_equal(fused, [3, -2, -3, np.nan])
    is_target = np.arange(4000) % 2 == 0
    llrs = rng.normal(np.where(is_target, 2, -2), 2)
    fitted = plain.with_fusion(llrs, llrs, is_target)
    assert fitted.voice_weight + fitted.face_weight == pytest.approx(1, abs=0.1)
    assert plain.with_fusion(llrs * np.nan, llrs, is_target) == plain
    with pytest.raises(FitError, match="needs 10 of each"):
        FaceCalibration.fit("e", "sample", *drawn(rng, 12, 1))


@pytest.mark.parametrize("share", [0.1, 0.01, 0.001])
def test_the_fused_threshold_holds_for_weak_and_strong_evidence(share):
    # A true LLR that is Gaussian has twice its mean for variance.
    for voice, seen in itertools.product([0.5, 1, 2, 4, 10], repeat=2):
        own = norm.isf(share, -voice, np.sqrt(2 * voice))
        assert norm.sf(fused_thresholds(own, 1, share), -voice - seen, np.sqrt(2 * (voice + seen))) < 1.1 * share
    thresholds = fused_thresholds(np.array([-1, np.nan]), np.array([np.nan, 3]), share)
    np.testing.assert_allclose(thresholds, [-1, -np.log(share)])
