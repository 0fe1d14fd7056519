"""Changes to files, made whole or not at all, and undone only if nothing later would be lost.

Every change is a list of moves. What is replaced or deleted moves into the data folder, new
content moves out of it, and undo makes the same moves backwards.
"""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from surestep.state.calls import Effect
from surestep.state.errors import ToolError
from surestep.tools.builtin.workspace import Sandbox
from surestep.tools.contract import Hook, Tool, ToolContext, tool


class FileMove(NamedTuple):
    source: Path
    target: Path


class Changes:
    """The changes made to one workspace, each kept under its write's key."""

    def __init__(self, workspace: Sandbox) -> None:
        self.workspace = workspace
        self.kept = workspace.home / "undo"

    def tool(self, effect: Effect, **options: Any) -> Callable[[Hook], Tool]:
        """`@tool`, for a function that makes its change here."""
        options |= {"undo": self.undo, "reconcile": self.reconcile, "refusals": [ToolError]}
        return tool(effect=effect, **options)

    def write(
        self, ctx: ToolContext, name: str, content: bytes, overwrite: bool, result: Any
    ) -> Any:
        path = self.workspace.target(name)
        with self._begin(ctx) as folder:
            (folder / "new").write_bytes(content)
            moves = [FileMove(folder / "new", path)]
            if path.exists() and not overwrite:
                hint = "Choose another name, or set overwrite to true."
                raise ToolError(f"{name} already exists.", "arguments", hint)
            if path.exists():
                shutil.copymode(self.workspace.file(name), folder / "new")
                moves.insert(0, FileMove(path, folder / "old"))
            return self._commit(folder, moves, result)

    def delete(self, ctx: ToolContext, paths: Sequence[Path], result: Any) -> Any:
        with self._begin(ctx) as folder:
            moves = [FileMove(path, folder / str(number)) for number, path in enumerate(paths)]
            return self._commit(folder, moves, result)

    def move(self, ctx: ToolContext, moves: Sequence[FileMove], result: Any) -> Any:
        with self._begin(ctx) as folder:
            return self._commit(folder, moves, result)

    def reconcile(self, ctx: ToolContext) -> Any:
        folder = self.kept / ctx.idempotency_key
        if (folder / "result.json").exists():
            return json.loads((folder / "result.json").read_bytes())
        if (folder / "moves.json").exists():
            raise RuntimeError(f"The change was cut short. {folder} holds its files and moves.")
        return None

    def undo(self, ctx: ToolContext) -> None:
        record = self.kept / ctx.undoes / "moves.json"
        if not record.exists():
            raise ToolError(f"What undo needs is no longer in {self.kept}.")
        root, moves = self.workspace.root, []
        with FileLock(self.kept / "lock"):
            for source, target, digest in reversed(json.loads(record.read_bytes())):
                back = FileMove(*(Path(os.path.normpath(root / name)) for name in (target, source)))
                if any(path != path.resolve() for path in back) or _digest(back.source) != digest:
                    raise ToolError(f"{target} has changed since, so nothing was undone.")
                moves.append(back)
            self._apply(moves)

    @contextmanager
    def _begin(self, ctx: ToolContext) -> Iterator[Path]:
        folder = self.kept / (ctx.idempotency_key or secrets.token_hex(16))
        try:
            self.workspace.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.kept.mkdir(mode=0o700, exist_ok=True)
            with FileLock(self.kept / "lock"):
                if folder.exists():
                    folder.rename(folder.with_suffix(f".{secrets.token_hex(4)}"))
                folder.mkdir()
                try:
                    yield folder
                except ToolError:
                    shutil.rmtree(folder)
                    raise
        except OSError as error:
            if (folder / "moves.json").exists():
                raise
            raise ToolError(f"Nothing was changed: {error}.") from None

    def _commit(self, folder: Path, moves: Sequence[FileMove], result: Any) -> Any:
        record = [[*map(self._name, move), _digest(move.source)] for move in moves]
        (folder / "moves.json").write_text(json.dumps(record))
        self._apply(moves)
        (folder / "result.json").write_text(json.dumps(result))
        return result

    def _apply(self, moves: Sequence[FileMove]) -> None:
        done: list[FileMove] = []
        for source, target in moves:
            try:
                if os.path.lexists(target):
                    raise FileExistsError(0, f"{self._name(target)} already exists")
                target.parent.mkdir(parents=True, exist_ok=True)
                _rename(source, target)
            except OSError as error:
                for earlier in reversed(done):
                    _rename(earlier.target, earlier.source)
                name = self._name(target if source.is_relative_to(self.kept) else source)
                raise ToolError(f"Nothing was changed ({name}): {error.strerror}.") from None
            done.append(FileMove(source, target))

    def _name(self, path: Path) -> str:
        root = self.workspace.root
        return os.path.relpath(path, root) if path.drive == root.drive else str(path)


def overwriting(path: str, overwrite: bool) -> str | None:
    """The approval rule of every tool that writes a file."""
    return f"It replaces {path}." if overwrite else None


def _rename(source: Path, target: Path) -> None:
    """Moves a file. Between disks that is a copy, which is removed if the move fails."""
    try:
        shutil.move(source, target)
    except OSError:
        if source.exists() and target.exists():
            target.unlink()
        raise


def _digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
