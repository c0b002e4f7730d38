"""Wraps long lines of generated code, so that templates and printers need not count columns."""

import re
from collections.abc import Iterator

from pinngen.codegen.text import WIDTH, columns

INDENT = "    "
TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[(\[{]|[)\]}]|,(?: |$)| (?:if|else|[<>=!]=|[-+*/%<>&|]) ')
STATEMENT = re.compile(r"return |[\w\[\], ]+ = ")
# From the loosest to the tightest.
SEPARATORS = ("if else", "< > <= >= == !=", "|", "&", "+ -", "* / %")


def wrap_source(source: str) -> str:
    """Every statement longer than the width must be on a line of its own."""
    lines = (part for line in source.splitlines() for part in wrap_statement(line))
    return "\n".join(lines) + "\n"


def wrap_statement(line: str) -> list[str]:
    if columns(line) <= WIDTH:
        return [line]
    text = line.lstrip()
    indent = line.removesuffix(text)
    if (head := STATEMENT.match(text)) and len(split_operands(text[head.end() :])) > 1:
        body = wrap(text[head.end() :], indent + INDENT)
        return [f"{indent}{head[0]}(", *body, f"{indent})"]
    return open_bracket(text, indent)


def wrap(text: str, indent: str) -> list[str]:
    """Lines for an expression that stands inside brackets."""
    if columns(indent + text) <= WIDTH:
        return [indent + text]
    operands = split_operands(text)
    if len(operands) == 1:
        return open_bracket(text, indent)
    lines = []
    for operand in operands:
        lines += wrap(operand, indent)
    return lines


def open_bracket(text: str, indent: str) -> list[str]:
    """Puts the contents of the longest bracket on lines of their own."""
    edges = [token for token in outer_tokens(text) if token[0] in "([{}])"]
    pairs = [(a.end(), b.start()) for a, b in zip(edges[::2], edges[1::2], strict=False)]
    start, end = max(pairs, key=lambda pair: pair[1] - pair[0], default=(0, 0))
    if start == end:
        return [indent + text]
    inside = text[start:end]
    commas = [token for token in outer_tokens(inside) if token[0].startswith(",")]
    items = cut(inside, [token.end() for token in commas])
    # Round brackets that follow no name only group, unless they hold a comma.
    is_list = bool(commas) or bool(re.search(r"\w\($|\{$", text[:start]))
    if is_list and not items[-1].endswith(","):
        items[-1] += ","
    body = [line for item in items for line in wrap(item, indent + INDENT)]
    return [indent + text[:start], *body, indent + text[end:]]


def split_operands(text: str) -> list[str]:
    """Splits before each of the loosest operators outside brackets."""
    tokens = list(outer_tokens(text))
    for level in SEPARATORS:
        if found := [token.start() for token in tokens if token[0].strip() in level.split()]:
            return cut(text, found)
    return [text]


def cut(text: str, positions: list[int]) -> list[str]:
    pieces = (text[a:b].strip() for a, b in zip([0, *positions], [*positions, None], strict=True))
    return [piece for piece in pieces if piece]


def outer_tokens(text: str) -> Iterator[re.Match[str]]:
    """Strings, separators and brackets that no bracket encloses."""
    depth = 0
    for token in TOKEN.finditer(text):
        depth -= token[0] in ")]}"
        if depth == 0:
            yield token
        depth += token[0] in "([{"
