"""Lowers what follows `on` to faces of the box, or to parts of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import sympy
from sympy.logic.boolalg import Boolean

from pinngen.analysis.expressions import Scope
from pinngen.analysis.operators import space_axes
from pinngen.analysis.records import Coordinate
from pinngen.spec.text import Node, suggestion

MAX_FACES = 256
WHOLE_BOUNDARY = ("boundary", "box")


@dataclass(frozen=True)
class Face:
    fixed: Mapping[int, sympy.Expr] = field(default_factory=dict)
    where: Boolean = sympy.true
    boundary_axis: int | None = None  # if it came from the word `boundary`


class Faces:
    def __init__(self, scope: Scope, coordinates: Sequence[Coordinate]) -> None:
        self.scope, self.coordinates = scope, coordinates

    def same(self, axis: int, first: sympy.Expr, second: sympy.Expr) -> bool:
        """Whether two positions are one, as `L` and `1` may be."""
        coordinate = self.coordinates[axis]
        low, high = self.scope.ranges[coordinate.symbol]
        a, b = (self.scope.number(value, coordinate.place) for value in (first, second))
        return math.isclose(a, b, rel_tol=0, abs_tol=1e-14 * (high - low))

    def side(self, axis: int, value: sympy.Expr) -> int:
        """-1 at an axis's low end, 1 at its high end, and 0 inside."""
        coordinate = self.coordinates[axis]
        return self.same(axis, value, coordinate.high) - self.same(axis, value, coordinate.low)

    def lower(self, node: Node) -> list[Face]:
        if not self._names_a_face(node):
            return [Face(where=self._part(node))]
        if node.kind == "name":
            return self._boundary(node)
        if node.kind == "comparison":
            return [self._plane(node)]
        faces = [] if node.kind == "either" else [Face()]
        for part in node.children:
            more = self.lower(part)
            if node.kind == "either":
                faces += more
            else:
                faces = [met for a in faces for b in more if (met := self._meet(a, b))]
            if len(faces) > MAX_FACES:
                raise node.error(f"one condition may name at most {MAX_FACES} places")
        return faces

    def _names_a_face(self, node: Node) -> bool:
        if node.kind in ("both", "either"):
            return any(map(self._names_a_face, node.children))
        if node.kind == "comparison":
            return any(operator.value == "=" for operator in node.children[1::2])
        return node.kind == "name" and node.value in WHOLE_BOUNDARY

    def _part(self, node: Node) -> Boolean:
        if node.kind == "name" and node.value not in self.scope.names.declared:
            fix = suggestion(node.value, WHOLE_BOUNDARY) or "write 'on boundary' or 'on x = 0'"
            raise node.error(f"'{node.value}' is not a place", fix)
        if node.kind == "vector":
            raise node.error("a point needs its coordinates' names", "write 'on x = 0 and y = 0'")
        test = self.scope.test(node)
        if others := set(self.scope.varying(test)) - set(self.scope.names.coordinates):
            raise node.error(f"a place cannot depend on {min(others, key=str)}")
        return test

    def _boundary(self, word: Node) -> list[Face]:
        faces = [
            Face({axis: end}, boundary_axis=axis)
            for axis in space_axes(self.scope, word)
            if not self.coordinates[axis].periodic
            for end in (self.coordinates[axis].low, self.coordinates[axis].high)
        ]
        if not faces:
            fix = "remove this condition, or a coordinate from 'periodic'"
            raise word.error("there is no boundary: every space coordinate is periodic", fix)
        return faces

    def _plane(self, node: Node) -> Face:
        fix = "write a face as 'x = 0', and join several with 'or' or 'and'"
        if len(node.children) != 3:
            raise node.error("a face is one coordinate at one value", fix)
        name, _, value = node.children
        if value.value in self.scope.names.axes and name.value not in self.scope.names.axes:
            name, value = value, name
        axis = self.scope.names.axis(name)
        return Face({axis: self.scope.position(value, axis, fix)})

    def _meet(self, first: Face, second: Face) -> Face | None:
        shared = first.fixed.keys() & second.fixed.keys()
        if not all(self.same(axis, first.fixed[axis], second.fixed[axis]) for axis in shared):
            return None
        axis = second.boundary_axis if first.boundary_axis is None else first.boundary_axis
        return Face({**first.fixed, **second.fixed}, first.where & second.where, axis)
