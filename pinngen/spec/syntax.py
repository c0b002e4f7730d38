"""Parses the text of an expression into `Node`s, and explains what cannot be parsed."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import lark

from pinngen.errors import InputError
from pinngen.spec.text import MAX_NESTING, TOO_DEEP, Node, Text, shortened

MAX_LENGTH = 50_000
KEYWORDS = ("on", "in", "if", "else", "and", "or", "not")
DERIVATIVE_FIX = "write a derivative as u_x, u_xx, y' or diff(u, x)"

# One character for one, so that offsets still point into the user's text.
_LOOKALIKES = {
    "-": "\u2212\u2010\u2011\u2012\u2013\u2014",
    "*": "\u00d7\u00b7\u22c5\u2217\u2219\u2022",
    "/": "\u00f7\u2215\u2044",
    "'": "\u2032\u2019\u2018\u02b9\u02bc\u00b4",
    '"': "\u2033\u201d\u201c",
    "^": "\u02c6",
    " ": "\u200b\u2060\u2061\ufeff",
}
_TYPOGRAPHY = {ord(odd): plain for plain, group in _LOOKALIKES.items() for odd in group}
_OPERATORS = {"≤": "<=", "≥": ">=", "≠": "!=", "==": "="}
_LEIBNIZ = re.compile(r"∂|\bd(\^?\d|[²³⁴])?[^\W\d]?\w?\s*/\s*d[^\W\d]")
_FIXES = {
    "|": "write |x| as abs(x)",
    "√": "write sqrt(x)",
    "∇": "write laplacian(u), grad(u) or div(v)",
    "{": "use round brackets, and write u_{xx} as u_xx",
    "\\": "LaTeX is not read; write, say, alpha*u_xx",
    "%": "write a percentage as a fraction, such as 0.05",
    ";": "give each entry a line of its own, starting with '- '",
    "#": "put a space before the '#' of a comment",
    "∞": "the domain must be finite; cut it off where the solution has settled",
    "[": "use round brackets",
}
_OPERANDS = ("NAME", "NUMBER", "FRACTION")
_NESTING = ("call", "method", "part", "power", "prime", "negative", "opposite", "conditional")


@dataclass(frozen=True)
class Statement:
    """`left = right on region`; it has one side if it is an expression that is zero."""

    sides: tuple[Node, ...]
    region: Node | None  # its value is "on" or "in"


def parse_statement(text: Text) -> Statement:
    if text.tree is not None:
        sides, region = (text.tree,), None
    else:
        parts = _parse(text, listed=False).children
        sides, region = parts[0].children, parts[1] if parts[1:] else None  # type: ignore[assignment]
    if len(sides) > 2 and "\n" in text.written.strip():
        raise sides[2].error("several statements have run together", "start each with '- '")
    return Statement(_equated(sides[0]) if len(sides) == 1 else sides, region)


def parse_expression(text: Text) -> Node:
    statement = parse_statement(text)
    if statement.region or len(statement.sides) > 1:
        extra = statement.region or statement.sides[1]
        raise extra.error("expected a value here, with no '=', 'on' or 'in'")
    return statement.sides[0]


def parse_list(text: Text) -> tuple[Node, ...]:
    """Expressions with commas between them."""
    if text.tree is not None:
        return (text.tree,)
    return _parse(text, listed=True).children[0].children[0].children


def _equated(node: Node) -> tuple[Node, ...]:
    """The two sides of `Eq(a, b)` or `a == b`."""
    parts = node.children
    if node.kind == "call" and parts[0].value == "Eq" and len(parts) == 3:
        return parts[1:]
    if node.kind == "comparison" and all(operator.value == "=" for operator in parts[1::2]):
        return parts[::2]
    return (node,)


@cache
def _parser() -> lark.Lark:
    grammar = files("pinngen.spec").joinpath("grammar.lark").read_text(encoding="utf-8")
    return lark.Lark(grammar, parser="lalr", lexer="basic", maybe_placeholders=False)


def _parse(text: Text, listed: bool) -> Node:
    if len(text) > MAX_LENGTH:
        raise InputError(text.place, f"an expression may hold at most {MAX_LENGTH:,} characters")
    if not text.strip():
        raise InputError(text.place, "a value is missing here")
    plain = text.translate(_TYPOGRAPHY).replace("\u2034", "'''").replace("\u2057", "''''")
    seen: list[lark.Token] = []
    parser = _parser().parse_interactive()
    try:
        if listed:
            parser.feed_token(lark.Token("LSQB", "[", 0))
        for token in _tokens(plain, text):
            parser.feed_token(token)
            seen.append(token)
        if listed:
            parser.feed_token(lark.Token("RSQB", "]", len(plain)))
        tree = parser.feed_token(lark.Token("$END", "", len(plain)))
    except lark.UnexpectedCharacters as error:
        offset = error.pos_in_stream or 0
        cause, fix = f"{error.char!r} has no meaning in an expression", _FIXES.get(error.char, "")
    except lark.UnexpectedToken as error:
        offset = error.token.start_pos or 0
        cause, fix = _diagnosis(error.token, seen)
    else:
        return _node(tree, text)
    fix = DERIVATIVE_FIX if _LEIBNIZ.search(plain) else fix
    raise InputError(text.place_at(offset), cause, fix)


def _tokens(plain: str, text: Text) -> Iterator[lark.Token]:
    opened: list[lark.Token] = []
    testing = False
    for token in _parser().lex(plain):
        if token in ("(", "["):
            opened.append(token)
            if len(opened) > MAX_NESTING:
                raise InputError(text.place_at(token.start_pos or 0), TOO_DEEP)
        elif token in (")", "]") and opened:
            opened.pop()
        elif not opened and token in ("on", "in", "if", "else"):
            testing = token != "else"
        elif not opened and not testing and token == "=":
            token = token.update(type="_EQUALS")
        yield token
    if opened:
        place = text.place_at(opened[-1].start_pos or 0)
        raise InputError(place, f"this '{opened[-1]}' is never closed")


def _diagnosis(token: lark.Token, seen: list[lark.Token]) -> tuple[str, str]:
    if token == "," and "on" in seen:
        return (
            "a comma after 'on' could mean several places or one point",
            "join several places with 'or', and the coordinates of one point with 'and'",
        )
    if token == ",":
        return (
            "a comma cannot stand here",
            "write decimals with a point (0.5), and give each entry its own line, after '- '",
        )
    unanswered = sum((word == "if") - (word == "else") for word in seen)
    if unanswered > 0 and token.type not in _OPERANDS:
        return "this 'if' has no 'else'", "write 'a if x < 0.5 else b', or 'on' for a place"
    if not token:
        return f"the expression stops short after '{seen[-1] if seen else ''}'", ""
    if token.type in _OPERANDS and seen:
        before, after = shortened(seen[-1], 30), shortened(token, 30)
        if token in ("at", "for", "when", "where"):
            return f"'{token}' has no meaning here", "name a place with 'on', as in 'on x = 0'"
        fix = f"to multiply, write {before}*{after}"
        if seen[-1].type == "NUMBER" and token.start_pos != seen[-1].end_pos:
            fix += "; units are not read, and each entry of a list starts with '- '"
        return f"an operator is missing between '{before}' and '{after}'", fix
    return f"'{token}' cannot stand here", _FIXES.get(token, "")


def _node(tree: lark.Tree[lark.Token], source: Text) -> Node:
    """Built from the leaves up, since the depth is not yet known to be safe for recursion."""
    built: dict[int, tuple[Node, int]] = {}
    for subtree in tree.iter_subtrees():
        kind = str(subtree.data)
        token = next((part for part in subtree.children if isinstance(part, lark.Token)), None)
        below = [built[id(part)] for part in subtree.children if isinstance(part, lark.Tree)]
        children = tuple(child for child, _ in below)
        starts = [child.offset for child in children[:1]]
        if token is not None:
            starts.append(token.start_pos or 0)
        node = Node(kind, _value(token or ""), children, source, min(starts))
        depth = max((depth + (kind in _NESTING) for _, depth in below), default=0)
        if depth > MAX_NESTING:
            raise node.error(TOO_DEEP)
        built[id(subtree)] = node, depth
    return built[id(tree)][0]


def _value(token: str) -> str:
    return _OPERATORS.get(token) or plain_name(token).translate(_TYPOGRAPHY).replace('"', "''")


def plain_name(name: str) -> str:
    """One spelling for letters that look alike, such as the micro sign and mu."""
    name = unicodedata.normalize("NFKC", str(name))
    return "pi" if name == "π" else name
