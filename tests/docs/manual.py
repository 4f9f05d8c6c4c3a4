"""The manual's pages, and the blocks of code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
FENCED = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
# A block that starts so says what it needs and a test lacks.
NOT_RUN = "# Needs "


def blocks(language, *pages):
    """The blocks in this language, of these pages under docs/ or else of all."""
    texts = (path.read_text(encoding="utf-8") for path in [DOCS / page for page in pages] or PAGES)
    return [code for text in texts for kind, code in FENCED.findall(text) if kind == language]


def prose(path):
    return FENCED.sub("", path.read_text(encoding="utf-8"))
