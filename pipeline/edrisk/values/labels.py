"""Finding an item's name inside a label, among words for the specimen and the method."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

LONGEST_LABEL_WORDS = 40
BLOOD = frozenset({"blood", "arterial", "venous"})
_BLOOD_GAS = re.compile(r"(?i)\b(?:art|arterial|abg|vbg|gas)\b|动脉|血气")
_TOTAL = re.compile(r"(?i)total|总")

# Chinese has no spaces, so each of its characters is a word.
_WORD = re.compile(r"[\u3400-\u9fff]|[%#]|(?:[^\W_\u3400-\u9fff]|\+)+")
_CHINESE_GAP = re.compile(r"(?<=[\u3400-\u9fff]) | (?=[\u3400-\u9fff])")


def words_of(label: str) -> list[str]:
    """The label's words in lower case, without punctuation but for %, # and +."""
    return _WORD.findall(unicodedata.normalize("NFKC", label).casefold())


def is_of_a_gas(label: str, specimen: str | None) -> bool:
    """Whether a gas analyser seems to have measured it. A total, from an arterial line, is the laboratory's."""
    return bool(_BLOOD_GAS.search(f"{label} {specimen or ''}")) and not _TOTAL.search(label)


def fold_name(label: str) -> str:
    """The key by which labels are compared: their words run together."""
    return "".join(words_of(label))


def plain_name(words: list[str]) -> str:
    """The words as one name, with spaces between them except beside a Chinese character."""
    return _CHINESE_GAP.sub("", " ".join(words))


def cores(words: list[str], affixes: Mapping[str, str | None]) -> Iterator[tuple[list[str], frozenset[str]]]:
    """The label with ever more affixes taken off its ends, longest first, and the specimens that those named.

    Longest first, so that "red blood cells" and 尿素 (urea) are found before "blood" and 尿 (urine) are taken off.
    """
    if len(words) > LONGEST_LABEL_WORDS:
        yield words, frozenset()
        return
    reached: dict[tuple[int, int], frozenset[str]] = {(0, len(words)): frozenset()}
    while reached:
        start, end = max(reached, key=lambda span: span[1] - span[0])
        specimens = reached.pop((start, end))
        yield words[start:end], specimens
        for cut in range(start + 1, end):
            for affix, rest in ((words[start:cut], (cut, end)), (words[cut:end], (start, cut))):
                if (folded := "".join(affix)) in affixes:
                    specimen = affixes[folded]
                    reached.setdefault(rest, specimens | {specimen} if specimen else specimens)
