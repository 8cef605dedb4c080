"""The back ends and the fusion on a network that works, since those of `smoke` could hide a step that does harm."""

from earmark.backend.training import BackendSettings
from earmark.model.names import NAMED
from earmark.recipes import simulate
from earmark.recipes.experiment import Experiment, Fusion
from earmark.recipes.systems import Adaptation, Trained, Trainer
from earmark.training.scoring import ScoringSettings
from tests.recipes.test_frame import material


def test_no_step_spoils_a_good_network(data, tmp_path):
    own = material(
        tmp_path, f'folder = "{data}"', speakers=60, clips=2, trial_speakers=8, trial_clips=4, seconds=3, copies=1
    )
    experiment = Experiment(own, *own.dev_and_eval(own.far_trials), "voices", Fusion())
    trainer = Trainer(own, own.train, own.stand_ins("degraded1", simulate.DEGRADED), Adaptation("supervised", 0.3))
    network = Trained("builtin", NAMED["builtin"], ScoringSettings(backend=BackendSettings(), snorm=10), trainer)
    systems = {
        "cosine": network.system("centre", scorer="cosine"),
        "coral": network.system("coral"),
        "all": network.system("fda", "plda", "snorm", "cohort"),
        "denoised": network.system("fda", scorer="heavy-tailed", denoiser=True),
    }
    singles = [experiment.add(name, system) for name, system in systems.items()]
    fused = experiment.add("fused", *systems.values())
    results = experiment.finish()
    assert all(row.intervals["eer"].high < 50 and row.measures["eer"] < 30 for row in results.rows.values())
    assert all(margin.high > 0 for margin in results.beats(fused, *singles).values())
