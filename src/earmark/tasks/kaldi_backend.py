"""Back ends to and from Kaldi's `mean.vec`, `transform.mat` and `plda`."""

import numpy as np

from earmark.backend.chain import Backend
from earmark.backend.cosine import Cosine
from earmark.backend.heavy_plda import HeavyTailedPlda
from earmark.backend.plda import Plda
from earmark.backend.transforms import Affine, Centre, LengthNorm, Transform
from earmark.errors import FormatError, ModelError
from earmark.formats.kaldi_objects import Encoding, read_matrix, read_plda, read_vector, write_array, write_plda
from earmark.formats.paths import PathLike
from earmark.output import is_taken, whole


def read_kaldi_backend(
    *,
    mean: PathLike | None = None,
    transform: PathLike | None = None,
    plda: PathLike | None = None,
    length_norm: bool | None = None,
    rescale: bool = True,
    dim: int | None = None,
) -> Backend:
    """Score as Kaldi's recipes do: subtract the mean, transform, normalise the length, and PLDA or else cosine.

    By default a `plda` on its own takes vectors as they are. `rescale` is `ivector-plda-scoring --normalize-length`.
    Without a mean or `dim` to give the vectors' size, the transform's last column is taken to be an offset.
    """
    if not (mean or transform or plda):
        raise FormatError("There is nothing to import. Give at least one of --plda, --transform and --mean.")
    steps: list[Transform] = []
    if mean:
        centre = read_vector(mean)
        steps.append(Centre(centre))
        dim = len(centre)
    if transform:
        matrix = read_matrix(transform).T
        dim = dim or len(matrix) - 1
        if len(matrix) - dim not in (0, 1):
            raise FormatError(
                f"{transform}: has {len(matrix)} columns, but the vectors have {dim} values. Use files of one system."
            )
        steps.append(Affine(matrix[:dim], matrix[dim:].sum(axis=0)))
    if bool(steps) if length_norm is None else length_norm:
        steps.append(LengthNorm())
    try:
        scorer = Plda(*read_plda(plda), rescale) if plda else Cosine()
        return Backend(tuple(steps), scorer, pooling="kaldi")
    except ModelError as error:
        raise ModelError(f"{plda}: {error} Give the mean, the transform and the PLDA of one system.") from None


def write_kaldi_backend(folder: PathLike, backend: Backend, *, text: bool = False) -> list[str]:
    """Write Kaldi's files to a new folder. Returns the programs that then score as `backend` does, in order."""
    if is_taken(folder):
        raise ModelError(f"{folder}: already exists, and its files are not replaced. Name a new folder.")
    steps, scorer, dim = list(backend.transforms), backend.scorer, backend.dim
    length_norm = steps[-1:] == [LengthNorm()]
    linear = [step for step in steps if isinstance(step, Centre | Affine)]
    if isinstance(scorer, HeavyTailedPlda) or len(linear) + length_norm != len(steps):
        raise ModelError(
            "Kaldi's files hold only linear steps, then a length norm, then Gaussian PLDA, and this back end has more. "
            "Export one from `earmark backend train --scorer plda`."
        )
    if dim is None or not (steps or isinstance(scorer, Plda)):
        raise ModelError("This back end is plain cosine, so there is nothing to export. Train one first.")
    mean = linear[0].mean if linear and isinstance(linear[0], Centre) else np.zeros(dim)
    # The linear steps are one affine map, which shows in where they send the mean and a step along each axis.
    images = Backend(tuple(linear)).transform(mean + np.eye(dim + 1, dim))
    encoding: Encoding = "text" if text else "binary"
    programs = ["ivector-subtract-global-mean mean.vec", "transform-vec transform.mat"]
    programs += ["ivector-normalize-length"] if length_norm or isinstance(scorer, Cosine) else []
    with whole(folder) as draft:
        draft.mkdir()
        write_array(draft / "mean.vec", mean, encoding)
        write_array(draft / "transform.mat", np.vstack([images[:-1] - images[-1], images[-1]]).T, encoding)
        if isinstance(scorer, Cosine):
            return [*programs[:-1], "ivector-normalize-length --scaleup=false", "ivector-compute-dot-products"]
        write_plda(draft / "plda", (scorer.mean, scorer.transform, scorer.psi), text=text)
    return [*programs, f"ivector-plda-scoring --normalize-length={str(scorer.rescale).lower()} plda"]
