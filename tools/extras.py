"""Libraries that only some users install."""

from importlib.util import find_spec

from surestep.state.errors import UsageError


def require(extra: str, *modules: str) -> None:
    """Say what to install now, rather than fail in the middle of a run."""
    for module in modules:
        if find_spec(module) is None:
            raise UsageError(
                f"{module} is not installed. Install Surestep with its {extra} extra: "
                f'pip install ".[{extra}]" in its folder.'
            )
