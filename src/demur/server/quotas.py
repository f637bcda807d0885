"""What one token may use of a server, so that it cannot starve the others. Used from the event loop alone."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass

from starlette.exceptions import HTTPException

MAX_IN_HAND = 512
"""On all routes together. It is half of the callers who may wait for verdicts."""


class _Allowance:
    """Refills evenly, and saves up a minute's worth."""

    def __init__(self, a_minute: int) -> None:
        self._a_minute = a_minute
        self._left, self._counted = float(a_minute), time.monotonic()

    def seconds_to_wait(self) -> int:
        now = time.monotonic()
        self._left = min(self._a_minute, self._left + (now - self._counted) * self._a_minute / 60)
        self._counted = now
        return max(0, math.ceil((1 - self._left) * 60 / self._a_minute))

    def use(self, amount: int) -> None:
        """It may be overdrawn, so that a body is never cut off half way, nor too large ever to be let in."""
        self._left -= amount


@dataclass
class Account:
    requests: _Allowance
    size: _Allowance
    in_hand: int = 0

    def release(self) -> None:
        self.in_hand -= 1


class Quotas:
    def __init__(self, requests: int, mebibytes: int) -> None:
        """Both are for each token, in a minute."""
        self._limits = f"{requests:,} requests and {mebibytes:,} MiB a minute"
        self._accounts = defaultdict[str, Account](
            lambda: Account(_Allowance(requests), _Allowance(mebibytes << 20))
        )

    def admit(self, holder: str) -> Account:
        """The request is in hand until the account is released. A refusal uses up nothing."""
        account = self._accounts[holder]
        if seconds := max(account.requests.seconds_to_wait(), account.size.seconds_to_wait()):
            raise _refusal(f"this token is over its quota of {self._limits}", seconds)
        if account.in_hand >= MAX_IN_HAND:
            raise _refusal(f"this token already has {MAX_IN_HAND} requests in hand", 1)
        account.requests.use(1)
        account.in_hand += 1
        return account


def _refusal(cause: str, seconds: int) -> HTTPException:
    return HTTPException(429, f"{cause}, so nothing was done; try again", {"Retry-After": str(seconds)})
