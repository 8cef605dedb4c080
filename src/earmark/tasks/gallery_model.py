"""Which model a gallery uses."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from earmark.errors import ModelError
from earmark.formats.paths import exists
from earmark.model.folder import ModelData
from earmark.model.names import NAMED, open_model, without_wpe
from earmark.tasks.embed import Embedder

if TYPE_CHECKING:
    from earmark.formats.gallery_tables import Tables


class Loaded(Protocol):
    """What a gallery needs of an `earmark.Model`."""

    data: ModelData
    source: str

    @property
    def embedders(self) -> list[Embedder]: ...


def extractors_of(model: ModelData) -> list[str]:
    return [system.extractor_id for system in model.systems]


def remembered_model(tables: "Tables") -> str | None:
    """What to open when no model is given. None for a new gallery, which takes the default.

    `EARMARK_MODEL` is only a default. It stands in for a named model, as on an offline machine, or for one that has
    gone, and only if it has the gallery's extractors.
    """
    remembered, extractors = tables.fact("model"), set(tables.extractors())
    if not tables.count():
        return None
    plain = without_wpe(remembered or "")
    if plain and plain not in NAMED and exists(Path(plain)):
        return remembered
    if usual := os.environ.get("EARMARK_MODEL"):
        with suppress(ModelError):
            if set(extractors_of(open_model(usual))) == extractors:
                return usual
    if plain in NAMED:
        return remembered
    cause = f"its model {remembered} is no longer there" if remembered else "its model was never saved"
    raise ModelError(
        f"{tables.path}: {cause}. Pass --model, or say where it is for good with `earmark gallery model GALLERY MODEL`."
    )
