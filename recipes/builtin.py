"""Train the built-in model, and write its error rates into its card.

    python recipes/builtin.py DATA SETS MODEL --work DIR

DATA holds speech, rooms and noise for `train` and `dev`. The network and the back end learn from `train`, and the
calibration from `dev`. SETS/eval holds trial lists, which are only reported. A stopped run resumes from DIR.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import scoring
import scoring_copies

import earmark
from earmark.cli.train import stages
from earmark.formats.inputs import find_clips
from earmark.formats.trials import read_trials
from earmark.metrics.detection import eer
from earmark.model.folder import write_model
from earmark.report.training import write_training_report
from earmark.training.job import Job
from earmark.training.neural import train_neural
from earmark.training.neural.settings import NeuralSettings
from earmark.training.settings import changed, read_settings

CONDITIONS = ("clean", "short", "far", "phone", "cross")
CARD = {
    "about": "Small and offline, but much less accurate than campplus. Trained on 6.6 hours of English.",
    "licence": "Apache-2.0. docs/builtin.md credits the training data.",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("data", "sets", "model"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--work", type=Path, required=True)
    arguments = parser.parse_args()
    data, work = arguments.data, arguments.work
    trained, copies, scored = work / "model", work / "copies", work / "scored"

    settings = read_settings(Path(__file__).with_suffix(".toml"), NeuralSettings())
    settings = changed(settings, {"augment": {"room_folder": "rooms/train", "noise_folder": "noise/train"}}, data)
    if not trained.exists():
        with stages() as progress:
            clips, held = find_clips(data / "speech/train"), find_clips(data / "speech/dev")
            outcome = train_neural(Job(clips, trained, work, held, progress=progress, scored=False), settings)
        write_training_report(trained / "report.html", "builtin", outcome, settings)
    if not (copies / "train.npz").exists():
        scoring_copies.main(str(trained), data, copies)
    if not scored.exists():
        scoring.main(str(trained), data, copies, scored)

    model, eers = earmark.load(scored), {}
    for condition in CONDITIONS:
        key = read_trials(arguments.sets / f"eval/{condition}.trials", labelled=True)
        eers[condition] = round(eer(model.score(key, root=arguments.sets / "eval").scores, key.labels), 2)
    print(eers)
    write_model(arguments.model, replace(model.data, name="builtin", card=CARD | {"eer": eers}))


if __name__ == "__main__":
    main()
