"""A rough price for a run, before it starts."""

from demur.judges.backends.specs import is_local
from demur.settings import Settings

_OUTPUT_SHARE = 0.1


def price_of(settings: Settings, tokens: int) -> float | None:
    """US dollars for every configured model to read this many tokens once; None if any price is unknown."""
    hosted = [spec for spec in (*settings.generative, settings.decision) if spec and not is_local(spec)]
    if not hosted:
        return 0.0
    from genai_prices import Usage, calc_price

    # Priced as one small call and scaled, since a long context has a dearer rate.
    call = Usage(input_tokens=1000, output_tokens=round(1000 * _OUTPUT_SHARE))
    try:
        prices = [
            calc_price(call, name, provider_id=provider)
            for provider, _, name in (spec.partition(":") for spec in hosted)
        ]
    except LookupError:
        return None
    return float(sum(price.total_price for price in prices)) * tokens / 1000
