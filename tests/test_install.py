"""The package as a user gets it: installed away from the checkout, beside their own modules."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from endpoint import Endpoint
from shop import LOOK_UP, REFUND, steps

ROOT = Path(__file__).parents[1]
UV = Path(sys.executable).with_name("uv")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree as a repository of its own, with nothing that git ignores."""
    copy = tmp_path / "repository"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--no-verify", "-m", "All"]):
        run(*git, *words)
    return copy


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_readmes_example_runs_beside_a_users_own_modules(repository, tmp_path, source):
    package = f"surestep[langchain] @ git+{repository.as_uri()}"
    if source == "wheel":
        run(UV, "build", "--wheel", "--out-dir", "dist", repository)
        (package,) = (f"{wheel}[langchain]" for wheel in Path("dist").glob("*.whl"))
    run(UV, "venv", "--python", sys.executable, "env")
    run(UV, "pip", "install", "--python", "env", "-c", ROOT / "constraints.txt", package)
    shutil.rmtree(repository)
    for name in ("tools", "state", "memory", "models", "nodes"):
        Path(f"{name}.py").write_text("MINE = True")
    readme = (ROOT / "README.md").read_text("utf-8")
    example = "\n".join(re.findall(r"```python\n(.*?)```", readme, re.S))
    Path("example.py").write_text(f"{example}\nimport tools\nassert tools.MINE\n")

    with Endpoint([steps("get_order", "refund"), LOOK_UP, REFUND, "Refunded 59."]) as endpoint:
        printed = run("env/bin/python", "example.py", env=os.environ | endpoint.env)

    assert printed == "refund {'order_id': 'A-1042', 'amount': 59}\ndone Refunded 59.\n"
    assert "approve" in run("env/bin/surestep", "--help")
    assert "test_agent.py" in run("env/bin/surestep", "new", "project")
