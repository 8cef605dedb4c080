"""How an ONNX embedder wants its faces. The file does not say, and a wrong guess would give wrong scores in silence."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from earmark.errors import ModelError

SETTINGS = "embedder.json"


@dataclass(frozen=True)
class Recipe:
    """The network gets `(pixels - mean) / scale`, from pixels of 0 to 255."""

    side: int = 112
    crop: str = "landmarks"  # Or "box".
    channels: str = "rgb"  # Or "bgr".
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)  # In the order of `channels`.
    scale: float = 1.0


VGGFACE2 = Recipe(224, "box", "bgr", (91.4953, 103.8827, 131.0912))
BY_NAME = {"sface": Recipe(), "senet50": VGGFACE2, "vggface2": VGGFACE2}


def recipe_of(embedder: Path) -> Recipe:
    """The recipe in `embedder.json` beside the file, or else the one that the file's name stands for."""
    path = embedder.with_name(SETTINGS)
    if not path.exists():
        if known := [recipe for name, recipe in BY_NAME.items() if name in embedder.name.lower()]:
            return known[0]
        raise ModelError(
            f"{embedder}: is an embedder whose input is unknown. Describe it in {SETTINGS}, "
            f"or put {' or '.join(BY_NAME)} in its name if it is that."
        )
    try:
        given = Recipe(**json.loads(path.read_bytes()))
        mean = tuple(np.broadcast_to(np.array(given.mean, float), 3).tolist())
        recipe = Recipe(int(given.side), given.crop.lower(), given.channels.lower(), mean, float(given.scale))
        known_words = recipe.crop in ("landmarks", "box") and recipe.channels in ("rgb", "bgr")
        if not (known_words and 8 <= recipe.side <= 1024 and recipe.scale > 0):
            raise ValueError("a value is not allowed")
    except (OSError, ValueError, TypeError, AttributeError, OverflowError) as error:
        raise ModelError(
            f"{path}: cannot be used ({error}). Write it like "
            '{"side": 112, "crop": "landmarks", "channels": "rgb", "mean": 127.5, "scale": 127.5}.'
        ) from error
    return recipe
