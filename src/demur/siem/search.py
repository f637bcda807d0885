"""Pages through Elasticsearch and OpenSearch, which share a query language."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from demur.siem.http import Api, OversizeError
from demur.siem.interface import SiemError
from demur.siem.records import EPOCH, MILLISECOND, is_id, milliseconds
from demur.siem.replies import Json, at

PAGE = 500


class Order(NamedTuple):
    """The documents that match `where`, by a time and then by a keyword that seldom repeats."""

    time: str
    tiebreak: str
    where: Json


def exists(field: str) -> Json:
    return {"exists": {"field": field}}


def term(field: str, value: object) -> Json:
    return {"term": {field: value}}


def all_of(*queries: Json) -> Json:
    return {"bool": {"filter": list(queries)}}


def none_of(*queries: Json) -> Json:
    return {"bool": {"must_not": list(queries)}}


def with_ids(ids: Sequence[str]) -> Json:
    return {"ids": {"values": list(ids)}}


class Index:
    def __init__(self, api: Api, path: str, if_absent: str) -> None:
        self._api, self._path, self._if_absent = api, path, if_absent

    def hits(self, body: Json) -> list[Json]:
        reply = self._api.read("POST", self._path, json=body | {"track_total_hits": False})
        hits, shards = at(reply, "hits", "hits"), reply.get("_shards")
        if not (isinstance(hits, list) and isinstance(shards, dict)):
            raise self._api.partial("the reply is not a search result")
        if reply.get("timed_out") or reply.get("terminated_early"):
            raise self._api.partial("the search timed out")
        # A shard that is unassigned is not counted as failed.
        if shards.get("failed") or shards.get("successful") != shards.get("total"):
            raise self._api.partial("a shard failed or is missing; check the cluster's health")
        if at(reply, "_clusters", "skipped") or at(reply, "_clusters", "partial"):
            raise self._api.partial("a remote cluster did not answer")
        if not shards.get("total"):
            raise SiemError(self._if_absent)
        return hits

    def since(self, since: datetime, *orders: Order) -> Iterator[tuple[datetime, Json]]:
        """Each hit with its time, oldest first. A document comes once for each order that it is in."""
        return heapq.merge(*(self._in_order(since, each) for each in orders), key=lambda found: found[0])

    def _in_order(self, since: datetime, order: Order) -> Iterator[tuple[datetime, Json]]:
        """Resumes from the last hit's values, so that nothing shifts when others stop matching.

        Kibana takes no `search_after`, and a tiebreak may be missing or repeated, so the place is a filter.
        """
        sort = [
            {order.time: {"order": "asc", "unmapped_type": "date"}},
            {order.tiebreak: {"order": "asc", "unmapped_type": "keyword", "missing": "_first"}},
        ]
        place: list[Any] = [milliseconds(since), None]
        seen_there: list[str] = []
        size = PAGE
        while True:
            query = all_of(order.where, _from(order, *place), none_of(with_ids(seen_there)))
            hits, size = _fitting(self.hits, {"query": query, "sort": sort}, size)
            for hit in hits:
                values = at(hit, "sort")
                if not (isinstance(values, list) and len(values) == 2 and isinstance(values[0], int)):
                    raise self._api.partial("the hits are not sorted")
                if _rank(values) > _rank(place):
                    place, seen_there = values, []
                seen_there.append(str(hit.get("_id")))
                if is_id(hit.get("_id"), self._api.name):
                    yield _time(place[0]), hit
            if len(hits) < size:
                return


def _fitting(search: Callable[[Json], list[Json]], body: Json, size: int) -> tuple[list[Json], int]:
    while True:
        try:
            return search(body | {"size": size}), size
        except OversizeError:
            if not (size := size // 2):
                raise


def _from(order: Order, time: int, tiebreak: str | None) -> Json:
    def times(bound: str) -> Json:
        return {"range": {order.time: {bound: time, "format": "epoch_millis"}}}

    if tiebreak is None:
        return times("gte")
    further = [times("gt"), {"range": {order.tiebreak: {"gte": tiebreak}}}]
    return all_of(times("gte"), {"bool": {"should": further, "minimum_should_match": 1}})


def _rank(values: list[Any]) -> tuple[int, bool, str]:
    return values[0], values[1] is not None, str(values[1])


def _time(since_epoch: int) -> datetime:
    try:
        return EPOCH + since_epoch * MILLISECOND
    except OverflowError:
        return EPOCH
