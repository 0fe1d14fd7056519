"""What a model costs and how much it can read, from the table that genai-prices ships."""

from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Annotated

from langchain_core.messages.ai import UsageMetadata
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
    cache_write: Dollars | None = None
    """For prompt tokens written to the cache. By default, as `input`."""
    cache_write_1h: Dollars | None = None
    """For those that Claude keeps for an hour. By default, as `cache_write`."""

    def of(self, usage: Usage, written: int = 0, written_1h: int = 0) -> float:
        """The cost in dollars. `written` counts tokens put in the cache, `written_1h` too."""
        write = self.input if self.cache_write is None else self.cache_write
        parts = [
            (usage.input_tokens - usage.cached_tokens - written, self.input),
            (usage.cached_tokens, self.input if self.cached is None else self.cached),
            (written - written_1h, write),
            (written_1h, write if self.cache_write_1h is None else self.cache_write_1h),
            (usage.output_tokens, self.output),
        ]
        return sum(tokens * dollars for tokens, dollars in parts) / 1e6


FREE = Price(input=0, output=0)


@cache
def listing(model: str, url: str) -> "tuple[Provider, ModelInfo] | None":
    """The table's entry for a model at this address, or else at its maker's. Slow at first."""
    from genai_prices.data_snapshot import get_snapshot

    for address in (url or None, None):
        with suppress(LookupError):
            return get_snapshot().find_provider_model(model, None, None, address)
    return None


def bill(
    counts: UsageMetadata,
    price: Price | None,
    model: str,
    url: str,
    for_an_hour: bool,
    searches: int,
) -> Usage:
    """One call's usage, with its cost at `price` or else as listed.

    `for_an_hour` says how long cache writes were asked to last, for counts that do not.
    """
    read = counts["input_tokens"]
    cached = min(_detail(counts, "cache_read"), read)
    unsplit = _detail(counts, "cache_creation")
    hourly = _detail(counts, "1h_input_tokens") + (unsplit if for_an_hour else 0)
    written = min(max(unsplit, hourly + _detail(counts, "5m_input_tokens")), read - cached)
    hourly = min(hourly, written)
    usage = Usage(
        model_calls=1,
        input_tokens=read,
        cached_tokens=cached,
        output_tokens=counts["output_tokens"],
    )
    if price:
        return usage.model_copy(update={"cost": price.of(usage, written, hourly)})
    if (found := listing(model, url)) is None:
        return usage.model_copy(update={"cost": None})
    import genai_prices

    units = genai_prices.Usage(
        input_tokens=read,
        cache_read_tokens=cached,
        cache_write_tokens=written,
        cache_write_1h_tokens=hourly or None,
        output_tokens=usage.output_tokens,
        web_searches=searches or None,
    )
    provider, info = found
    return usage.model_copy(update={"cost": float(info.calc_price(units, provider).total_price)})


def _detail(counts: UsageMetadata, kind: str) -> int:
    """The prompt tokens of one kind. LangChain puts a service tier before the kind's name."""
    details = counts.get("input_token_details", {}).items()
    return sum(n for name, n in details if name.endswith(kind) and isinstance(n, int))
