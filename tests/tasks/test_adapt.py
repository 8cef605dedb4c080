import json
from dataclasses import replace

import numpy as np
import pytest

import earmark
from earmark.backend.calibration import Calibration
from earmark.backend.chain import Backend
from earmark.formats.clip import Clip
from earmark.formats.trials import Trials
from earmark.metrics.detection import measure
from earmark.model.folder import ModelData, System
from earmark.tasks.adapt import MOST_CLIPS, adapt, some_of
from earmark.tasks.embed import Embedded
from earmark.tasks.pairs import trials

DIM = 64


def people(seed, count, offset=0.0, each=8):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(count, DIM)).repeat(each, axis=0) + rng.normal(0, 0.9, (count * each, DIM)) + offset
    clips = [Clip(f"{n}", f"{n}.wav", speaker=f"{n // each}", session=f"{n % 2}") for n in range(len(vectors))]
    return clips, earmark.Voiceprints.from_vectors([clip.id for clip in clips], vectors)


def judged(model, clips, voiceprints):
    key = Trials(voiceprints.ids, voiceprints.ids, *trials(clips))
    scored = earmark.Model(model).score(key, embeddings=voiceprints, false_accepts=model.calibration and 0.01)
    return scored, key.labels


@pytest.fixture(scope="module")
def model():
    plain = ModelData("m", [System(None, "", Backend())])
    scored, same = judged(plain, *people(0, 80))
    return replace(plain, calibration=Calibration.fit(scored.scores, same))


def adapted(model, clips, voiceprints, labels=True):
    return adapt(model, clips if labels else [replace(c, speaker=None) for c in clips], Embedded(voiceprints, {}))


def figures(model, offset):
    scored, same = judged(model, *people(9, 60, offset))
    return measure(scored.scores, same) | {"accepted": scored.accepted[~same].mean()}


def test_labels_mend_a_shifted_domain_and_the_gain_is_foretold(model):
    done = adapted(model, *people(1, 30, 0.9))
    before, after = figures(model, 0.9), figures(done.model, 0.9)
    assert after["cllr"] < before["cllr"] / 4 and after["accepted"] < 0.02 < 0.2 < before["accepted"]
    assert done.expected["cllr"][1] == pytest.approx(after["cllr"], abs=0.03)


def test_without_labels_a_shift_is_still_lessened(model):
    done = adapted(model, *people(1, 30, 0.55), labels=False)
    assert not done.labelled and figures(done.model, 0.55)["cllr"] < 0.8 * figures(model, 0.55)["cllr"]


@pytest.mark.parametrize("labels", [True, False])
def test_a_model_that_suits_the_audio_is_not_harmed(model, labels):
    done = adapted(model, *people(2, 12), labels)
    assert figures(done.model, 0)["cllr"] < figures(model, 0)["cllr"] + 0.01


def test_speakers_unlike_those_of_the_fit_gain_no_likeness(model):
    done = adapted(model, *people(1, 30, 0.9))
    assert figures(done.model, 0)["accepted"] < 0.02


def test_a_model_without_a_calibration_gets_one_from_labels(model):
    bare = replace(model, calibration=None)
    assert figures(adapted(bare, *people(1, 30)).model, 0)["cllr"] < figures(model, 0)["cllr"] + 0.02
    with pytest.raises(earmark.FitError, match="Give labelled clips"):
        adapted(bare, *people(1, 30), labels=False)


@pytest.mark.parametrize(("count", "each", "labels"), [(10, 2, True), (5, 10, True), (5, 10, False), (40, 1, True)])
def test_too_little_data_is_refused(model, count, each, labels):
    with pytest.raises(earmark.FitError, match="dapting needs"):
        adapted(model, *people(3, count, each=each), labels)


def test_labels_that_are_not_speakers_are_refused(model):
    clips, voiceprints = people(3, 12)
    with pytest.raises(earmark.FitError, match="labels are not speakers"):
        adapted(model, [replace(clip, speaker=str(row % 11)) for row, clip in enumerate(clips)], voiceprints)


@pytest.mark.parametrize("twins", [0, 1])
def test_strangers_without_labels_are_refused(model, twins):
    clips, _ = people(3, 40, each=1)
    vectors = np.eye(40, DIM)
    vectors[1] += 9 * twins * vectors[0]
    with pytest.raises(earmark.FitError, match="no gain can be checked"):
        adapted(model, clips, earmark.Voiceprints.from_vectors([clip.id for clip in clips], vectors), labels=False)


def test_a_large_set_is_thinned_to_speakers_with_several_clips():
    kept = some_of(people(0, 3000)[0])
    assert len(kept) == MOST_CLIPS and len({clip.speaker for clip in kept}) <= MOST_CLIPS / 5


def test_the_command_writes_nothing_from_too_little(earmark, examples, tmp_path):
    done = earmark("adapt", examples, "-o", tmp_path / "model", "--model", "builtin")
    assert done.code == 2 and "needs 30" in done.err and not (tmp_path / "model").exists()


def test_the_command_writes_a_model_that_verifies(earmark, data, tmp_path):
    done = earmark("adapt", data / "arabic/adapt", "-o", tmp_path / "model", "--model", "builtin", "--json")
    assert done.code == 0 and json.loads(done.out)["speakers"] == 15
    clip = next((data / "arabic/eval").glob("*/*/*"))
    assert earmark("verify", clip, clip, "--model", tmp_path / "model").code == 0
