"""The manual, parsed."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = {
    file.name: file for file in [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
}


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


def tokens(file):
    return MarkdownIt().enable("table").parse(file.read_text())


def inline(file, *kinds):
    spans = (span for token in tokens(file) for span in token.children or ())
    return [span for span in spans if span.type in kinds]


def anchors(file):
    """As GitHub names headings."""
    found = []
    for opening, heading in pairwise(tokens(file)):
        if opening.type == "heading_open":
            text = "".join(span.content for span in heading.children)
            found.append(re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-"))
    return {
        f"{name}-{before}" if (before := found[:place].count(name)) else name
        for place, name in enumerate(found)
    }


BLOCKS = [
    Block(page, token.map[0] + 1, token.info.strip() or "sh", token.content)
    for page, file in PAGES.items()
    for token in tokens(file)
    if token.type in ("fence", "code_block")
]
