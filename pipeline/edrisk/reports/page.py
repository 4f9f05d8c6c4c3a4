"""Renders a template as one self-contained page, with filters that keep to the small-count rule."""

import math
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from edrisk.core.small_counts import (
    FEWEST_SHOWN,
    MISSING,
    count,
    count_in_words,
    is_small,
    percent,
    share,
    share_or_bound,
)
from edrisk.core.storage import atomically
from edrisk.reports import charts, wording
from edrisk.reports.narrow_tables import with_cards
from edrisk.runtime import clock


def number(value: float | None, digits: int = 3) -> str:
    """A figure with a true minus sign, or a dash if it is missing or not finite."""
    return MISSING if value is None or not math.isfinite(value) else f"{value:z,.{digits}f}".replace("-", "−")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(count=count, share=share, percent=percent, number=number, time=clock.show)
    environment.filters.update(share_or_bound=share_or_bound)
    environment.filters.update(count_in_words=count_in_words, roughly=wording.roughly, listed=wording.listed)
    environment.filters.update(day=wording.day, moment=wording.moment, duration=wording.duration, band=wording.band)
    environment.filters.update(with_code=wording.with_code, with_rough_counts=wording.with_rough_counts)
    environment.tests.update(small=is_small)
    environment.globals.update(charts=charts, fewest_shown=FEWEST_SHOWN)
    return environment


def write_page(path: Path, template: str, **context: Any) -> Path:
    """Render the template to `path` atomically, and return that path.

    A template extends base.html, which needs `is_synthetic`, and fills its blocks `title`, `nav`, `style` and `body`.
    """
    text = with_cards(_environment().get_template(template).render(context))
    with atomically(path) as draft:
        draft.write_text(text, encoding="utf-8")
    return path
