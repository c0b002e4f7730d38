"""The error that bad input raises, and the place it points to."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    """A position in a user's file; lines and columns count from 1."""

    file: str
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class InputError(Exception):
    """Something the user wrote cannot be used. Commands print it and exit with status 2."""

    def __init__(self, place: Place | None, cause: str, fix: str = "") -> None:
        super().__init__(place, cause, fix)
        self.place, self.cause, self.fix = place, cause, fix

    def __str__(self) -> str:
        where = f"{self.place}: " if self.place else ""
        return f"{where}error: {self.cause}" + (f"\n  fix: {self.fix}" if self.fix else "")
