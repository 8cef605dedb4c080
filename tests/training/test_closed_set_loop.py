import numpy as np
import pytest
import torch

from earmark.training import descent
from earmark.training.closed_set.loop import draw, fit
from earmark.training.closed_set.settings import HwstcnnSettings, RawCnnSettings, SincNetSettings
from earmark.training.closed_set.speech import Tape

CPU = torch.device("cpu")


@pytest.mark.parametrize(
    "settings",
    [
        RawCnnSettings(epochs=0, least_steps=40, batch=8, width=0.125),
        SincNetSettings(epochs=0, least_steps=40, batch=8, window=0.06, hidden=16),
        SincNetSettings(epochs=0, least_steps=40, batch=8, window=0.06, hidden=16, optimiser="rmsprop"),
    ],
)
def test_the_baselines_learn_two_tones(settings, tmp_path):
    tapes = [np.sin(np.arange(9000) * step).astype(np.float16)[:, None] for step in (0.1, 0.7)]
    network, _ = fit(tapes, settings, tmp_path / "run.npz", CPU, lambda *_: None)
    windows, labels = draw(tapes, settings, 1000)
    assert set(labels.tolist()) == {0, 1} and (network(windows).argmax(1) == labels).all()


def test_a_stopped_run_goes_on_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(descent, "CHECKPOINT_SECONDS", -1)
    settings, steps = HwstcnnSettings(epochs=0, least_steps=6, batch=8), []
    tapes = list(np.random.default_rng(0).normal(size=(2, 20, 299)).astype(np.float16))

    def stop_at_three(done, _):
        steps.append(done)
        if steps == [1, 2, 3]:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(tapes, settings, tmp_path / "a.npz", CPU, stop_at_three)
    resumed, _ = fit(tapes, settings, tmp_path / "a.npz", CPU, stop_at_three)
    whole, _ = fit(tapes, settings, tmp_path / "b.npz", CPU, lambda *_: None)
    assert steps == [1, 2, 3, 4, 5, 6]
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())


def test_speakers_are_drawn_evenly_and_a_window_holds_one_of_them():
    tapes = [np.full((length, 299), number, np.float16) for number, length in enumerate((3, 3000))]
    windows, labels = draw(tapes, HwstcnnSettings(window=0.25, batch=400), 0)
    assert (windows == labels[:, None, None]).all() and 160 < labels.sum() < 240


@pytest.mark.parametrize(
    ("ends", "sessions", "kept"),
    [([30, 60, 80, 100], "aabb", 60), ([30, 60, 85, 100], "aaaa", 85), ([100], "a", 80), ([5, 100], "ab", 80)],
)
def test_a_rehearsal_holds_out_sessions_or_else_clips(ends, sessions, kept):
    tape = Tape(np.arange(100), np.array(ends), np.array(list(sessions)))
    assert tape.rehearsal_end() == kept
    assert [rows[-1] + 1 for rows in tape.clips(kept)] == [end for end in ends if end > kept]
    assert tape.clips(kept)[0][0] == kept
