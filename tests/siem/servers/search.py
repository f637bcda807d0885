"""The part of Elasticsearch's query language that the connectors use. test_opensearch.py checks it."""

import heapq
import operator
from datetime import datetime
from functools import lru_cache

_BOUNDS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_DATES = ("timestamp", "updated_at", "last_detected")
MAX_RESULT_WINDOW = 10_000


def indexed(name, source):
    """Each field's values by dotted name, with dates as milliseconds."""
    fields = {"_id": [name]}

    def walk(path, value):
        if isinstance(value, dict):
            for key, each in value.items():
                walk(f"{path}.{key}" if path else key, each)
        elif isinstance(value, list):
            for each in value:
                walk(path, each)
        elif value is not None:
            fields.setdefault(path, []).append(_typed(path, value))

    walk("", source)
    return fields


def _typed(field, value):
    return _milliseconds(value) if field.endswith(_DATES) and isinstance(value, str) else value


@lru_cache(maxsize=64)
def _milliseconds(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def matching(query, index, names=None):
    """The ids that match, among `names`. `index` has each document's `indexed` fields."""
    ((kind, body),) = query.items()
    if kind == "ids":
        wanted = dict.fromkeys(body["values"])
        return (
            [each for each in wanted if each in index] if names is None else [n for n in names if n in wanted]
        )
    if kind == "bool":
        assert body.keys() <= {"filter", "must_not", "should", "minimum_should_match"}
        for each in body.get("filter", ()):
            names = matching(each, index, names)
        names = index if names is None else names
        for each in body.get("must_not", ()):
            if unwanted := set(matching(each, index, names)):
                names = [name for name in names if name not in unwanted]
        if "should" in body:
            assert body["minimum_should_match"] == 1
            some = {name for each in body["should"] for name in matching(each, index, names)}
            names = [name for name in names if name in some]
        return names
    names = index if names is None else names
    if kind == "exists":
        field = body["field"]
        return [name for name in names if field in index[name]]
    ((field, value),) = body.items()
    if kind == "term":
        value = _typed(field, value)
        return [name for name in names if value in index[name].get(field, ())]
    assert kind == "range"
    names = [name for name in names if field in index[name]]
    for bound in value.keys() - {"format"}:
        holds, limit = _BOUNDS[bound], value[bound]
        names = [name for name in names if holds(index[name][field][0], limit)]
    return names


def search(body, index, sources, index_name):
    assert body["size"] <= MAX_RESULT_WINDOW
    fields = [field for each in body.get("sort", ()) for field in each]

    def rank(name):
        return [index[name].get(field, []) for field in fields]

    hits = []
    for name in heapq.nsmallest(body["size"], matching(body["query"], index), key=rank):
        hit = {"_index": index_name, "_id": name, "_score": None, "_source": sources[name]}
        hits.append(hit | {"sort": [each[0] if each else None for each in rank(name)]} if fields else hit)
    return result(hits)


def result(hits, failed=0, timed_out=False):
    shards = {"total": 2, "successful": 2 - failed, "skipped": 0, "failed": failed}
    return {"took": 1, "timed_out": timed_out, "_shards": shards, "hits": {"max_score": None, "hits": hits}}
