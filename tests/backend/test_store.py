import copy
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from earmark.backend.calibration import Calibration
from earmark.backend.chain import Backend
from earmark.backend.cohort import Cohort
from earmark.backend.store import KINDS, from_data, to_data
from earmark.errors import ModelError

# What is on users' disks. Add to these samples, but never change them.
ARRAYS = {
    "pair": np.array([1.0, 2.0]),
    "square": np.array([[1.0, 0.5], [0.5, 2.0]]),
    "column": np.array([[1.0], [0.5]]),
    "range": np.array([[0.0, 2.0]]),
    "one": np.array([2.0]),
    "rates": np.array([0.01, 0.1]),
    "llrs": np.array([3.0, 1.0]),
}
PAIR, SQUARE, COLUMN, RANGE, ONE, RATES, LLRS = ({"array": name} for name in ARRAYS)
STEPS = [
    {"kind": "centre", "mean": PAIR},
    {"kind": "affine", "matrix": SQUARE, "offset": PAIR},
    {"kind": "length-norm"},
]
COHORT = {"kind": "cohort", "vectors": SQUARE, "top": 300, "people": 5}
BACKENDS = [
    {"kind": "backend", "transforms": STEPS, "scorer": scorer, "cohort": cohort, "pooling": "exact"}
    for scorer, cohort in [
        ({"kind": "cosine"}, COHORT),
        ({"kind": "plda", "mean": PAIR, "transform": SQUARE, "psi": PAIR, "rescale": True}, None),
        ({"kind": "heavy-tailed-plda", "mean": PAIR, "loading": COLUMN, "within": SQUARE, "dof": 2.0}, None),
    ]
]
BACKENDS.append({"kind": "backend", "transforms": [{"kind": "denoiser", "layers": [STEPS[1], STEPS[1]]}]})
GATE = {"kind": "affine", "matrix": COLUMN, "offset": ONE}
BACKENDS.append({"kind": "backend", "transforms": [{"kind": "channel-map", "gate": GATE, "maps": STEPS[1]}]})
TABLE = {"kind": "thresholds", "rates": RATES, "llrs": LLRS}
TERMS = {"kind": "quality-terms", "names": ["snr"], "ranges": RANGE, "slope": 1.0, "offset": 0.5}
TERMS |= {"slopes": RATES, "offsets": PAIR, "thresholds": TABLE}
CALIBRATION = {"kind": "calibration", "slopes": ONE, "offsets": ONE, "weights": ONE, "bias": 0.0}
CALIBRATION |= {"thresholds": TABLE, "quality": TERMS}
GRADED = {"kind": "graded-thresholds", "close": 1.0, "slopes": RATES, "grades": PAIR, "tables": [TABLE, TABLE]}
FACES = {"kind": "face-calibration", "engine": "dlib", "system": "sample", "slope": 10.0, "offset": -5.0}
FACES |= {"unseen": 0.2, "voice_weight": 2.0, "face_weight": 3.0, "bias": 1.0}


def use(data, arrays=ARRAYS, kind=None):
    kind = kind or KINDS[data["kind"]]
    part = from_data(kind, data, arrays, "my-model")
    if kind is Backend:
        return part.score(np.array([[3.0, 1.0]]), np.array([[0.0, 4.0]]))[0, 0]
    return part.apply([1.0], {"snr": 0.0}, {"snr": 2.0})[0] + part.threshold(0.1)


def places(data, path=()):
    yield path
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield from places(data[key], (*path, key))


def test_saved_parts_keep_their_meaning():
    samples = [*BACKENDS, CALIBRATION]
    assert all(f'"kind": "{kind}"' in json.dumps([*samples, GRADED, FACES]) for kind in KINDS)
    assert_allclose([use(data) for data in samples], [0.6488, 1.025512, 0.000509, 0.958455, 0.972018, 6.86], atol=1e-5)
    graded = from_data(Calibration, CALIBRATION | {"quality": TERMS | {"graded": GRADED}}, ARRAYS, "my-model")
    assert_allclose(graded.trial_thresholds(0.01, {"snr": 0.0}, {"snr": 2.0}), 3)
    faces = from_data(KINDS["face-calibration"], FACES, ARRAYS, "my-model")
    assert_allclose(faces.fuse(0.5, faces.apply(0.5, 4)), 2 * 0.5 + 3 * np.log(0.2 + 0.8 / 4) + 1)


@pytest.mark.parametrize("data", [*BACKENDS, CALIBRATION])
def test_a_part_survives_json(data):
    again, arrays = to_data(from_data(KINDS[data["kind"]], data, ARRAYS, "model"), "part")
    assert all(name.startswith("part.") for name in arrays)
    assert use(json.loads(json.dumps(again, allow_nan=False)), arrays) == use(data)


@pytest.mark.parametrize("data", [*BACKENDS, CALIBRATION])
def test_damage_anywhere_is_named_or_harmless(data):
    for *parents, key in list(places(data))[1:]:
        for junk in None, "x", -1, float("nan"), [], [[]], {}, {"kind": []}, {"kind": "cosine"}, COLUMN, RANGE:
            damaged = place = copy.deepcopy(data)
            for parent in parents:
                place = place[parent]
            place[key] = junk
            try:
                assert np.isfinite(use(damaged, kind=KINDS[data["kind"]]))
            except ModelError as error:
                assert str(error).startswith("my-model: is damaged")


@pytest.mark.parametrize(
    ("data", "arrays", "words"),
    [
        (BACKENDS[0] | {"scorer": {"kind": "neural"}}, ARRAYS, "backend.scorer cannot be of the kind 'neural'"),
        (BACKENDS[0] | {"colour": 1}, ARRAYS, "backend.colour is unknown"),
        (BACKENDS[0] | {"transforms": [{"kind": "centre"}]}, ARRAYS, "mean is missing"),
        (BACKENDS[0], {}, "array for backend.transforms.0.mean is missing"),
        (BACKENDS[0], ARRAYS | {"pair": np.array([1, np.nan])}, "finite"),
        (CALIBRATION, ARRAYS, "cannot be of the kind 'calibration'"),
    ],
)
def test_the_error_says_what_is_wrong(data, arrays, words):
    with pytest.raises(ModelError, match=words):
        from_data(Backend, data, arrays, "model")


def test_a_calibration_is_not_mistaken_for_a_back_end():
    with pytest.raises(ModelError, match="kind 'backend'"):
        from_data(Calibration, BACKENDS[0], ARRAYS, "model")


def test_single_voiceprints_are_never_saved_as_a_cohort():
    with pytest.raises(ModelError, match="never one person's voiceprint"):
        to_data(Backend(cohort=Cohort(np.eye(3))), "system")
