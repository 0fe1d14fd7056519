"""`new`: a project to start from."""

from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from surestep.models.names import DEFAULT
from surestep.state.errors import UsageError

_NEXT = """\
Made {names}. Next:

  cd {folder}
  pip install pytest; pytest  # needs no model
  # Name a model in .env, then:
  surestep run "Please cancel booking B-1001."
  surestep eval suite.yaml
  surestep dev                # LangGraph Studio"""


def new(folder: Annotated[Path, typer.Argument(help="It is made if it is not there.")]) -> None:
    """Start a project with an agent, a test and an eval case."""
    folder = folder.expanduser()
    templates = {
        each.name.removesuffix(".template").removeprefix("dot"): each
        for each in (files("surestep.cli") / "starter").iterdir()
    }
    try:
        if taken := sorted(templates.keys() & {path.name for path in folder.glob("*")}):
            raise UsageError(f"{folder} already has {', '.join(taken)}. Nothing was written.")
        folder.mkdir(parents=True, exist_ok=True)
        for name, template in templates.items():
            (folder / name).touch(0o600 if name == ".env" else 0o666, exist_ok=False)
            (folder / name).write_bytes(template.read_bytes().replace(b"$MODEL", DEFAULT.encode()))
    except OSError as error:
        raise UsageError(f"Cannot make a project in {folder}: {error.strerror}.") from None
    from surestep.cli.terminal import shell_word

    print(_NEXT.format(names=", ".join(sorted(templates)), folder=shell_word(str(folder))))
