"""`earmark backend`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from earmark.cli.common import Json
from earmark.cli.printing import show_either

if TYPE_CHECKING:
    from earmark.model.folder import ModelData

backend = typer.Typer(help="Train, adapt, import and export scoring back ends.", no_args_is_help=True)

Embeddings = Annotated[list[Path], typer.Argument(metavar="EMBEDDINGS", help="Files of vectors: npz, ark or scp.")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="A new folder to write.")]
Utt2spk = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The speaker of each id. By default, the id's first folder.")
]
Start = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="MODEL", help="The model to start from. By default, the one that made the vectors."
    ),
]
Strength = Annotated[
    float | None,
    typer.Option(metavar="S", help="From 0 (no change) to 1 (as published). By default 1, or less with little data."),
]


@backend.command()
def train(
    embeddings: Embeddings,
    output: Output,
    utt2spk: Utt2spk = None,
    scorer: Annotated[Literal["plda", "heavy-tailed", "cosine"], typer.Option(help="How to score.")] = "plda",
    lda: Annotated[int | None, typer.Option(metavar="DIM", help="Keep this many dimensions by LDA.")] = None,
    whiten: Annotated[bool, typer.Option("--whiten", help="Whiten the vectors, after any LDA.")] = False,
    length_norm: Annotated[bool, typer.Option(help="Give all vectors one length before scoring.")] = True,
    shrinkage: Annotated[
        float | None,
        typer.Option(metavar="S", help="From 0 (as in Kaldi) to 1. By default 0, or more with few speakers."),
    ] = None,
    iterations: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="Rounds of PLDA training.")] = 10,
    rank: Annotated[
        int | None, typer.Option(metavar="DIM", help="Heavy-tailed: the speaker dimensions. By default two thirds.")
    ] = None,
    dof: Annotated[float, typer.Option(metavar="NU", help="Heavy-tailed: the degrees of freedom.")] = 2.0,
    pooling: Annotated[
        Literal["exact", "mean", "kaldi"], typer.Option(help="How several enrolment clips make one model.")
    ] = "mean",
    in_domain: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Unlabelled vectors of the domain to score. May be repeated."),
    ] = None,
    align: Annotated[
        Literal["fda", "coral", "centre"] | None,
        typer.Option(help="How to make the training vectors look like --in-domain.  [default: fda]"),
    ] = None,
    strength: Strength = None,
    model: Start = None,
    json: Json = False,
) -> None:
    """Train centring, LDA, length norm and PLDA on embeddings."""
    from earmark.backend.training import BackendSettings
    from earmark.model.folder import check_model_path
    from earmark.model.names import open_model
    from earmark.tasks.backend import read_all, train_model

    if not in_domain and (align or strength is not None):
        raise typer.BadParameter("--align and --strength need --in-domain vectors.")
    check_model_path(output)
    settings = BackendSettings(
        scorer, lda, whiten, length_norm, shrinkage, iterations, rank, dof, pooling, align or "fda", strength
    )
    start, domain = open_model(model) if model else None, read_all(in_domain) if in_domain else None
    _save(output, train_model(read_all(embeddings), utt2spk, settings, in_domain=domain, model=start), json)


@backend.command()
def adapt(
    embeddings: Embeddings,
    output: Output,
    model: Start = None,
    method: Annotated[
        str, typer.Option(metavar="NAME[,NAME]", help="centre, kaldi, coral+ or supervised. Several run in turn.")
    ] = "centre",
    utt2spk: Utt2spk = None,
    strength: Strength = None,
    within: Annotated[
        float | None, typer.Option(metavar="W", help="The PLDA method's weight for the within-speaker covariance.")
    ] = None,
    between: Annotated[float | None, typer.Option(metavar="W", help="The same for the between-speaker one.")] = None,
    json: Json = False,
) -> None:
    """Adapt a back end to embeddings from a new domain."""
    from earmark.model.folder import check_model_path
    from earmark.model.names import open_model
    from earmark.tasks.backend import adapt_model, find_model, read_all

    check_model_path(output)
    voiceprints = read_all(embeddings)
    start = open_model(model) if model else find_model(voiceprints)
    methods = [name.strip().lower().replace("center", "centre") for name in method.split(",")]
    adapted = adapt_model(start, voiceprints, methods, utt2spk, strength=strength, within=within, between=between)
    _save(output, adapted, json)


@backend.command()
def cohort(
    embeddings: Embeddings,
    output: Output,
    model: Start = None,
    utt2spk: Utt2spk = None,
    people: Annotated[int, typer.Option(metavar="N", help="How many speakers each member is the mean of.")] = 5,
    top: Annotated[
        int, typer.Option(metavar="N", help="Use each side's closest members. 0 uses all, which is plain S-norm.")
    ] = 300,
    json: Json = False,
) -> None:
    """Add adaptive S-norm to a model, with a cohort of other speakers."""
    from earmark.model.folder import check_model_path
    from earmark.model.names import open_model
    from earmark.tasks.backend import add_cohort, find_model, read_all

    check_model_path(output)
    voiceprints = read_all(embeddings)
    start = open_model(model) if model else find_model(voiceprints)
    _save(output, add_cohort(start, voiceprints, utt2spk, people=people, top=top or None), json)


@backend.command("import")
def import_kaldi(
    output: Output,
    mean: Annotated[Path | None, typer.Option(metavar="FILE", help="Kaldi's mean.vec.")] = None,
    transform: Annotated[Path | None, typer.Option(metavar="FILE", help="Kaldi's transform.mat.")] = None,
    plda: Annotated[Path | None, typer.Option(metavar="FILE", help="Kaldi's plda. Without it, cosine.")] = None,
    length_norm: Annotated[
        bool | None, typer.Option(help="As ivector-normalize-length. By default, only after a mean or a transform.")
    ] = None,
    rescale: Annotated[bool, typer.Option(help="As ivector-plda-scoring --normalize-length.")] = True,
    dim: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The vectors' size, for a transform with no offset or mean.")
    ] = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="The model whose vectors these files are for.")
    ] = None,
    json: Json = False,
) -> None:
    """Make a model from Kaldi's files."""
    from earmark.backend.chain import Backend
    from earmark.model.folder import ModelData, System
    from earmark.model.names import open_model
    from earmark.tasks.backend import with_backend
    from earmark.tasks.kaldi_backend import read_kaldi_backend

    read = read_kaldi_backend(
        mean=mean, transform=transform, plda=plda, length_norm=length_norm, rescale=rescale, dim=dim
    )
    start = open_model(model) if model else ModelData("kaldi", [System(None, "", Backend())])
    _save(output, with_backend(start, read, f"A back end from Kaldi, for vectors of {read.dim} values."), json)


