"""Names the drugs that one medication order gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, groupby, takewhile

from edrisk.text.items import Part, Role, longest_parts
from edrisk.text.phrases import Notation, PhraseBook, normal_forms, token_keys
from edrisk.text.term_file import TermFile
from edrisk.text.tokens import Token, tokenise


@dataclass
class _Order:
    names: list[str]
    is_given: bool


class DrugReader:
    def __init__(self, file: TermFile, notation: Notation, outcome_wordings: Sequence[str]) -> None:
        self._rules = rules = file.medications
        entries = [(wording, Role("outcome", "other")) for wording in outcome_wordings]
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

    def read(self, text: str) -> list[str]:
        tokens = tokenise(text)
        parts = longest_parts(tokens, self._book.find(tokens))
        # "Adrenaline during CPR" states the outcome.
        if any(part.key_in("outcome") for part in parts):
            return []
        orders: list[_Order] = []
        is_given = True
        for is_separator, run in groupby(parts, key=lambda part: bool(part.key_in("separators"))):
            if is_separator:
                continue
            piece = list(takewhile(lambda part: not part.key_in("instructions"), run))
            is_given &= not any(part.key_in("not_given") for part in piece)
            if names := self._known(piece) or self._unknown(piece, tokens, text, is_first=not orders):
                orders.append(_Order(names, is_given))
                is_given = True
            elif orders:
                # "Aspirin 300 mg, held"
                orders[-1].is_given &= is_given
                is_given = True
        names = list(dict.fromkeys(name for order in orders if order.is_given for name in order.names))
        return [name for name in names if name not in self._rules.diluents] or names

    def _known(self, piece: Sequence[Part]) -> list[str]:
        is_local = any(part.key_in("local_use") for part in piece)
        names = [name for part in piece if (name := part.key_in("term"))]
        return [f"{name} (local)" if is_local and name in self._rules.vasopressors else name for name in names]

    def _unknown(self, piece: Sequence[Part], tokens: Sequence[Token], text: str, *, is_first: bool) -> list[str]:
        """The words before the first detail. After a comma they are a drug only if a dose follows."""

        def is_detail(part: Part) -> bool:
            return bool(part.key_in("details") or part.key_in("not_given")) or tokens[part.start].text in (
                "(",
                "[",
                ":",
            )

        def is_no_word(part: Part) -> bool:
            return is_detail(part) or tokens[part.start].kind == "mark"

        rest = list(dropwhile(is_no_word, piece))
        name = list(takewhile(lambda part: not is_detail(part), rest))
        while name and is_no_word(name[-1]):
            name.pop()
        has_dose = any(part.key_in("details") and tokens[part.start].text[0].isdigit() for part in rest)
        if not name or not (is_first or has_dose):
            return []
        return [text[tokens[name[0].start].start : tokens[name[-1].end - 1].end]]
