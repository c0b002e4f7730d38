"""Writes generated folders, without ever losing a file that pinngen did not write."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pinngen.codegen import render
from pinngen.compiler import Compilation
from pinngen.errors import InputError, Place
from pinngen.runtime.files import replacing

MANIFEST = ".pinngen.json"
MANIFEST_FORMAT = 1


@dataclass(frozen=True)
class Target:
    """A generated folder as it should be."""

    folder: Path
    files: Mapping[str, bytes]

    def written_before(self) -> dict[str, str]:
        """The checksums that the last build recorded, for the files that are still there."""
        try:
            manifest = json.loads((self.folder / MANIFEST).read_bytes())
            recorded = dict(manifest["sha256"]) if manifest["format"] == MANIFEST_FORMAT else {}
        except (OSError, ValueError, LookupError, TypeError):
            return {}
        present = {path.name for path in self.folder.iterdir()}
        return {name: value for name, value in recorded.items() if name in present}

    def stale(self) -> list[Path]:
        """The files that a build would write or remove."""
        wanted = {name: checksum(content) for name, content in self.files.items()}
        paths = (self.folder / name for name in sorted({*wanted, *self.written_before()}))
        return [path for path in paths if checksum_on_disk(path) != wanted.get(path.name)]

    def check_replaceable(self, force: bool) -> None:
        before = self.written_before()
        for path in filter(Path.exists, self.stale()):
            if not path.is_file():
                raise InputError(None, f"{path} is not a file", "move it, or choose another --out")
            if not force and checksum_on_disk(path) != before.get(path.name):
                how = "edited since it was built" if path.name in before else "not built by pinngen"
                raise InputError(
                    Place(str(path)),
                    f"this file was {how}, and would be lost",
                    "move it, choose another --out, or add --force to replace it",
                )


def checksum(content: bytes) -> str:
    """Line endings do not count, since git may convert them."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def checksum_on_disk(path: Path) -> str | None:
    return checksum(path.read_bytes()) if path.is_file() else None


def make_targets(compilations: Sequence[Compilation], out: Path) -> list[Target]:
    targets: dict[str, Target] = {}
    for compilation in compilations:
        problem, name = compilation.problem, compilation.problem.name
        if name.casefold() in targets:  # one folder on macOS and Windows
            raise InputError(
                problem.place,
                f"an earlier spec is also built into {out / name}",
                "give each spec its own `name:`",
            )
        files = {file: text.encode() for file, text in render(problem, compilation.plan).items()}
        targets[name.casefold()] = Target(out / name, files)
    return list(targets.values())


def write_targets(targets: Sequence[Target], force: bool) -> None:
    """All or nothing: every file is checked and written out before any takes its place."""
    for target in targets:
        target.check_replaceable(force)
    outdated = []
    with ExitStack() as drafts:
        for target in targets:
            stale = {path.name for path in target.stale()}
            outdated += [target.folder / name for name in stale - target.files.keys()]
            sums = {name: checksum(content) for name, content in sorted(target.files.items())}
            manifest = json.dumps({"format": MANIFEST_FORMAT, "sha256": sums}, indent=2) + "\n"
            changed = {name: content for name, content in target.files.items() if name in stale}
            for name, content in {MANIFEST: manifest.encode(), **changed}.items():
                with drafts.enter_context(replacing(target.folder / name)) as stream:
                    stream.write(content)
    for path in outdated:
        path.unlink()
