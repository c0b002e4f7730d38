"""Reads and writes tables of numbers as plain CSV or npz."""

import csv
import zipfile
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pinngen.runtime.files import replacing

ROWS_PER_WRITE = 20_000


@dataclass(frozen=True)
class Table:
    file: str
    names: tuple[str, ...]
    values: NDArray[np.float64]  # (rows, names); NaN where a cell is missing
    lines: NDArray[np.int64]  # each row's line in the file, or its number in an npz


class TableError(Exception):
    """Holds the line at fault, counted from 1, the cause, and perhaps a fix."""


def read_plain_table(path: Path, names: Sequence[str]) -> Table:
    """The named columns of an npz, or of a UTF-8 file with commas and one header line."""
    if path.suffix.lower() == ".npz":
        return table_of_arrays(path, read_arrays(path), names)
    numbers, lines = array("d"), array("q")
    with path.open(encoding="utf-8-sig", newline="") as stream:
        rows = csv.reader(stream, skipinitialspace=True, strict=True)
        try:
            header = [cell.strip("# \t") for cell in next(rows, [])]
            columns = [find_once(name, header) for name in names]
            for row in filter(any, rows):  # a blank row may still have its commas
                if len(row) != len(header):
                    raise ValueError(f"{len(row)} cells stand under {len(header)} headers")
                numbers.extend([float(row[column]) for column in columns])
                lines.append(rows.line_num)
        except UnicodeDecodeError:
            raise TableError(1, "the file is not UTF-8 text") from None
        except (ValueError, csv.Error) as error:
            raise TableError(rows.line_num, str(error)) from None
    values = np.array(numbers).reshape(len(lines), len(names))
    return Table(str(path), tuple(names), values, np.array(lines))


def find_once(name: str, header: Sequence[str]) -> int:
    if header.count(name) != 1:
        found = ", ".join(map(repr, header))[:200] or "nothing"
        raise TableError(1, f"exactly one column must be named {name!r}, but found {found}")
    return header.index(name)


def read_arrays(path: Path) -> dict[str, NDArray[np.generic]]:
    with path.open("rb") as stream:
        try:
            return dict(np.lib.npyio.NpzFile(stream, allow_pickle=False))
        except (ValueError, EOFError, zipfile.BadZipFile):
            raise TableError(1, "the file is not an npz of plain arrays") from None


def table_of_arrays(
    path: Path, arrays: dict[str, NDArray[np.generic]], names: Sequence[str]
) -> Table:
    """Arrays of one shape, such as a mesh grid, are flattened; single numbers are repeated."""
    found = list(arrays.values())
    columns = [np.squeeze(found[find_once(name, list(arrays))]) for name in names]
    if any(column.dtype.kind not in "fiu" for column in columns):
        raise TableError(1, f"the arrays {', '.join(names)} must hold real numbers")
    if len({column.shape for column in columns} - {()}) > 1:
        shapes = ", ".join(f"{n} {c.shape}" for n, c in zip(names, columns, strict=True))
        raise TableError(1, f"the arrays differ in shape: {shapes}")
    values = np.stack([column.ravel() for column in np.broadcast_arrays(*columns)], axis=1)
    return Table(str(path), tuple(names), values.astype(float), np.arange(1, len(values) + 1))


def write_plain_table(path: Path, names: Sequence[str], values: NDArray[np.float64]) -> None:
    """As npz or TSV if the suffix says so, else as CSV. Every number reads back exactly."""
    with replacing(path) as stream:
        if path.suffix.lower() == ".npz":
            # np.savez would take a column called `file` for its own argument.
            with zipfile.ZipFile(stream, "w") as archive:
                for name, column in zip(names, values.T, strict=True):
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.save(member, column)
            return
        separator = "\t" if path.suffix.lower() == ".tsv" else ","
        stream.write(f"{separator.join(names)}\n".encode())
        row = separator.join(["%r"] * len(names)) + "\n"
        for start in range(0, len(values), ROWS_PER_WRITE):
            block = values[start : start + ROWS_PER_WRITE]
            stream.write((row * len(block) % tuple(block.ravel().tolist())).encode())
