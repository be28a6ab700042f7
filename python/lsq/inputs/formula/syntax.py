"""The text of a formula: its two sides, and where it refers to columns of the data.

formulaic expands the algebra of terms. This module prepares R's spellings for it.
"""

from __future__ import annotations

import keyword
import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

_QUOTED = r"""(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|`(?P<quoted>[^`]*)`"""
# A name that is not called, not a keyword argument, and not part of a number or an attribute.
_NAME = r"(?<![\w.])(?P<name>[^\W\d][\w.]*+)(?!\s*(?:\(|=(?!=)))"
TOKEN = re.compile(f"{_QUOTED}|{_NAME}|(?P<power>\\^)")
_PATSY_QUOTE = re.compile(r"""(?<![\w.`])Q\((['"])([^`]+?)\1\)""")
_STRUCTURE = re.compile(f"{_QUOTED}|(?P<symbol>[][(){{}}~+|/:,-])")


class Reference(NamedTuple):
    """The name of a column, which is never evaluated, or code such as `log(x)`."""

    text: str
    is_column: bool


class RightSide(NamedTuple):
    terms: list[tuple[Reference, ...]]
    intercept: bool
    offsets: list[Reference]


def top_level(text: str, symbols: str) -> Iterator[int]:
    """The positions of `symbols` outside all brackets and quotes."""
    depth = 0
    for match in _STRUCTURE.finditer(text):
        symbol = match["symbol"] or " "
        depth += (symbol in "([{") - (symbol in ")]}")
        if depth < 0:
            break
        if depth == 0 and symbol in symbols:
            yield match.start()
    if depth != 0:
        raise ValueError(f"the brackets of the formula {text!r} do not balance")


def split(text: str, symbol: str) -> list[str]:
    cuts = [-1, *top_level(text, symbol), len(text)]
    return [text[start + 1 : end].strip() for start, end in pairwise(cuts)]


def summands(text: str) -> list[tuple[str, str]]:
    """The parts between top-level + and −, each with its sign."""
    text = f"+{text}"
    cuts = [*top_level(text, "+-"), len(text)]
    parts = [(text[start], text[start + 1 : end].strip()) for start, end in pairwise(cuts)]
    return parts if parts[0][1] else parts[1:]


def split_sides(formula: str) -> tuple[str, str]:
    sides = split(formula, "~")
    if len(sides) != 2 or not all(sides):
        raise ValueError(f"a formula reads 'response ~ terms', which {formula!r} does not")
    return sides[0], sides[1]


def _needs_quotes(name: str) -> bool:
    return "." in name or keyword.iskeyword(name)


def normalize(text: str, columns: Collection[str]) -> str:
    """Quotes column names that are not Python names, and reads ^ as a power, as R does."""

    def replace(match: re.Match[str]) -> str:
        name = match["name"]
        if name in columns and _needs_quotes(name):
            return f"`{name}`"
        return "**" if match["power"] else match[0]

    return TOKEN.sub(replace, _PATSY_QUOTE.sub(r"`\2`", text))


def display(code: str) -> str:
    """Code without the quotes that `normalize` adds."""
    return re.sub(r"`([^\W\d][\w.]*)`", r"\1", code)


def columns_named(code: str, columns: Collection[str]) -> set[str]:
    names = (match["quoted"] or match["name"] for match in TOKEN.finditer(code))
    return {name for name in names if name in columns}


def expand(text: str, available: list[str]) -> RightSide:
    """The terms of normalised text, by degree and then as written. `.` stands for `available`."""
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    if any(grouping_term(part) for _, part in summands(text)):
        raise ValueError(f"{text!r} has a random-effects term; fit it with lsq.lmm")
    # formulaic sees an alias for each name that is not a Python name.
    aliases: dict[str, str] = {}

    def alias(name: str) -> str:
        plain = name.isidentifier() and not _needs_quotes(name)
        return name if plain else aliases.setdefault(name, f"_quoted{len(aliases)}_")

    aliased = TOKEN.sub(lambda m: m[0] if m["quoted"] is None else alias(m["quoted"]), text)
    context = {"__formulaic_variables_available__": [alias(name) for name in available]}
    quoted = list(aliases)

    def restore(code: str, quote: str = "`") -> str:
        return re.sub(r"_quoted(\d+)_", lambda m: quote + quoted[int(m[1])] + quote, code)

    try:
        parsed = Formula(aliased, _context=context)
    except (FormulaicError, SyntaxError, AttributeError, StopIteration) as error:
        reason = restore(re.sub(r"\x1b\[[\d;]*m", "", str(error)))
        raise ValueError(f"cannot read the formula terms {text!r}: {reason}") from error
    if not isinstance(parsed, SimpleFormula):
        raise ValueError(f"cannot read the formula terms {text!r}: it has several parts")
    terms, offsets, intercept = [], [], False
    for term in parsed:
        methods = [factor.eval_method.value for factor in term.factors]
        variables = tuple(
            Reference(restore(factor.expr, "" if method == "lookup" else "`"), method == "lookup")
            for factor, method in zip(term.factors, methods, strict=True)
        )
        offset = any(not v.is_column and v.text.startswith("offset(") for v in variables)
        if variables == (("1", False),):
            intercept = True
        elif "literal" in methods or (offset and len(variables) > 1):
            raise ValueError(
                f"the term {restore(str(term))} multiplies by a number or an offset; use I(…)"
            )
        elif offset:
            offsets.append(variables[0])
        else:
            terms.append(variables)
    return RightSide(terms, intercept, offsets)


def grouping_term(part: str) -> list[str] | None:
    """The pieces of `(effects | groups)` around its bars, or None for any other summand."""
    if not (part.startswith("(") and list(top_level(part, ")")) == [len(part) - 1]):
        return None
    pieces = split(part[1:-1], "|")
    return pieces if len(pieces) > 1 else None
