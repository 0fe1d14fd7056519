"""How an agent's models are called."""

from pydantic import Field

from surestep.models.prices import Price
from surestep.state.base import Frozen


class ModelOptions(Frozen):
    """How an agent's models are called."""

    timeout: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """Seconds for one try. By default 180, or 600 for a model on this machine."""
    retries: int = Field(default=2, ge=0)
    """Further tries after a passing fault."""
    temperature: float | None = Field(default=0.2, ge=0, le=2)
    """For the deciding role; others get 0. Left out if `None`, or for a model that refuses it or
    was passed as an object."""
    requests_per_second: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    """For each model, in this process."""
    window: int | None = Field(default=None, ge=512)
    """Context size in tokens, in place of the known one."""
    prices: dict[str, Price] = {}
    """By the model's name, with or without its provider, in place of the known ones."""
