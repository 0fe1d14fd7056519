"""What a model costs and how much it can read, from the table that genai-prices ships."""

from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from surestep.state.base import Frozen
from surestep.state.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(Frozen):
    """US dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    """For prompt tokens read from the provider's cache. By default, as `input`."""

    def of(self, usage: Usage) -> float:
        cached = self.input if self.cached is None else self.cached
        read = (usage.input_tokens - usage.cached_tokens) * self.input
        return (read + usage.cached_tokens * cached + usage.output_tokens * self.output) / 1e6


FREE = Price(input=0, output=0)


@cache
def listing(model: str, url: str) -> "tuple[Provider, ModelInfo] | None":
    """The table's entry for a model at this address, or else at its maker's. Slow at first."""
    from genai_prices.data_snapshot import get_snapshot

    for address in (url or None, None):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(model, None, None, address)
    return None


def listed_cost(model: str, url: str, usage: Usage, stored: int = 0) -> float | None:
    """`stored` counts the prompt tokens written to the cache, which some providers bill higher."""
    if (found := listing(model, url)) is None:
        return None
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=min(stored, usage.input_tokens - usage.cached_tokens),
        output_tokens=usage.output_tokens,
    )
    provider, info = found
    return float(info.calc_price(tokens, provider).total_price)
