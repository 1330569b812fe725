"""What a model call costs. Prices come with the `genai-prices` package and are never fetched."""

from typing import NamedTuple

from .agents import Price


class Tokens(NamedTuple):
    input: int
    """This count includes the cached tokens."""
    output: int
    cache_read: int = 0
    cache_write: int = 0


def cost_of(kind: str, model: str, tokens: Tokens, price: Price | None = None) -> float | None:
    """Gives US dollars at the catalog's `price`, or else at the vendor's list price, or None if neither is known."""
    if price is not None:
        return (tokens.input * price.input + tokens.output * price.output) / 1e6

    from genai_prices import Usage, calc_price

    # Some servers count cached tokens beside the input, not within it, and the library refuses such figures.
    cached = tokens.cache_read + tokens.cache_write
    usage = Usage(
        input_tokens=tokens.input if cached <= tokens.input else tokens.input + cached,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    try:
        return float(calc_price(usage, model, provider_id=kind).total_price)
    except LookupError:
        return None


def has_known_price(kind: str, model: str) -> bool:
    return bool(cost_of(kind, model, Tokens(1000, 1000)))
