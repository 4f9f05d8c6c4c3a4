"""Separates what a filled-in form says from what it only offers: unticked boxes, and the legend of a field."""

import re
from collections.abc import Iterator

_TICKED = r"[\[(【] ?[x×√✓✔*] ?[\])】]|\[y\]|[☐□] ?[√✓✔]|[☑☒⊠■▣●◉✅√✓✔]"
_UNTICKED = r"[\[(【] ?[\])】]|\[ ?[n—-] ?\]|[☐□▢◻⬜○◯✗✘❌]"
_BOX = re.compile(f"(?:({_TICKED})|{_UNTICKED})\ufe0f?")
_SENTENCE = re.compile(r"((?<!\d)\.|\.(?!\d)|[;\n。])")
# "Outcome (admitted/died): admitted", "intubated (1=yes, 0=no): 0".
_LEGEND = re.compile(r"\((?=[^()]*[/=])[^()]*\)(?= ?[:=?])")
# "CPR......no".
_LEADER = re.compile(r"\.{4,}")
_ANSWER = re.compile(r"(?:(?<![a-z])(?:(yes|y)|no|n)|(是|有)|否|无)$")


def read_form(normal: str) -> tuple[str, str]:
    """The text with its ticked options only, and the options that are not ticked."""
    normal = _LEADER.sub(": ", _LEGEND.sub("", normal))
    if not _BOX.search(normal):
        return normal, ""
    pieces = [piece for sentence in _SENTENCE.split(normal) for piece in _pieces(sentence)]
    return "".join(text for text, stands in pieces if stands), "\n".join(text for text, stands in pieces if not stands)


def _pieces(sentence: str) -> Iterator[tuple[str, bool]]:
    parts = _BOX.split(sentence)
    labels, ticks = [label.strip(" ,/|、") for label in parts[::2]], parts[1::2]
    if not ticks:
        yield sentence, True
        return
    if labels[0] and not labels[-1]:
        # Each box follows its label, as in "CPR: yes [ ] no [x]".
        question, labels[0] = _split_question(labels[0])
    else:
        question = labels.pop(0)
    yield question, True
    for label, tick in zip(labels, ticks, strict=False):
        if answer := _ANSWER.fullmatch(label):
            if answer.lastindex:
                yield f": {'yes' if tick else 'no'}, ", True
            elif tick:
                yield ": no, ", True
            continue
        # The last option of one question runs into the next: "[ ] no  Intubated: [x] yes".
        first, _, rest = label.partition(" ")
        if rest and _ANSWER.fullmatch(first) and label.endswith((":", "?")):
            yield rest, True
        else:
            yield f" {label}, ", bool(tick)


def _split_question(label: str) -> tuple[str, str]:
    if answer := _ANSWER.search(label):
        return label[: answer.start()], answer[0]
    question, colon, option = label.rpartition(":")
    return (question + colon, option) if option else ("", label)
