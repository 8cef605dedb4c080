"""The papers' systems end to end: from corpus folders to models, scores and a report.

A recipe is a module with `ROLES`, the data that it takes; `settings(scale)`, a frozen dataclass that a TOML file may
change; and `recipe(run, settings)`, which writes under `run.output` and returns a `Report`.
"""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.formats.paths import PathLike
from earmark.recipes.data import read_data
from earmark.recipes.drafting import drafting
from earmark.recipes.report import Report, write_report
from earmark.recipes.run import Run
from earmark.training.job import Progress, silently
from earmark.training.settings import read_settings

RECIPES = ("voices", "sre19-cts", "sre19-av", "hwstcnn")
SCALES = ("smoke", "small", "paper")


def run_recipe(
    name: str,
    data: PathLike,
    output: PathLike,
    *,
    scale: str = "small",
    settings: PathLike | None = None,
    work: PathLike | None = None,
    model: PathLike | None = None,
    face_model: PathLike | None = None,
    device: str = "auto",
    workers: int | None = None,
    cluster: str | None = None,
    allow_commands: bool = False,
    progress: Progress = silently,
) -> Report:
    """Run a recipe, or go on with it. `model` is the system to compare with, and `work` keeps the finished stages."""
    for kind, given, known in ("recipe", name, RECIPES), ("scale", scale, SCALES):
        if given not in known:
            raise EarmarkError(f"There is no {kind} named {given!r}. Choose from {', '.join(known)}.")
    module = import_module(f"earmark.recipes.{name.replace('-', '_')}")
    chosen = read_settings(Path(settings), module.settings(scale)) if settings else module.settings(scale)
    described = read_data(Path(data), name, module.ROLES, RECIPES, allow_commands=allow_commands)
    stages = Path(work or Path(output, "work")).resolve()
    with drafting(Path(output), f"{name} {scale}", stages) as draft:
        run = Run(described, scale, draft, stages, model, face_model, device, workers, cluster, progress)
        report = replace(module.recipe(run, chosen), failures=list(dict.fromkeys(run.failures)))
        write_report(draft, report, scale, chosen)
    return report
