"""`earmark evaluate`"""

from pathlib import Path
from typing import Annotated

import typer

from earmark.cli.common import Json, check_page
from earmark.cli.printing import show, show_either, show_json
from earmark.errors import EarmarkError


def evaluate(
    trials: Annotated[
        Path, typer.Argument(metavar="TRIALS", help="The key: a trial list with labels, or reference RTTM.")
    ],
    scores: Annotated[
        list[Path],
        typer.Argument(metavar="SCORES", help="A score file or RTTM for each system. The first is the baseline."),
    ],
    prior: Annotated[
        float | None,
        typer.Option(metavar="P", help="The share of target trials that the costs assume.  [default: 0.05]"),
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use the cost of sre19-cts, sre19-av, voices or voxsrc.")
    ] = None,
    partition: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A column of the key whose values count equally. May be repeated."),
    ] = None,
    utt2spk: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The speaker of each clip. By default it is found from the key.")
    ] = None,
    intervals: Annotated[bool, typer.Option(help="Resample the speakers for 95% confidence intervals.")] = True,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a page with plots.")] = None,
    collar: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="For RTTM: leave out this much on each side of a boundary.  [default: 0.25]"
        ),
    ] = None,
    overlap: Annotated[bool, typer.Option(help="For RTTM: score where several people speak at once.")] = True,
    uem: Annotated[Path | None, typer.Option(metavar="FILE", help="For RTTM: score only these regions.")] = None,
    json: Json = False,
) -> None:
    """Measure the error rates of score files, and compare them.

    Given RTTM files, or folders of them, measure the diarization error rate.
    """
    from earmark.formats.rttm import is_rttm

    if is_rttm(trials):
        if prior is not None or preset or partition or utt2spk or report:
            raise EarmarkError(f"{trials}: is taken as RTTM, whose only options are --collar, --no-overlap and --uem.")
        return _evaluate_turns(trials, scores, collar, overlap, uem, json)
    if collar is not None or uem or not overlap:
        raise EarmarkError(f"{trials}: is not RTTM. Leave out --collar, --no-overlap and --uem.")
    from earmark.report.summary import as_text
    from earmark.tasks.evaluate import evaluate as run

    if report:
        check_page(report, trials, *scores)
    evaluation = run(
        trials, scores, prior=prior, preset=preset, partitions=partition or (), speakers=utt2spk, intervals=intervals
    )
    if report:
        from earmark.report.page import write_report

        write_report(report, evaluation)
    if json:
        show_json(*evaluation.records())
    else:
        show(as_text(evaluation))


def _evaluate_turns(
    reference: Path, systems: list[Path], collar: float | None, overlap: bool, uem: Path | None, json: bool
) -> None:
    from earmark.report.turns import error_table
    from earmark.tasks.diarize_evaluate import COLLAR, evaluate_turns

    for place, system in enumerate(systems):
        result = evaluate_turns(
            reference, system, collar=COLLAR if collar is None else collar, overlap=overlap, uem=uem
        )
        show_either(json, result.record(), "\n" * (place > 0) + error_table(result))
