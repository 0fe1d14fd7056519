"""Errors. Each message is one line that names the cause and says what to do next."""

from typing import Literal

ErrorKind = Literal["arguments", "permission", "transient", "business"]
ModelFault = Literal["setup", "auth", "unreachable", "overflow", "refused", "nonsense"]


class SurestepError(Exception):
    """The base of every error that Surestep raises on purpose."""


class UsageError(SurestepError, ValueError):
    """The caller passed something unusable. Nothing was changed."""


class DecisionError(UsageError):
    """A decision is malformed, or its request is unknown or already decided."""


class Conflict(UsageError):
    """A value in a workspace has changed since it was read."""


class ThreadBusy(SurestepError):
    """The thread is running somewhere else."""


class Interrupted(SurestepError):
    """The process was told to end, and the run was saved between two nodes. Resume it."""


class RunStopped(SurestepError):
    """A graph went on calling tools after a stop, a spent budget or a loop had ended its run."""


class StorageError(SurestepError):
    """The database cannot be opened or written. A run cut short by this can be resumed."""

    def __init__(self, message: str, public: str = "") -> None:
        super().__init__(message)
        self.public = public or message
        """As a run's users and its model may read it: without any server's address."""


class ModelError(SurestepError):
    """A model could not be set up, could not be reached or gave no usable reply."""

    def __init__(self, message: str, kind: ModelFault = "refused") -> None:
        super().__init__(message)
        self.kind = kind


class ToolError(SurestepError):
    """Raised by a tool to say that the call failed and that **nothing happened**.

    Any other exception from a write leaves its outcome unknown. So does this one if it is raised
    from a timeout or a lost reply, or from an unfamiliar error that `except Exception` caught.

    Args:
        message: What went wrong, for the model and for people.
        kind: Picks the recovery: fix the `arguments`, stop for lack of `permission`, retry a
            `transient` fault, or accept a `business` rule.
        hint: What the model could try instead.
    """

    def __init__(self, message: str, kind: ErrorKind = "business", hint: str = "") -> None:
        super().__init__(message)
        self.kind = kind
        self.hint = hint
