"""Names the drugs that one medication order gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, groupby, takewhile

from edrisk.text.list_entries import Role, Span, longest_spans
from edrisk.text.phrases import Notation, PhraseBook, normal_forms, token_keys
from edrisk.text.term_file import TermFile
from edrisk.text.tokens import Token, tokenise

_SHORTEST_STUMP = 6


@dataclass
class _Order:
    names: list[str]
    is_given: bool


class DrugReader:
    """Reads normalised medication orders by the tables [medications] and [drugs] of terms.toml."""

    def __init__(self, file: TermFile, notation: Notation, events: Sequence[tuple[str, Role]]) -> None:
        self._rules = rules = file.medications
        entries = list(events)
        for key, phrases in rules:
            if key not in ("diluents", "vasopressors"):
                entries += [(wording, Role(key, key)) for wording in notation.wordings(f"medications.{key}", phrases)]
            elif unknown := [name for name in phrases if name not in file.drugs]:
                raise notation.fault(f"medications.{key}", f"{unknown[0]!r} is not under [drugs]. Add or correct it.")
        drug_of: dict[tuple[str, ...], str] = {}
        for drug, names in file.drugs.items():
            for wording in normal_forms(notation.wordings(f"drugs.{drug}", [drug, *names])):
                if (other := drug_of.setdefault(token_keys(wording), drug)) != drug:
                    raise notation.fault(f"drugs.{drug}", f"{wording!r} also names {other}. Remove one of them.")
                entries.append((wording, Role("term", drug)))
        self._book = PhraseBook(entries)
        self._completions: dict[str, set[str]] = {}
        for drug in file.drugs:
            for length in range(_SHORTEST_STUMP, len(drug)):
                if drug[length].isalpha():
                    self._completions.setdefault(drug[:length], set()).add(drug)

    def read(self, text: str) -> list[str]:
        """The distinct drugs that the order gives, in order; an unlisted one is named as it was written.

        A diluent counts only where there is no other drug. An order that states the outcome gives none.
        """
        tokens = tokenise(text)
        spans = longest_spans(tokens, self._book.find(tokens))
        # "Adrenaline during CPR" states the outcome.
        if any(span.key_in("outcome") for span in spans):
            return []
        orders: list[_Order] = []
        is_given = True
        for run in _between(spans, "separators"):
            piece = list(takewhile(lambda span: not span.key_in("instructions"), run))
            is_given &= not any(span.key_in("not_given") for span in piece)
            is_local = any(span.key_in("local_use") for span in piece)
            names: list[str] = []
            for joined in _between(piece, "joins"):
                known = [name for span in joined if (name := span.key_in("term"))]
                names += known or map(self._complete, _unknown(joined, tokens, text, is_first=not (orders or names)))
            if names:
                names = [f"{name} (local)" if is_local and name in self._rules.vasopressors else name for name in names]
                orders.append(_Order(names, is_given))
                is_given = True
            elif orders:
                # "Aspirin 300 mg, held"
                orders[-1].is_given &= is_given
                is_given = True
        names = list(dict.fromkeys(name for order in orders if order.is_given for name in order.names))
        return [name for name in names if name not in self._rules.diluents] or names

    def _complete(self, name: str) -> str:
        """Dispensing cabinets cut names short to fit the dose: "NORepinephri 8mg/250mL"."""
        drugs = self._completions.get(name, set())
        return min(drugs) if len(drugs) == 1 else name


def _between(spans: Sequence[Span], key: str) -> list[list[Span]]:
    return [list(run) for is_cut, run in groupby(spans, key=lambda span: bool(span.key_in(key))) if not is_cut]


def _unknown(piece: Sequence[Span], tokens: Sequence[Token], text: str, *, is_first: bool) -> list[str]:
    """The words before the first detail. Later in an order they are a drug only if a dose follows."""

    def is_detail(span: Span) -> bool:
        return bool(span.key_in("details") or span.key_in("not_given")) or tokens[span.start].text in (
            "(",
            "[",
            ":",
        )

    def is_no_word(span: Span) -> bool:
        return is_detail(span) or tokens[span.start].kind == "mark"

    rest = list(dropwhile(is_no_word, piece))
    name = list(takewhile(lambda span: not is_detail(span), rest))
    while name and is_no_word(name[-1]):
        name.pop()
    has_dose = any(span.key_in("details") and tokens[span.start].text[0].isdigit() for span in rest)
    if not name or not (is_first or has_dose):
        return []
    return [text[tokens[name[0].start].start : tokens[name[-1].end - 1].end]]
