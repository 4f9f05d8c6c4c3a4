"""Carries a site's edits from an earlier release's rule files over to today's.

A workspace holds whole copies of the rules, so without this no mended rule would ever reach it.
"""

import csv
import io
import shutil
import tomllib
from collections.abc import Collection, Iterator, MutableMapping
from functools import cache, lru_cache, reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeGuard

from edrisk.core import resources

RELEASED = Path(__file__).with_name("rules-0.1.0")

# Any number of items may name the same unit.
_UNITS = ("unit", "without_unit")

Content = dict[str, Any]
# Where in a file a value, or a member of a list, stands.
Fact = tuple[tuple[str, ...], str]


def up_to_date(path: Path, keep: Collection[str] = ()) -> bytes:
    """The file's text; or, if it began as an earlier release's, today's with the same edits.

    The tables named in `keep` stay as they are. A file that cannot be parsed is left for its reader to refuse.
    """
    return _up_to_date(path, path.read_bytes(), tuple(keep))


# Merging takes half a second, and a watcher asks at every tick.
@lru_cache(maxsize=32)
def _up_to_date(path: Path, own: bytes, keep: tuple[str, ...]) -> bytes:
    shipped, released = resources.RULES / path.name, RELEASED / path.name
    if not released.exists() or own == shipped.read_bytes():
        return own
    try:
        ours, base, today = map(_content, (path, released, shipped))
    except (ValueError, csv.Error):
        return own
    facts, news = set(_facts(ours)), set(_facts(today)) - set(_facts(base))
    if 2 * len(facts & news) >= len(news):
        return own
    if ours == base and not keep:
        return shipped.read_bytes()
    if path.suffix == ".csv":
        today = _synonyms_give_way(today, ours, base)
        _carry_over(base, ours, today)
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([("synonym", "term"), *today.items()])
        return text.getvalue().encode()
    # Only an edited file needs it, and it keeps the comments that explain the rules.
    import tomlkit

    document = tomlkit.parse(shipped.read_text(encoding="utf-8"))
    earlier = set(_facts(base))
    _give_way(document, news, {_letters(word) for place, word in facts - earlier if place[-1] not in _UNITS})
    _carry_over(base | {key: today[key] for key in keep}, ours, document)
    return tomlkit.dumps(document).encode()


def for_model(stored: Path) -> Path:
    """The folder of rules through which to feed a model: its `stored` one or, for format 1, a temporary copy.

    The copy reads values and events as today, but keeps every name that the model's features have.
    """
    return stored if (stored / "red_flags.toml").exists() or not stored.is_dir() else Path(_mended(stored).name)


@cache
def _mended(stored: Path) -> TemporaryDirectory:
    folder = TemporaryDirectory(prefix="edrisk-rules-")
    shutil.copytree(stored, folder.name, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for name, keep in {"events.toml": (), "values.toml": ("categories", "units")}.items():
        Path(folder.name, name).write_bytes(up_to_date(stored / name, keep))
    return folder


def _content(path: Path) -> Content:
    text = path.read_text(encoding="utf-8-sig")
    if path.suffix == ".toml":
        return tomllib.loads(text)
    rows = csv.DictReader(io.StringIO(text), delimiter=";" if ";" in text.partition("\n")[0] else ",")
    if not {"synonym", "term"} <= set(rows.fieldnames or ()):
        raise ValueError(path)
    return {row["synonym"]: row["term"] for row in rows if row["synonym"]}


def _is_words(value: object) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _facts(content: Content, place: tuple[str, ...] = ()) -> Iterator[Fact]:
    for key, value in content.items():
        if isinstance(value, dict):
            yield from _facts(value, (*place, key))
        else:
            yield from (((*place, key), str(each)) for each in (value if _is_words(value) else [value]))


def _letters(word: str) -> str:
    return "".join(filter(str.isalnum, word.casefold())) or word


def _synonyms_give_way(today: Content, ours: Content, base: Content) -> Content:
    """Today's synonyms, less those that contradict a site's. A term is also a synonym of itself."""
    edits = {synonym: term for synonym, term in ours.items() if base.get(synonym) != term}
    taken = {_letters(wording): term for synonym, term in edits.items() for wording in (term, synonym)}
    return {
        synonym: taken.get(_letters(term), term)
        for synonym, term in today.items()
        if synonym in ours or _letters(synonym) not in taken
    }


def _give_way(document: MutableMapping[str, Any], news: set[Fact], taken: set[str]) -> None:
    """Remove the new words and items to which the site has already given a meaning of its own."""
    for (*tables, key), word in sorted(news):
        table = reduce(lambda parent, name: parent.get(name, {}), tables, document)
        if key == "name" and {_letters(word), _letters(tables[-1])} & taken:
            document[tables[0]].pop(tables[-1], None)
        elif tables == ["specimens"] and _letters(key) in taken:
            table.pop(key, None)
        elif key not in _UNITS and _letters(word) in taken and _is_words(table.get(key)) and word in table[key]:
            table[key].remove(word)


def _carry_over(base: Content, edited: Content, target: MutableMapping[str, Any]) -> None:
    """Make in `target` the changes that lead from `base` to `edited`."""
    for key in base.keys() - edited.keys():
        target.pop(key, None)
    for key, value in edited.items():
        before, now = base.get(key), target.get(key)
        if value == before:
            continue
        if isinstance(value, dict) and isinstance(before, dict) and isinstance(now, dict):
            _carry_over(before, value, now)
        elif _is_words(value) and _is_words(now):
            for word in set(before or ()) - set(value):
                if word in now:
                    now.remove(word)
            now.extend(word for word in dict.fromkeys(value) if word not in (before or ()) and word not in now)
        else:
            target[key] = value
