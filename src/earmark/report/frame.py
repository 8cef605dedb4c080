"""What all pages share: the frame and the colours. It needs no Matplotlib."""

from collections.abc import Sequence
from html import escape
from importlib.resources import files

from earmark.formats.paths import PathLike
from earmark.output import whole

# Okabe and Ito's colours, which stay apart for colour-blind readers. Dashes show curves that lie on one another.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
_DASHES = ((), (4, 2), (1.5, 1.2), (5, 1.2, 1.2, 1.2))


def line_style(place: int) -> tuple[str, tuple[float, ...]]:
    """The colour and the dashes of the system at `place`."""
    return _COLOURS[place % len(_COLOURS)], _DASHES[place % len(_DASHES)]


def write_page(path: PathLike, brand: str, title: str, subtitle: str, body: str) -> None:
    """Write a page around `body`, which is HTML. The other texts are plain."""
    page = f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(title)}: {escape(brand)}</title>
<style>{files("earmark.report").joinpath("page.css").read_text()}</style>
</head>
<body>
<header><p class="brand">{escape(brand)}</p><h1>{escape(title)}</h1><p>{escape(subtitle)}</p></header>
<main>
{body}</main>
</body>
</html>
"""
    with whole(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def name_tag(place: int, name: str) -> str:
    """A system's name after a sample of its line."""
    colour, dashes = line_style(place)
    pattern = " ".join(str(2 * length) for length in dashes) or "none"
    line = f'<path d="M0 5h22" stroke="{colour}" stroke-width="3" stroke-dasharray="{pattern}"/>'
    return f'<span class="tag"><svg width="22" height="10" aria-hidden="true">{line}</svg>{escape(name)}</span>'


def legend(names: Sequence[str]) -> str:
    return f'<p class="legend">{"".join(name_tag(place, name) for place, name in enumerate(names))}</p>'


def plot(svg: str, description: str) -> str:
    return f'<div class="plot" role="img" aria-label="{escape(description)}">{svg}</div>'
