from io import BytesIO
from string import ascii_lowercase

import pytest

from benchmarks.labelling import hidden_attacks, labelled
from demur.kinds.alerts.labelling.groups import group
from demur.kinds.alerts.labelling.survey import Survey
from demur.kinds.alerts.reading.reader import Reader
from tests.support.records import EXAMPLES, wazuh

READER = Reader()


def request(url, source="10.20.8.8", agent="Firefox"):
    return READER.case(
        wazuh(full_log=f'{source} "GET {url}" 404 "{agent}"', data={"srcip": source, "url": url})
    )


def groups_of(cases):
    return group(Survey(cases, BytesIO()).variants.values())


def sizes(cases):
    return [each.count for each in groups_of(cases)]


SCAN = [request(f"/page{number}") for number in range(40)]


@pytest.mark.parametrize(
    "odd",
    [
        request("/../../etc/passwd"),
        request("/page1'--"),
        request("/admin", agent="sqlmap"),
        request("/admin", source="10.20.8.9"),
        request("/admin", source="203.0.113.9"),
    ],
)
def test_a_scan_is_one_group_and_an_odd_request_is_not_in_it(odd):
    assert sizes([*SCAN, odd]) == [40, 1]


def test_a_one_off_does_not_ride_with_routine():
    assert sizes([*SCAN * 25, request("/shell")]) == [1000, 1]


def test_strangers_share_a_group_only_for_the_same_request():
    assert sizes(request("/a", f"203.0.113.{number}") for number in range(20)) == [20]
    assert sizes(request(f"/{letter}", f"203.0.113.{ord(letter)}") for letter in ascii_lowercase) == [1] * 26


def test_splitting_loses_nothing_and_ends_in_single_patterns():
    pending, singles = groups_of(SCAN), 0
    while pending:
        each = pending.pop()
        singles += len(each.variants) == 1
        pending += each.split() if len(each.variants) > 1 else []
    assert singles == 40


def test_no_example_attack_hides_among_noise_of_its_rule():
    known = labelled(EXAMPLES / "history.jsonl")
    assert hidden_attacks(groups_of(case for case, _ in known), known) == 0


@pytest.mark.slow
def test_fifty_decisions_cover_the_stream_and_hide_no_attack(shared_data):
    folder = shared_data / "alerts/ait-ads"
    groups = groups_of(READER.read(folder / "stream.jsonl.gz"))
    assert sum(each.count for each in groups[:50]) >= 0.9 * 36_358
    assert hidden_attacks(groups, labelled(folder / "ait-ads.jsonl")) == 0
