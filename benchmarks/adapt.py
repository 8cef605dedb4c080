"""Adapt a model to `arabic/adapt`, with and without labels, and report `arabic/eval`.

python benchmarks/adapt.py MODEL SETS
"""

import sys
from pathlib import Path

import earmark
from earmark.metrics.detection import measure

model, arabic = earmark.load(sys.argv[1]), Path(sys.argv[2]) / "arabic"
voiceprints = model.embed_files(arabic / "eval", root=arabic).voiceprints
models = {"as shipped": model}
for name, labels in [("with labels", True), ("without labels", False)]:
    models[name], adaptation = model.adapt(arabic / "adapt", labels=labels)
    print(adaptation)
for name, each in models.items():
    scored = each.score(arabic / "eval.trials", embeddings=voiceprints, false_accepts=0.01)
    figures = {key: round(value, 3) for key, value in measure(scored.scores, scored.trials.labels).items()}
    print(f"{name:16}{figures}, impostors accepted {scored.accepted[~scored.trials.labels].mean():.2%}")
