"""From the text of a formula to a syntax tree, by R's grammar.

Python's lists, dicts, attributes, subscripts and its operators ** // % ~ are read too.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, NoReturn

QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`"""
_NAME = re.compile(r"[^\W\d][\w.]*")
_NUMBER = re.compile(r"(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?L?")
_TOKEN = re.compile(rf"{QUOTED}|{_NAME.pattern}|{_NUMBER.pattern}|%(?:in|/)?%|\*\*|//|[<>=!]=|\S")

# How tightly each operator binds, in the order of R's ?Syntax.
_COMPARISON, _SUM, _SIGN, _POWER = 4, 5, 9, 10
_PREFIX = {"!": 3, "-": _SIGN, "+": _SIGN, "~": _SIGN}
_INFIX = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], _COMPARISON),
    **dict.fromkeys(["+", "-"], _SUM),
    **dict.fromkeys(["*", "/", "//", "%"], 6),
    **dict.fromkeys(["%in%", "%%", "%/%"], 7),
    ":": 8,
    "**": _POWER,
}


class Node(NamedTuple):
    """`text` is the source, evenly spaced, and `value` a literal, a name or an operator.

    A call's first argument is its function. A sum's value has one sign for each argument.
    """

    kind: Literal["literal", "name", "brackets", "sum", "operator", "attribute", "call"]
    text: str
    value: Any = None
    arguments: tuple[Node, ...] = ()
    keywords: Mapping[str, Node] = {}


def name_node(name: str) -> Node:
    return Node("name", name if _NAME.fullmatch(name) else f"`{name}`", name)


def parse(text: str) -> Node:
    parser = _Parser(text)
    node = parser.expression()
    parser.expect("")
    return node


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        tokens = ["**" if token == "^" else token for token in _TOKEN.findall(text)]
        self.pending = ["", "", *reversed(tokens)]  # the next token is last; "" is the end

    def fail(self, token: str) -> NoReturn:
        found = f"{token!r} is out of place" if token else "it ends too soon"
        raise ValueError(f"cannot read {self.text!r} in the formula: {found}")

    def accept(self, token: str) -> bool:
        found = self.pending[-1] == token
        if found:
            self.pending.pop()
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.fail(self.pending[-1])

    def expression(self, floor: int = 0) -> Node:
        """The longest expression whose operators all bind more tightly than `floor`."""
        left = self.operand()
        while (binding := _INFIX.get(self.pending[-1], 0)) > floor:
            if binding == _SUM:
                left = self.sum(left)
                continue
            symbol = self.pending.pop()
            right = self.expression(_SIGN if binding == _POWER else binding)
            if binding == _COMPARISON == _INFIX.get(self.pending[-1]):
                self.fail(self.pending[-1])
            spaced = symbol if symbol == ":" else f" {symbol} "
            left = Node("operator", left.text + spaced + right.text, symbol, (left, right))
        return left

    def sum(self, first: Node) -> Node:
        """One node for the whole sum, which may have thousands of parts."""
        signs = "+"
        parts = [first]
        while _INFIX.get(self.pending[-1]) == _SUM:
            signs += self.pending.pop()
            parts.append(self.expression(_SUM))
        text = " ".join(f"{sign} {part.text}" for sign, part in zip(signs, parts, strict=True))
        return Node("sum", text.removeprefix("+ "), signs, tuple(parts))

    def operand(self) -> Node:
        token = self.pending.pop()
        if token in _PREFIX:
            node = self.expression(_PREFIX[token])
            if token in "+-":
                return Node("sum", token + node.text, token, (node,))
            return Node("operator", token + node.text, "!", (node,))
        node = self.atom(token)
        while True:
            if self.accept("("):
                node = self.call(node)
            elif self.accept("["):
                key = self.expression()
                if key.value == ":" and key.kind == "operator":
                    self.fail(":")  # R and Python would select different rows
                self.expect("]")
                method = Node("attribute", node.text, "__getitem__", (node,))
                node = Node("call", f"{node.text}[{key.text}]", None, (method, key))
            elif self.accept("."):
                path = self.pending.pop()
                node = Node("attribute", f"{node.text}.{path}", path, (node,))
            else:
                return node

    def atom(self, token: str) -> Node:
        if token == "." or _NAME.fullmatch(token):
            return Node("name", token, token)
        if len(token) > 1 and token[0] == "`":
            return name_node(token[1:-1])
        if _NUMBER.fullmatch(token):
            digits = token.removesuffix("L").replace("_", "")
            number = int(digits) if digits.isdigit() else float(digits)
            return Node("literal", repr(number), number)
        if len(token) > 1 and token[0] in "'\"":
            string = ast.literal_eval(token)
            return Node("literal", repr(string), string)
        if token == "{" and self.pending[-2] == ":":
            return self.dictionary()
        if token not in ("(", "[", "{"):
            self.fail(token)
        closing = {"(": ")", "[": "]", "{": "}"}[token]
        items: list[Node] = []
        while self.has_item(closing, bool(items)):
            items.append(self.expression())
        text = token + ", ".join(item.text for item in items) + closing
        if token == "[" or len(items) != 1:
            return Node("operator", text, "[]", tuple(items))
        # {x + 1} is formulaic's way to write I(x + 1).
        return Node("brackets" if token == "(" else "operator", text, "I", tuple(items))

    def has_item(self, closing: str, after_item: bool) -> bool:
        """Passes over the comma before the next item, or else the closing bracket."""
        if after_item and self.pending[-1] != closing:
            self.expect(",")
        return not self.accept(closing)

    def dictionary(self) -> Node:
        pairs: list[Node] = []
        while self.has_item("}", bool(pairs)):
            key = self.operand()
            self.expect(":")
            value = self.expression()
            pairs.append(Node("operator", f"{key.text}: {value.text}", "[]", (key, value)))
        return Node("operator", f"{{{', '.join(p.text for p in pairs)}}}", "{}", tuple(pairs))

    def call(self, function: Node) -> Node:
        arguments = []
        keywords = {}
        texts = list[str]()
        while self.has_item(")", bool(texts)):
            if self.pending[-2] != "=":
                arguments.append(self.expression())
                texts.append(arguments[-1].text)
                continue
            name = self.pending.pop()
            self.expect("=")
            keyword = name.replace(".", "_")  # R's na.rm is na_rm
            if keyword in keywords or not keyword.isidentifier():
                self.fail(name)
            keywords[keyword] = self.expression()
            texts.append(f"{name}={keywords[keyword].text}")
        if function.text == "Q" and len(texts) == 1 and texts[0][0] in "'\"":
            return name_node(arguments[0].value)  # patsy's way to quote a name
        text = f"{function.text}({', '.join(texts)})"
        return Node("call", text, None, (function, *arguments), keywords)
