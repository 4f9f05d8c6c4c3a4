import re

from tests.docs.manual import DOCS, PAGES, ROOT, prose

SOURCES = ("benchmarks", "dags", "docker", "examples", "expectations", "pipeline", "sql", "tools")
SUFFIXES = {".html", ".json", ".py", ".sql", ".toml", ".yml"}


def links(page):
    return re.findall(r"\]\(([^)]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def resolves(folder, link, page=None):
    """Anchors are made from the headings as GitHub makes them."""
    name, _, anchor = link.partition("#")
    target = folder / name if name else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"(?m)^#+ (.*)", prose(target))
    return anchor in {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_heading():
    found = [(page, link) for page in (*PAGES, ROOT / "CHANGELOG.md") for link in links(page)]
    assert len(found) > 100
    assert [(page.name, link) for page, link in found if not resolves(page.parent, link, page)] == []
    assert not resolves(DOCS, "tutorial.md#no-such-heading")


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert {DOCS / link for link in links(index)} == set(DOCS.rglob("*.md")) - {index}


def test_the_pages_that_the_code_names_exist():
    files = [ROOT / "docker-compose.yml", *(path for folder in SOURCES for path in (ROOT / folder).rglob("*"))]
    texts = {path: path.read_text(encoding="utf-8") for path in files if path.suffix in SUFFIXES}
    named = [(path.name, link) for path, text in texts.items() for link in re.findall(r"docs/[\w/-]+\.md[#\w-]*", text)]
    assert len(named) > 10
    assert [(name, link) for name, link in named if not resolves(ROOT, link)] == []
