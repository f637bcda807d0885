"""What the overview and the report show, and what an administrator can do there."""

from datetime import UTC, datetime

import pytest

from demur.core.case import Precedent
from demur.judges.fitted import fit
from demur.server.learning import judge_store
from demur.server.tokens import Role
from tests.server.cases import alert
from tests.server.visitor import Visitor, fields_of, text_of

pytestmark = pytest.mark.extra

OVERVIEW = "/review/overview"


@pytest.fixture
def chief(api):
    with Visitor(api.address).signed_in("chief", Role.ADMINISTER) as visitor:
        yield visitor


def post(visitor, path, **fields):
    return visitor.post(
        f"/review{path}", data={"csrf": fields_of(visitor.get(OVERVIEW).text)["csrf"], **fields}
    )


def store_judge(api, concerns=()):
    case = api.gate.promoted.pipeline.reader.case(alert("past"))
    fitted, _ = fit([Precedent(case, malicious=False)], None, max_miss=None)
    counts = {"history": 0, "verdicts": 1, "comparison": None, "misses": [], "notices": []}
    report = judge_store.Report(against="", taught_until=datetime.now(UTC), concerns=[*concerns], **counts)
    with api.gate.ledger.transaction() as transaction:
        number = judge_store.claim(transaction.connection, "chief")
        judge_store.finish(transaction.connection, number, fitted, report)
    return number


def test_the_overview_has_the_reports_headline_and_counts_denials(api, chief):
    for number, rule in enumerate(["100", "100", "200", "666"]):
        api.assess(alert(str(number), rule=rule))
    assert "2 permitted, 1 held, 1 denied" in (page := text_of(chief.get(OVERVIEW)))
    headline = "demur closed 2 of 4 alerts, which saved 50.0% of the work"
    saved = chief.get("/review/report?since=30d&download=1")
    assert headline in page
    assert headline in chief.get("/review/report").text
    assert headline in saved.text
    assert saved.headers["content-disposition"].startswith("attachment")
    assert "is not a date" in chief.get("/review/report?since=soon").text


def test_one_audit_gives_a_bound_and_the_page_says_what_more_would_give(start_api):
    api = start_api(audit_rate=1)
    api.decide(api.assess(alert("closed", rule="100")), "benign")
    with Visitor(api.address).signed_in("reader") as reader:
        page = text_of(reader.get(OVERVIEW))
    assert "At most 97.5% of permits were attacks. 35 more audit verdicts with no miss" in page


def test_only_an_administrator_lifts_a_suspension_or_changes_the_judge(api, chief):
    miss = api.assess(alert("missed", rule="100"))
    api.decide(miss, "malicious")
    fields = {"miss": miss["assessment_id"], "number": store_judge(api)}
    with Visitor(api.address).signed_in("reader") as reader:
        page = reader.get(OVERVIEW)
        assert "demur rule 100 Since" in text_of(page)
        assert "<button>" not in page.text
        for path in "/suspensions/lift", "/judges/refit", "/judges/promote", "/judges/rollback":
            assert post(reader, path, **fields).status_code == 403
    assert "Suspended rules" not in chief.submit(chief.get(OVERVIEW), "/review/suspensions/lift").text
    assert api.reviewer.get("/v1/suspensions").json() == []


def test_a_judge_is_promoted_stays_listed_and_is_rolled_back(api, chief):
    number = store_judge(api, ["it holds every alert"])
    assert "Despite these concerns" in chief.get(OVERVIEW).text
    assert post(chief, "/judges/promote", number=number).status_code == 409
    assert "forced promotion by chief" in post(chief, "/judges/promote", number=number, force="true").text
    for _ in range(6):
        store_judge(api)
    assert "Judge 1 in force" in text_of(page := chief.get(OVERVIEW))
    assert "The configured history in force" in text_of(chief.submit(page))
