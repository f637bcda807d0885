import sqlite3
import time
from contextlib import closing
from datetime import timedelta

import pytest

from demur.judges.backends.model import ReplyCache
from demur.judges.backends.requests import Reply
from tests.support.model_server import API_KEY, SERVER_WORDS, Hang, Raw, Refusal, Status, TooLong, Truncated
from tests.support.records import wazuh
from tests.support.scripted_models import PAIR, call_of, quarrelsome, sensible

pytestmark = pytest.mark.slow

ALL_TURNS = (*PAIR, "--protocol", "three-turn", "--exhaustive")
CALLS = [(role, turn) for role in ("generative", "decision") for turn in (1, 2, 3)]


def nonsense(request):
    """An evidence id that does not exist, or a probability out of range."""
    match call_of(request):
        case "generative", 1:
            return {"claims": [{"type": "routine_activity", "cites": ["e999"]}], "disposition": "pass"}
        case "generative", 2:
            return {"challenges": [{"judgment": "j1", "cites": ["e999"]}]}
        case "generative", 3:
            return {"e999": "reject"}
    return sensible(request) | {list(request.questions)[-1]: -3.0}


FAULTS = {
    "refusal": (lambda _: Refusal(), {"MODEL_REFUSED"}),
    "429": (lambda _: Status(429, {"Retry-After": "0"}), {"MODEL_RATE_LIMITED"}),
    "500": (lambda _: Status(500, {"Retry-After": "0"}), {"MODEL_UNAVAILABLE"}),
    "hang": (lambda _: Hang(), {"MODEL_TIMEOUT"}),
    "malformed": (lambda request: Raw(b"{") if request.questions else '{"claims": [', {"INVALID_REPLY"}),
    "nonsense": (nonsense, {"INVENTED_EVIDENCE", "INVALID_REPLY"}),
    "too long": (lambda _: TooLong(), {"EVIDENCE_TOO_LONG"}),
    "truncated": (lambda request: Truncated(sensible(request)), {"EVIDENCE_TOO_LONG", "INVALID_REPLY"}),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_any_of_the_six_calls_holds_that_alert_and_the_run_goes_on(serve, assess, fault):
    inject, causes = FAULTS[fault]

    def respond(request):
        for role, turn in CALLS:
            if f"break {role} {turn}" in request.text:
                if call_of(request) == (role, turn):
                    return inject(request)
                # A third turn is asked only about challenges; before it, the fault alone must hold the alert.
                return quarrelsome(request) if turn == 3 else sensible(request)
        return sensible(request)

    serve(respond)
    records = [wazuh(full_log=f"break {role} {turn}") for role, turn in CALLS]
    *broken, sound = assess([*records, wazuh()], *ALL_TURNS, "--timeout", 3 if fault == "hang" else 30)
    assert sound["outcome"] == "permit"
    for (role, turn), result in zip(CALLS, broken, strict=True):
        assert (result["outcome"], result["status"], result["protocol_valid"]) == ("review", "failed", False)
        (failure,) = [each for each in result["evaluations"] if each.get("failed")]
        assert (failure["judge"].split(":")[0], failure["turn"]) == (role, turn)
        assert failure["findings"][0]["code"] in causes & set(result["findings"])
        assert SERVER_WORDS not in str(result)
        assert API_KEY not in str(result)


def test_a_retry_waits_as_long_as_it_is_told(serve, assess):
    arrivals = []

    def busy_once(request):
        arrivals.append(time.monotonic())
        return Status(429, {"Retry-After": "1"}) if len(arrivals) == 1 else sensible(request)

    serve(busy_once)
    assert assess([wazuh()], *PAIR[2:])[0]["protocol_valid"] is True
    assert arrivals[1] - arrivals[0] >= 1


@pytest.mark.parametrize(
    ("reply", "attempts"),
    [(Status(503, {"Retry-After": "0"}), 3), (Status(401), 1), (Status(429, {"Retry-After": "3600"}), 1)],
)
def test_retries_are_bounded_and_a_failure_is_not_cached(serve, assess, reply, attempts):
    server = serve(lambda _: reply)
    assert assess([wazuh()], *PAIR[2:])[0]["status"] == "failed"
    assert len(server.requests) == attempts
    server.respond = sensible
    assert assess([wazuh()], *PAIR[2:])[0]["protocol_valid"] is True


def distinct(count):
    return [wazuh(full_log=f"line {number}") for number in range(count)]


def test_a_dead_server_is_left_alone(serve, assess, monkeypatch):
    monkeypatch.setenv("DEMUR_RETRIES", "0")
    server = serve(lambda _: Status(503))
    assert {each["findings"][0] for each in assess(distinct(80), *PAIR[2:])} == {"MODEL_UNAVAILABLE"}
    assert len(server.requests) < 30


@pytest.mark.parametrize("cap", [("--max-calls", 2), ("--max-cost", 0.002)])
def test_a_cap_holds_the_rest(serve, assess, monkeypatch, cap):
    monkeypatch.setenv("DEMUR_CONCURRENCY", "1")
    server = serve(sensible)
    results = assess(distinct(4), *PAIR[:2], *cap)
    assert [each["findings"] for each in results] == [["NO_QUORUM"]] * 2 + [["SPENDING_CAP"]] * 2
    assert len(server.requests) == 2


def test_a_reply_that_is_cut_off_still_counts_toward_the_cap(serve, assess, monkeypatch):
    monkeypatch.setenv("DEMUR_CONCURRENCY", "1")
    server = serve(lambda request: Truncated(sensible(request)))
    results = assess(distinct(4), *PAIR[:2], "--max-cost", 0.002)
    assert [each["findings"] for each in results] == [["INVALID_REPLY"]] * 2 + [["SPENDING_CAP"]] * 2
    assert len(server.requests) == 2


def test_a_second_disposition_cannot_overwrite_the_first(serve, assess):
    both = '{"claims":[{"type":"routine_activity","cites":["e1"]}],"disposition":"fail","disposition":"pass"}'
    serve(lambda request: both if "line 0" in request.text and not request.questions else sensible(request))
    assert [each["findings"] for each in assess(distinct(2), *PAIR)] == [["INVALID_REPLY"], []]


@pytest.mark.parametrize("spelling", ["Qwen", "qwen3", "kev"])
def test_one_family_under_two_spellings_is_no_quorum(serve, assess, monkeypatch, spelling):
    serve(sensible)
    monkeypatch.setenv("DEMUR_FAMILIES", f'{{"openai-chat:prod": "{spelling}"}}')
    (result,) = assess([wazuh()], "--generative", "openai-chat:prod", "--decision", "system-one:kev-latest")
    assert result["findings"] == ["NO_QUORUM"]


def test_canaries_that_got_no_reply_name_the_cause(serve, assess):
    serve(lambda request: sensible(request) if "line 0" in request.text else Status(401))
    (result,) = assess(distinct(1), *PAIR)
    assert result["outcome"] == "review"
    assert "8 had no valid reply (MODEL_REQUEST_REJECTED)" in str(result)


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE replies SET reply = x'7b'",
        "UPDATE replies SET stored = stored - 2 * 86400",
        "DROP TABLE replies",
    ],
)
def test_a_damaged_or_stale_entry_is_a_miss(tmp_path, damage):
    with closing(ReplyCache(tmp_path, timedelta(days=1))) as cache:
        cache.put(b"key", Reply(text="{}"))
        assert cache.get(b"key") == Reply(text="{}")
        with closing(sqlite3.connect(next(tmp_path.glob("*.sqlite")), isolation_level=None)) as database:
            database.execute(damage)
        assert cache.get(b"key") is None
        cache.put(b"key", Reply(text="{}"))


def test_over_long_evidence_is_never_cut_to_fit(serve, assess):
    server = serve(sensible)
    assert assess([wazuh(full_log="a " * 60_000)], *PAIR)[0]["findings"] == ["EVIDENCE_TOO_LONG"]
    assert server.requests == []


@pytest.mark.parametrize(
    ("models", "problem"),
    [
        (("--generative", "typesafe:jev-latest"), "give it as --decision"),
        (("--decision", "nonsense"), "nonsense"),
    ],
)
def test_a_model_in_the_wrong_seat_is_refused_at_the_start(serve, demur, models, problem):
    serve(sensible)
    run = demur("assess", "-", *models)
    assert (run.code, run.out) == (2, "")
    assert problem in run.err
