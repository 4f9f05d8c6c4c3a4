"""The whole of what `edrisk check` shows in part. These files hold ids and source text, so they are not reports."""

from pathlib import Path

from edrisk.commands.check.survey import Cleaned
from edrisk.core.output import for_spreadsheets
from edrisk.core.storage import atomically


def write_files(site: Cleaned, folder: Path) -> None:
    """Write the survey's lists as CSV files into `folder`, which must not exist yet."""
    frames = {
        "rejects": site.rejects,
        "items": site.items.drop("is_plain"),
        "months": site.months,
        "phrases": site.phrases,
        "events": site.events,
        "terms": site.terms,
        "synonyms": site.synonyms.select("synonym", "term"),
    }
    with atomically(folder) as draft:
        draft.mkdir()
        for name, frame in frames.items():
            # Without the byte-order mark, Excel garbles Chinese.
            for_spreadsheets(frame).write_csv(draft / f"{name}.csv", include_bom=True, datetime_format="%F %T")
