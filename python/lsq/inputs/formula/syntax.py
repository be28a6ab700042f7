"""The two sides of a formula, its summands, and R's algebra of terms."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

from lsq.inputs.formula.parser import QUOTED, Node, parse

_STRUCTURE = re.compile(f"{QUOTED}|(?P<symbol>[][(){{}}~+|/:,-])")
# Enough for all pairs of 1,000 variables, which take a few seconds to list.
_MOST_PRODUCTS = 1_000_000


class Reference(NamedTuple):
    """The name of a column, which is never evaluated, or code such as `log(x)`."""

    text: str
    is_column: bool


_Term = tuple[Reference, ...]


class RightSide(NamedTuple):
    terms: list[_Term]
    intercept: bool
    offsets: list[Reference]
    removed: list[Reference]  # the variables after a minus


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
    left, right = sides
    # A bar binds less tightly than any other operator, so `y ~ 1 | g` is `y ~ (1 | g)`.
    return left, f"({right})" if len(split(right, "|")) > 1 else right


def grouping_term(part: str) -> list[str] | None:
    """The pieces of `(effects | groups)` around its bars, or None for any other summand."""
    if not (part.startswith("(") and list(top_level(part, ")")) == [len(part) - 1]):
        return None
    pieces = split(part[1:-1], "|")
    return pieces if len(pieces) > 1 else None


def expand(text: str, available: list[str]) -> RightSide:
    """The terms, by degree and then as written. `.` stands for the columns `available`."""
    if any(grouping_term(part) for _, part in summands(text)):
        raise ValueError(
            f"{text!r} has a random-effects term; fit it with lsq.lmm, or for fixed effects pass "
            "absorb= to lsq.ols"
        )
    algebra = _Algebra(available)
    terms = sorted(algebra.terms(parse(text), adding=True), key=len)
    return RightSide(terms, algebra.intercept, list(algebra.offsets), algebra.removed)


def _distinct(terms: Iterable[Iterable[Reference]]) -> list[_Term]:
    """a:b:a is a:b, and so is b:a."""
    first: dict[frozenset[Reference], _Term] = {}
    for term in terms:
        variables = tuple(dict.fromkeys(term))
        first.setdefault(frozenset(variables), variables)
    return list(first.values())


def _products(left: list[_Term], right: list[_Term], node: Node) -> list[_Term]:
    if not (left and right):
        raise ValueError(f"the term {node.text} multiplies by a number or an offset; use I(…)")
    if len(left) * len(right) > _MOST_PRODUCTS:
        raise ValueError(f"{node.text} expands to too many terms; list those that you need")
    return _distinct(a + b for a in left for b in right)


class _Algebra:
    """Expands a tree to terms, and notes the intercept and the offsets on the way."""

    def __init__(self, available: list[str]) -> None:
        self.available = available
        self.intercept = True
        self.offsets: dict[Reference, None] = {}
        self.removed: list[Reference] = []

    def terms(self, node: Node, adding: bool) -> list[_Term]:
        if node.kind == "brackets":
            return self.terms(node.arguments[0], adding)
        if node.kind == "sum":
            return self.sum(node, adding)
        if node.kind == "literal":
            if node.value not in (0, 1):
                raise ValueError(f"a term multiplies by, or is, the constant {node.text}; use I(…)")
            self.intercept = adding == (node.value == 1)
            return []
        if node.text == ".":
            return [(Reference(name, True),) for name in self.available]
        if node.kind == "operator" and node.value != "I":
            return self.combine(node, adding)
        if node.text.startswith("offset("):
            self.offsets[Reference(node.text, False)] = None  # R adds it, whatever its sign
            return []
        is_column = node.kind == "name"
        variable = Reference(node.value if is_column else node.text, is_column)
        if not adding:
            self.removed.append(variable)
        return [(variable,)]

    def sum(self, node: Node, adding: bool) -> list[_Term]:
        terms: dict[frozenset[Reference], _Term] = {}
        for sign, part in zip(node.value, node.arguments, strict=True):
            for term in self.terms(part, adding == (sign == "+")):
                if sign == "+":
                    terms.setdefault(frozenset(term), term)
                else:
                    terms.pop(frozenset(term), None)
        return list(terms.values())

    def combine(self, node: Node, adding: bool) -> list[_Term]:
        if node.value not in ("**", ":", "*", "/", "%in%"):
            raise ValueError(f"cannot read the term {node.text}; to compute it, write I(…)")
        left = self.terms(node.arguments[0], adding)
        if node.value == "**":
            power = node.arguments[1].value
            if not isinstance(power, int) or power < 1:
                raise ValueError(f"cannot read the term {node.text}; for a power, write I(…)")
            terms = left
            for _ in range(min(power, len(left)) - 1):
                terms = _products(terms, left, node)
            return terms
        right = self.terms(node.arguments[1], adding)
        if node.value == "/":
            return _distinct(left + _products(_joined(left), right, node))
        if node.value == "%in%":
            return _products(left, _joined(right), node)
        products = _products(left, right, node)
        return products if node.value == ":" else _distinct(left + right + products)


def _joined(terms: list[_Term]) -> list[_Term]:
    """The one term that has all their variables, or no term if they have none."""
    return [tuple(chain(*terms))] if terms else []
