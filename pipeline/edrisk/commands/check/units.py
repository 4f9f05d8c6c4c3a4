"""Holds each label's median against its item's typical range, to propose a missing unit or to find a wrong one."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from edrisk.clean.urine_strips import BLOOD_OR_URINE
from edrisk.drafting.lines import quoted
from edrisk.values.vocabulary import Resolved, Vocabulary

# The median of fewer numbers may be one sick patient's.
FEWEST_NUMBERS = 10

_Label = dict[str, Any]


def on_units(labels: pl.DataFrame, items: Vocabulary, site: str) -> Iterator[str]:
    """Advice on the rows of sql/check/labels.sql, commonest first. It quotes only labels that are names of items."""
    lines = []
    for label in labels.filter(pl.col("n_numbers") >= FEWEST_NUMBERS).iter_rows(named=True):
        now = items.resolve_one(label["mapped_label"], label["specimen"], label["mapped_unit"])
        # A lone letter is too little to go by: L is lymphocytes in one laboratory and lipaemia in the next.
        if label["item"] != now.item or (
            len(label["mapped_label"]) == 1 and label["mapped_label"].isascii() and not now.is_known
        ):
            continue
        if now.standard_unit is None and items.lacks_unit(label["mapped_label"], label["mapped_unit"], now):
            readings = items.in_usual_units(label["mapped_label"], label["specimen"])
            fitting = [unit for unit, item in readings if _fits(label, item, items)]
            if len(fitting) == 1 and all(_typical(item, items) for _, item in readings):
                lines.append(_mapping(site, label, fitting[0]))
            elif readings:
                yield _undecided(label, fitting or [unit for unit, _ in readings], bool(fitting))
        elif _typical(now, items) and not _is_typical(label["median"], now, items):
            yield _implausible(site, label, now, items)
    if lines:
        yield (
            "These labels have no unit, and their values fit only one. Confirm each with the laboratory, and paste the "
            "lines at the end of edrisk.toml:\n\n" + "\n\n".join(dict.fromkeys(lines)) + "\n"
        )
    yield from _on_urine(labels, items)


def _typical(item: Resolved, items: Vocabulary) -> tuple[float, float] | None:
    """None also for a unit that does not convert, for another fluid, and for a venous gas unlike the arterial."""
    is_comparable = item.item == item.key or item.item in items.venous_twins
    return items.entries[item.key].typical if item.key and is_comparable else None


def _is_typical(median: float, item: Resolved, items: Vocabulary) -> bool:
    low, high = _typical(item, items) or (-float("inf"), float("inf"))
    readings = [(item.factor, item.offset), (item.other_factor, item.other_offset or 0)]
    return any(low <= median * factor + offset <= high for factor, offset in readings if factor)


def _fits(label: _Label, item: Resolved, items: Vocabulary) -> bool:
    """A label that mixes two units fits neither, as its low or its high values are then impossible."""
    ends = (label[end] * item.factor + item.offset for end in ("low", "high"))
    return _is_typical(label["median"], item, items) and all(
        item.lowest is None or item.highest is None or item.lowest <= end <= item.highest for end in ends
    )


def _mapping(site: str, label: _Label, unit: str) -> str:
    name = site if site.isascii() else quoted(site)
    return (
        f"[[sources.{name}.item_mappings]]\nlabel = {quoted(label['label'])}\n"
        f"unit = {quoted(label['written_unit'] or '')}\nas_unit = {quoted(unit)}  # median {label['median']:.4g}"
    )


def _undecided(label: _Label, units: list[str], is_fitting: bool) -> str:
    about = f"{quoted(label['label'])} has no unit, and its values (median {label['median']:.4g})"
    if not is_fitting:
        return f"{about} fit none of its usual ones: {', '.join(units)}. Check its specimen, and that it has one unit."
    verdict = f"fit both {units[0]} and {units[1]}" if len(units) == 2 else f"may be in {' or '.join(units)}"
    return f"{about} {verdict}. Ask the laboratory, and give it as as_unit in item_mappings."


def _implausible(site: str, label: _Label, item: Resolved, items: Vocabulary) -> str:
    low, high = _typical(item, items) or (0, 0)
    written = f"{label['median']:.4g} {label['mapped_unit'] or ''}".strip()
    usual = f"{low:g} to {high:g} {item.standard_unit or ''}".strip()
    note = f"{quoted(label['label'])} is read as {item.name}, but its median of {written} is implausible"
    if label["source_table"] == "lab_result":
        note += f" for blood, where it is {usual}. If it is of urine or another fluid, supply the specimen."
    else:
        note += f": it is usually {usual}."
    readings = items.in_usual_units(label["mapped_label"], label["specimen"])
    fitting = [unit for unit, other in readings if _typical(other, items) and _fits(label, other, items)]
    if fitting:
        note += f" If its unit is wrong, the values fit {' or '.join(fitting)}"
        note += f":\n\n{_mapping(site, label, fitting[0])}\n" if len(fitting) == 1 else "."
    return note


def _on_urine(labels: pl.DataFrame, items: Vocabulary) -> Iterator[str]:
    for key, entry in items.entries.items():
        if not entry.urine_strip:
            continue
        for label in labels.filter(item=f"{key} (urine)").iter_rows(named=True):
            if items.resolve_one(label["mapped_label"], label["specimen"], label["mapped_unit"]).item == key:
                yield (
                    f"{quoted(label['label'])} is not marked as urine, but {label['n_numbers']:,} of its values are a "
                    f"urine strip's and are read as {entry.name} (urine). If it holds blood gases too, those that can "
                    f'be either are set aside as "{BLOOD_OR_URINE}". Supply the specimen to settle it.'
                )
