"""A recipe's output folder, which changes only when a run has finished."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from earmark.errors import EarmarkError
from earmark.output import whole, writing

MARK, DRAFT = ".earmark-recipe", ".earmark-draft"


@contextmanager
def drafting(output: Path, what: str, work: Path) -> Iterator[Path]:
    """Yield a folder whose contents move to `output` on success. They replace only those of `what`, the same run."""
    mark, draft = output / MARK, output.absolute() / DRAFT
    if mark.is_file() and (earlier := mark.read_text(errors="replace")) != what:
        raise EarmarkError(f"{output}: holds the run '{earlier}', which would be lost. Name another folder.")
    others = output.is_file() or any(not work.is_relative_to(each.resolve()) for each in output.glob("[!.]*"))
    if others and not mark.is_file():
        raise EarmarkError(f"{output}: holds files that no recipe wrote. Name a new folder.")
    with whole(mark) as file:
        file.write_text(what)
    shutil.rmtree(draft, ignore_errors=True)
    try:
        with writing(output):
            draft.mkdir()
            yield draft
            for made in [*(each for each in draft.iterdir() if each.is_file()), *draft.glob("*/*")]:
                target = output / made.relative_to(draft)
                target.parent.mkdir(exist_ok=True)
                if target.is_dir():
                    target.replace(made.with_name(f".old-{made.name}"))  # It goes with the draft.
                made.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if [*output.iterdir()] == [mark]:
            mark.unlink()
