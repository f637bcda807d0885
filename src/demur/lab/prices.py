"""A rough price for a run, before it starts."""

from demur.judges.backends.specs import is_local


def price_of(spec: str, tokens: int) -> float | None:
    """US dollars for the model to read this many tokens and write a tenth as many; None if unknown."""
    if is_local(spec):
        return 0.0
    from genai_prices import Usage, calc_price

    provider, _, name = spec.partition(":")
    try:
        # Priced as one small call and scaled, since a long context has a dearer rate.
        call = calc_price(Usage(input_tokens=1000, output_tokens=100), name, provider_id=provider)
    except LookupError:
        return None
    return float(call.total_price) * tokens / 1000
