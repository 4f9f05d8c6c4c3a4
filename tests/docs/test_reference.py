import pytest
from tools import reference

from tests.docs.manual import DOCS


@pytest.mark.parametrize("name", reference.PAGES)
def test_a_generated_page_is_current(name):
    stored = (DOCS / "reference" / f"{name}.md").read_text(encoding="utf-8")
    assert stored == reference.page(name), "Run: make docs"
