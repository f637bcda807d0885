"""Python objects as the JSON values that the gate reads."""

import dataclasses
from collections.abc import Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, BaseModel, RootModel

from demur.core.errors import InputError
from demur.files.reading.fields import MAX_DEPTH

_ADDRESSES = (AnyUrl, IPv4Address, IPv4Network, IPv6Address, IPv6Network)
_SPELT_OUT = (date, time, timedelta, Decimal, PurePath, UUID, *_ADDRESSES)


def as_json(value: object, depth: int = 0) -> Any:
    """A copy that shares nothing with the original.

    A model's own serialiser is not used: it may mask or leave out a field that the tool still acts on.
    """
    if depth > MAX_DEPTH:
        raise InputError(f"nested deeper than the limit of {MAX_DEPTH} levels")
    if isinstance(value, Enum):
        return as_json(value.value, depth + 1)
    if isinstance(value, str):
        return str.__str__(value)
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, _SPELT_OUT):
        return str(value)
    if isinstance(value, RootModel):
        return as_json(value.root, depth + 1)
    if isinstance(value, list | tuple | Set):
        items = [as_json(item, depth + 1) for item in value]
        return sorted(items, key=repr) if isinstance(value, Set) else items
    fields = _fields(value)
    named = {str(as_json(key, depth + 1)): as_json(item, depth + 1) for key, item in fields.items()}
    if len(named) < len(fields):
        raise InputError("two keys of one argument read the same as text")
    return named


def _fields(value: object) -> Mapping[Any, Any]:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, BaseModel):
        return {**value.__dict__, **(value.model_extra or {})}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise InputError(f"an argument of type {type(value).__name__} cannot be assessed")
