"""The one folder that built-in tools may touch, and the parts of it that they may not."""

import difflib
import os
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path, PureWindowsPath

from pydantic import AfterValidator
from sqlalchemy import make_url

from surestep.state.base import shorten
from surestep.state.errors import ToolError, UsageError
from surestep.state.settings import Settings, load_settings

FILE_BYTES = 50_000_000
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[1-9¹²³]) *(\..*)?", re.I)
Folder = str | os.PathLike[str]


class Sandbox:
    """Keeps every path that a model gives inside one folder, and out of its private files."""

    def __init__(self, root: Folder, home: Folder | None = None) -> None:
        settings = load_settings(home=home)
        self.root = Path(root).expanduser().resolve()
        self.home = settings.home.expanduser().resolve()
        self._private = [_fold(str(path.resolve())) for path in _private_files(settings)]
        if not self.root.is_dir():
            raise UsageError(f"The workspace {root} is not a folder.")
        if self.root.is_relative_to(self.home):
            raise UsageError(f"The workspace {root} must not be inside the data folder.")

    def name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    @property
    def inside(self) -> AfterValidator:
        """A validator of a write's paths, so that nobody is asked about a call that must fail."""

        def check(given: str | Sequence[str]) -> str | Sequence[str]:
            for name in [given] if isinstance(given, str) else given:
                if not Path(os.path.normpath(self.root / name)).is_relative_to(self.root):
                    advice = "give a relative path, as list_files shows them"
                    raise ValueError(f"{shorten(name, 100)} is outside the workspace; {advice}")
            return given

        return AfterValidator(check)

    def locate(self, name: str) -> Path:
        """Where a name leads, links followed, if the tools may go there."""
        try:
            if sys.platform == "win32" and not _is_plain_on_windows(self.root, name):
                raise ValueError
            path = (self.root / name).resolve()
            path.exists()  # Raises if a name is too long.
        except (OSError, RuntimeError, ValueError):
            raise ToolError(f"{shorten(name, 100)!r} is not a usable path.", "arguments") from None
        if not path.is_relative_to(self.root):
            hint = "Give a path relative to the workspace, such as notes.txt."
            raise ToolError(f"{name} is outside the workspace.", "permission", hint)
        if self._is_private(path):
            raise ToolError(f"{name} is private: it is hidden, or holds settings.", "permission")
        return path

    def file(self, name: str) -> Path:
        """A regular file that exists."""
        path = self.locate(name)
        if path.is_dir():
            raise ToolError(f"{name} is a folder.", "arguments", "Name each file in it.")
        if not path.is_file():
            names = [self.name(other) for other in islice(self.walk(), 2000)]
            near = ", ".join(difflib.get_close_matches(name[:200], names, 5, 0))
            raise ToolError(f"There is no file {name}.", "arguments", near and f"Files: {near}.")
        return path

    def target(self, name: str) -> Path:
        """A path to change. It must be the very one that a person reads in the request."""
        path = self.locate(name)
        if path != Path(os.path.normpath(self.root / name)):
            hint = f"Name the file itself: {self.name(path)}."
            raise ToolError(f"{name} leads through a link.", "arguments", hint)
        if path.is_dir() or name.endswith(("/", os.sep)):
            raise ToolError(f"{name} is a folder.", "arguments", "Give each file's full path.")
        return path

    def read(self, name: str) -> bytes:
        path = self.file(name)
        if path.stat().st_size > FILE_BYTES:
            raise ToolError(f"{name} is larger than {FILE_BYTES // 10**6} MB.")
        try:
            return path.read_bytes()
        except OSError as error:
            raise ToolError(f"Cannot read {name}: {error.strerror}.", "permission") from None

    def walk(self, pattern: str = "*") -> Iterator[Path]:
        """Files that match a pattern in any letter case, or lie in the folder that it names."""
        wanted = _fold(self.name(self.locate(pattern)))
        wanted = "*" if wanted == "." else wanted.replace("**/", "*")
        for folder, folders, files in os.walk(self.root):
            folders[:] = sorted(f for f in folders if not self._is_private(Path(folder, f)))
            for path in (Path(folder, file) for file in sorted(files)):
                name = _fold(self.name(path))
                inside = f"{name}/".startswith(f"{wanted}/")
                if (inside or fnmatchcase(name, wanted)) and self._is_open(path):
                    yield path

    def _is_open(self, path: Path) -> bool:
        try:
            return not self._is_private(path) and self.locate(str(path)).is_file()
        except ToolError:
            return False

    def _is_private(self, path: Path) -> bool:
        """Whether a path is hidden or holds settings or data, in any letter case or as `-wal`."""
        parts, whole = path.relative_to(self.root).parts, _fold(str(path))
        return (
            any(part.startswith(".") for part in parts)
            or whole.endswith(".env")
            or Path(whole).is_relative_to(_fold(str(self.home)))
            or any(f"{whole}-".startswith(f"{private}-") for private in self._private)
        )


def decode(data: bytes, name: str, encoding: str | None = None) -> tuple[str, str]:
    """A file's text and its encoding: the one that is stated, or else what chardet finds."""
    from chardet import EncodingEra, detect

    found = detect(data, encoding_era=EncodingEra.MODERN_WEB, max_bytes=FILE_BYTES)["encoding"]
    encoding = encoding or found or "utf-8"
    try:
        return data.decode(encoding).removeprefix("\ufeff"), encoding
    except (LookupError, UnicodeError):
        hint = f"Its encoding seems to be {found}." if found else ""
        raise ToolError(f"{name} is not {encoding} text.", "arguments", hint) from None


def _is_plain_on_windows(root: Path, name: str) -> bool:
    """Whether a name is no share, device, stream or second spelling of a file, as `a.env.` is."""
    path = PureWindowsPath(name)
    names = [part for part in path.parts[bool(path.anchor) :] if part != ".."]
    is_odd = (":" in each or each[-1] in ". " or _DEVICE.fullmatch(each) for each in names)
    return path.drive.lower() in ("", root.drive.lower()) and not any(is_odd)


def _private_files(settings: Settings) -> Iterator[Path]:
    yield Path(".env")
    if settings.mcp_config:
        yield settings.mcp_config.expanduser()
    for secret in (settings.database_url, settings.query_url):
        if secret and (url := secret.get_secret_value()).startswith("sqlite:///"):
            yield Path(make_url(url).database or "")


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