@backend.command()
def export(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model's name or folder.")],
    output: Output,
    text: Annotated[bool, typer.Option("--text", help="Write text, not binary.")] = False,
    json: Json = False,
) -> None:
    """Write a model's back end as Kaldi's mean.vec, transform.mat and plda."""
    from earmark.errors import warn
    from earmark.model.names import open_model
    from earmark.tasks.kaldi_backend import write_kaldi_backend
    from earmark.tasks.score import only_system

    opened = open_model(model)
    chain = only_system(opened).backend
    programs = write_kaldi_backend(output, chain, text=text)
    if chain.cohort or opened.calibration:
        warn(f"{model}: Kaldi's files hold no cohort or calibration, so they give the scores from before those steps.")
    words = f"Wrote {output}. In Kaldi, score with these programs in turn:", *(f"  {each}" for each in programs)
    show_either(json, {"folder": str(output), "programs": programs}, *words)


def _save(folder: Path, model: "ModelData", json: bool) -> None:
    from dataclasses import replace

    from earmark.model.folder import write_model

    write_model(folder, replace(model, name=folder.resolve().name))
    show_either(
        json,
        {"model": str(folder), "about": model.card["about"], "calibrated": False},
        f"Wrote {folder}. {model.card['about']}",
        f"It is not calibrated yet: earmark calibrate KEY --embeddings FILE --model {folder} -o NEW",
    )
