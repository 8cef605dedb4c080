"""The README and the pages, as Markdown's own parser sees them."""

import re
import shlex
from dataclasses import dataclass
from functools import cache

from markdown_it import MarkdownIt

from tests.conftest import ROOT

PAGES = ["README.md", "examples/README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]


@dataclass(frozen=True)
class Command:
    line: str
    shown: str  # The output under it, in a `console` block.

    @property
    def words(self):
        """Less the variables that are set in front."""
        return shlex.split(re.sub(r"^([A-Z_]+=\S+ )+", "", self.line), comments=True)


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    line: int
    marks: dict[str, str]  # From a comment `<!-- not run: REASON -->` or `<!-- file: NAME -->` just above.

    @property
    def commands(self):
        text = self.text.replace("\\\n", " ")
        if self.language == "console":
            return [Command(*part.split("\n", 1)) for part in re.split(r"(?m)^\$ ", text)[1:]]
        lines = text.splitlines() if self.language == "sh" else []
        return [Command(line, "") for line in lines if shlex.split(line, comments=True)]


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text("utf-8"))


def blocks(page):
    """An indented block has no language."""
    found = []
    for above, token in zip(tokens(page), tokens(page)[1:], strict=False):
        if token.type in ("fence", "code_block"):
            marks = re.findall(r"<!-- (not run|file): (.+) -->", above.content if above.type == "html_block" else "")
            found.append(Block(token.info, token.content, token.map[0] + 1, dict(marks)))
    return found


def inline(page, *kinds):
    return [child for token in tokens(page) for child in token.children or () if child.type in kinds]


def links(page):
    return [token.attrs.get("href") or token.attrs["src"] for token in inline(page, "link_open", "image")]


def anchors(page):
    """As GitHub makes them from the headings."""
    pairs = zip(tokens(page), tokens(page)[1:], strict=False)
    titles = [title.content for token, title in pairs if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
