"""Masks secrets before evidence goes to a model. The ledger keeps the values whole."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby

from msgspec.structs import replace

from demur.core.case import Case, Evidence, Origin
from demur.judges.models.secret_shapes import Span, is_secret_field, secret_spans, service_tokens

MASK = "<secret>"
_ALREADY_HIDDEN = "(sensitive)"  # As a Terraform plan shows it.
_SHORTEST_ECHO = 6
_MOST_ECHOES = 500
_POSITION = re.compile(r"\d{1,6}\]?$")


def without_secrets(case: Case) -> Case:
    """A secret found in one value is masked in all. Ids stay, to be cited: show `masked_name` in their place."""
    spans = [own for _, words in groupby(case.evidence, _list_of) for own in _spans_among(list(words))]
    found = (
        item.value[start:end] for item, own in zip(case.evidence, spans, strict=True) for start, end in own
    )
    echoes = [each for each in dict.fromkeys(found) if len(each) >= _SHORTEST_ECHO][:_MOST_ECHOES]
    evidence = (
        replace(item, value=_masked(item.value, [*own, *_places(echoes, item.value)]))
        for item, own in zip(case.evidence, spans, strict=True)
    )
    return replace(case, evidence=tuple(evidence))


@lru_cache(maxsize=4096)
def masked_name(field: str) -> str:
    return _masked(field, _spans(field))


def hidden_untrusted(case: Case, masked: Case) -> list[str]:
    """The fields in which the mask keeps an outsider's text from the models."""
    fields = (
        masked_name(item.field)
        for item, shown in zip(case.evidence, masked.evidence, strict=True)
        if item.origin is Origin.UNTRUSTED
        and not item.volatile
        and (shown.value != item.value or masked_name(item.field) != item.field)
    )
    return list(dict.fromkeys(fields))


def _list_of(item: Evidence) -> str:
    return _POSITION.sub("", item.id)


def _spans_among(words: Sequence[Evidence]) -> Iterator[list[Span]]:
    """For each of `argv[0]`, `argv[1]` and so on, which are read as one line: an option may be in the word before."""
    values = ["" if item.volatile else item.value for item in words]
    line = " ".join(values)
    secret = bytearray(len(line))
    for start, end in _spans(line) if line else ():
        secret[start:end] = b"x" * (end - start)
    at = 0
    for item, value in zip(words, values, strict=True):
        own = secret[at : at + len(value)]
        at += len(value) + 1
        if is_secret_field(item.field) and value not in ("", "true", "false", "null"):
            yield [(0, len(value))]
        else:
            yield [run.span() for run in re.finditer(b"x+", own)]


@lru_cache(maxsize=128)  # Views and rechecks repeat most of a case.
def _spans(text: str) -> tuple[Span, ...]:
    found = (*secret_spans(text), *_places(set(service_tokens(text)), text))
    return tuple((start, end) for start, end in found if text[start:end] != _ALREADY_HIDDEN)


def _places(secrets: Iterable[str], text: str) -> Iterator[Span]:
    for secret in filter(None, secrets):
        at = text.find(secret)
        while at >= 0:
            yield at, at + len(secret)
            at = text.find(secret, at + len(secret))


def _masked(text: str, spans: Iterable[Span]) -> str:
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join(parts) + text[done:]
