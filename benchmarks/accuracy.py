"""Report a model's error rates, calibration and decisions on the eval sets, with default settings.

    python benchmarks/accuracy.py MODEL SETS CACHE [--references FOLDER]

CACHE keeps the voiceprints. FOLDER holds `eval-<condition>.npz` from `peer.py reference`; with it, each condition is
compared with their cosine scores by a paired bootstrap over speakers.
"""

import argparse
import json
from pathlib import Path

import numpy as np

import earmark
from earmark.formats.trials import read_trials
from earmark.metrics.bootstrap import compare
from earmark.metrics.detection import measure

FOLDERS = ("clean", "short", "far", "phone")


def voiceprints(model: earmark.Model, root: Path, folders: tuple[str, ...], cache: Path) -> earmark.Voiceprints:
    path = cache / f"{model.data.systems[0].extractor_id}-{root.name}.npz"
    if not path.exists():
        embedded = model.embed_files([root / folder for folder in folders], root=root)
        print(f"Refused: {list(embedded.failures)}")
        earmark.write_embeddings(path, embedded.voiceprints)
    return earmark.read_embeddings(path)


def reference_vectors(folder: Path) -> dict[str, np.ndarray]:
    files = {name: np.load(folder / f"eval-{name}.npz") for name in FOLDERS}
    return {
        f"{name}/{clip}": vector / np.linalg.norm(vector)
        for name, file in files.items()
        for clip, vector in zip(file["ids"], file["vectors"], strict=True)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("sets", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--references", type=Path)
    args = parser.parse_args()
    model, peers = earmark.load(args.model), args.references and reference_vectors(args.references)
    english = voiceprints(model, args.sets / "eval", FOLDERS, args.cache)
    keys = {name: (args.sets / f"eval/{name}.trials", english) for name in (*FOLDERS, "cross")}
    keys["arabic"] = args.sets / "arabic/eval.trials", voiceprints(model, args.sets / "arabic", ("eval",), args.cache)
    for name, (path, embeddings) in keys.items():
        key = read_trials(path, labelled=True)
        scored, same = model.score(key, embeddings=embeddings, false_accepts=0.01), key.labels
        figures = dict(measure(scored.scores, same)) | {
            "accepted": 100 * scored.accepted[~same].mean(),
            "missed": 100 * np.mean(~scored.accepted[same]),
            "missed_at_best": 100 * np.mean(scored.scores[same] <= np.quantile(scored.scores[~same], 0.99)),
        }
        if peers and name != "arabic":
            enrol, test = (np.array([peers[clip] for clip in ids]) for ids in (key.enrol_ids, key.test_ids))
            people = [np.array([clip.split("/")[1] for clip in ids]) for ids in (key.enrol_ids, key.test_ids)]
            cosines = (enrol @ test.T)[key.enrol, key.test]
            change = compare(cosines, scored.scores, same, people[0][key.enrol], people[1][key.test])["eer"]
            figures |= {"eer_change": change.value, "low": change.low, "high": change.high}
        print(json.dumps({"set": name} | {field: round(float(value), 3) for field, value in figures.items()}))


if __name__ == "__main__":
    main()
