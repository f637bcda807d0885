"""Finding the groups that name a host, address, user or rule."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, StringConstraints
from sqlalchemy import ColumnElement, Connection, func, select

from demur.core.case import Severity
from demur.server.review.names import LONGEST, Field, Name, digest, folded, spelling
from demur.store.ledger.driver import insert
from demur.store.ledger.service_schema import review_groups, search_index, search_words


def _tidy(value: object) -> object:
    """A form sends its empty fields too."""
    return value.strip().lower() or None if isinstance(value, str) else value


Tidied = BeforeValidator(_tidy)
_Text = Annotated[str, StringConstraints(max_length=LONGEST, strip_whitespace=True, pattern=r"^[^\x00]*$")]


class Search(BaseModel):
    """One case must meet all of these. `q` is any part of a name, rule or title; `severity` is the least."""

    q: _Text = ""
    host: _Text = ""
    address: _Text = ""
    user: _Text = ""
    rule: _Text = ""
    severity: Annotated[Literal["informational", "low", "medium", "high", "critical"] | None, Tidied] = None

    @property
    def terms(self) -> dict[str, Any]:
        return {name: value for name in Search.model_fields if (value := getattr(self, name))}

    def conditions(self, *, among_few: bool = False) -> list[ColumnElement[bool]]:
        """On `review_groups`. `among_few`, it starts from the groups, since a word may have a great many more."""
        named = (Field.HOST, self.host), (Field.ADDRESS, self.address), (Field.USER, self.user)
        exact = [Name(field, spelling(text)) for field, text in named if text]
        exact += [Name(Field.RULE, folded(self.rule))] if self.rule else []
        index = select(search_index.c.group_key)
        wanted = [index.where(search_index.c.word == _word(each)) for each in exact]
        if self.q:
            part = search_words.c.text.contains(folded(self.q), autoescape=True)
            if among_few:
                wanted.append(index.where(search_index.c.word == search_words.c.digest, part))
            else:
                wanted.append(index.where(search_index.c.word.in_(select(search_words.c.digest).where(part))))
        key = review_groups.c.key
        found = [
            each.where(search_index.c.group_key == key).exists() if among_few else key.in_(each)
            for each in wanted
        ]
        least = [review_groups.c.severity >= int(Severity[self.severity.upper()])] if self.severity else []
        return [*found, *least]


def index(connection: Connection, words: Mapping[str, Collection[Name]]) -> None:
    """`words` are by the key of a group that is not yet indexed."""
    distinct = {(_word(each), each.text) for own in words.values() for each in own}
    insert(connection, search_words, sorted(distinct), update="digest = excluded.digest")
    insert(connection, search_index, sorted((_word(each), key) for key, own in words.items() for each in own))


def forget(connection: Connection, groups: Collection[str]) -> None:
    """With the words that no other group has."""
    theirs = search_index.c.group_key.in_(groups)
    others = search_index.alias()
    shared = select(others).where(others.c.word == search_words.c.digest, others.c.group_key.not_in(groups))
    unused = search_words.c.digest.in_(select(search_index.c.word).where(theirs)), ~shared.exists()
    if connection.dialect.name == "sqlite":  # Deleting moves rows between pages, and leaves copies.
        blank = func.zeroblob(func.length(search_words.c.text))
        connection.execute(search_words.update().where(*unused).values(text=blank))
    connection.execute(search_words.delete().where(*unused))
    connection.execute(search_index.delete().where(theirs))


@lru_cache(maxsize=4096)
def _word(name: Name) -> str:
    return digest(*name)[:16]
