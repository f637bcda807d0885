"""What may be asked of a model, whatever serves it."""

from typing import Any, Protocol

from msgspec import Struct

from demur.core.findings import Code, Finding


class Prompt(Struct, frozen=True, tag=True, kw_only=True):
    """Asks for JSON. `system` and `state` come first, and are shared by all the calls about one case."""

    system: str
    state: str
    task: str
    schema: dict[str, Any]
    max_tokens: int = 1024


class Prose(Struct, frozen=True, tag=True, kw_only=True):
    """Asks for free text. Only the lab does: the gate never passes one model's prose to another.

    Concurrent calls to a local model share a batch, whose rounding can change a word and all that follows.
    """

    system: str
    task: str
    max_tokens: int = 128


class Proposition(Struct, frozen=True, tag=True):
    """Asks how probable it is that a statement about the state is true."""

    statement: str


class Choice(Struct, frozen=True, tag=True, kw_only=True):
    question: str
    options: dict[str, str]
    """Each label with a statement that describes it, in the order to be shown."""
    permissive: str
    """Where a state is read in parts, the part that gives this label least counts."""


class Questionnaire(Struct, frozen=True, tag=True, kw_only=True):
    """Asks for probabilities. Each question is answered independently of the others."""

    state: str
    questions: dict[str, Proposition | Choice]


Request = Prompt | Prose | Questionnaire


class Reply(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """As the model gave it. The caller checks it against the request."""

    text: str = ""
    """The JSON that answers a prompt, or the prose asked for."""
    cut: bool = False
    """The prose ran into `max_tokens`."""
    answers: dict[str, float | dict[str, float]] = {}
    """P(true) for each proposition, and every label's probability for each choice."""
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    """US dollars, where the price is known."""


PASSING_FAULTS = frozenset(
    {
        Code.MODEL_TIMEOUT,
        Code.MODEL_RATE_LIMITED,
        Code.MODEL_UNAVAILABLE,
        Code.MODEL_REQUEST_REJECTED,
        Code.SPENDING_CAP,
    }
)
"""What a server's outage or a cap prevented is worth trying again. A model's bad answer stands."""


class ModelError(Exception):
    """A call gave no usable reply. `detail` is ours: it never quotes the model, the server or a key."""

    def __init__(self, code: Code, detail: str, *, transient: bool = False, retry_after: float | None = None):
        super().__init__(str(Finding(code, detail)))
        self.code = code
        self.detail = detail
        self.transient = transient
        self.retry_after = retry_after
        self.billed: Reply | None = None
        """What an unusable reply cost all the same."""


class Backend(Protocol):
    """Makes one attempt at a call. Caching, retries, time-outs and caps belong to `Model`."""

    @property
    def identity(self) -> str:
        """Changes whenever equal requests might get other replies: another server, revision or file."""

    def serves(self, kind: type[Request]) -> bool: ...

    async def call(self, request: Request) -> Reply:
        """Raises ModelError. Nothing is ever cut to fit."""

    async def close(self) -> None: ...
