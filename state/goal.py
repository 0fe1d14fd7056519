"""The goal: what to do, what may be touched, and when it counts as done."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    field_validator,
    model_validator,
)

from surestep.state import limits
from surestep.state.base import Frozen, as_usage_error
from surestep.state.errors import UsageError
from surestep.state.references import name_of


def _one_or_many(value: Any) -> Any:
    return (value,) if isinstance(value, str) or callable(value) else value or ()


Names = Annotated[tuple[str, ...], BeforeValidator(_one_or_many)]
Check = Annotated[Callable[..., Any] | str, WithJsonSchema({"type": "string"})]
Output = Annotated[type[BaseModel] | str | dict[str, Any], WithJsonSchema({"type": "object"})]


SCOPE = {"scope", "allowed_tools", "forbidden_tools"}
"""The fields that say what a goal may touch."""


class Goal(Frozen):
    """A task with its scope, its output format and its acceptance criteria."""

    model_config = ConfigDict(use_attribute_docstrings=True)  # For Studio's form. It slows import.

    task: str = Field(max_length=limits.MESSAGE_CHARS)
    scope: str = ""
    """What is in and out of bounds, in words."""
    allowed_tools: Names | None = None
    """If given, no other tool runs."""
    forbidden_tools: Names = ()
    output: Output | None = None
    """A Pydantic model (or its `module:name`, or a JSON schema) that the answer must fit."""
    must_run: Names = ()
    """Tools that must have run successfully."""
    checks: Annotated[tuple[Check, ...], BeforeValidator(_one_or_many)] = ()
    """Functions of the `Run` (or their `module:name`): `True`, or `False` or what is missing."""
    criteria: Names = ()
    """Criteria in prose, judged by a model."""
    sign_off: bool = False
    """A person must accept the answer."""
    kind: str = ""
    """A task type to group metrics by, such as `refund`."""

    @field_validator("task")
    @classmethod
    def _not_blank(cls, task: str) -> str:
        if not task.strip():
            raise ValueError("it is empty")
        return task

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        if barred := [name for name in self.must_run if not self.allows(name)]:
            raise ValueError(f"must_run names {barred[0]}, which the goal's scope forbids")
        return self

    def allows(self, tool: str) -> bool:
        allowed = self.allowed_tools is None or tool in self.allowed_tools
        return allowed and tool not in self.forbidden_tools

    def by_name(self) -> Self:
        """This goal with names in place of Python objects, as the journal stores it."""
        output = name_of(self.output) if isinstance(self.output, type) else self.output
        return self.model_copy(
            update={"output": output, "checks": tuple(map(name_of, self.checks))}
        )

    @classmethod
    def parse(cls, value: Any, where: str = "Bad goal") -> Self:
        """A goal from plain text or a mapping, whose keys may be spelt `Must run` or `must-run`."""
        if isinstance(value, dict):
            keys = ("_".join(str(key).lower().replace("-", " ").split()) for key in value)
            fields = dict(zip(keys, value.values(), strict=True))
            if len(fields) < len(value):
                raise UsageError(f"{where}: a key is given twice, in different spellings")
            value = fields
        with as_usage_error(where):
            return cls.model_validate({"task": value} if isinstance(value, str) else value)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """A goal from a JSON or YAML file."""
        from surestep.state.documents import load_document

        return cls.parse(load_document(path) or "", str(path))
