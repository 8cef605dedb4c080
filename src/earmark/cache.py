"""Where downloads and compiled graphs are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """With no home folder, it is a place that cannot be written."""
    try:
        return Path(os.environ.get("EARMARK_CACHE") or platformdirs.user_cache_path("earmark", appauthor=False))
    except RuntimeError:
        return Path(os.devnull, "earmark")
