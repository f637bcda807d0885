import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from demur.core.approval import Approval, Scope
from demur.core.case import Origin
from demur.core.errors import ConfigurationError
from demur.store.approvals import load_approvals
from demur.store.approvals.index import ApprovalIndex
from tests.store.approvals.helpers import DURING, alert, decide, permits

TICKET = {
    "ticket": "CHG-1234",
    "source": "10.0.0.0/29",
    "targets": "web-1; web-2",
    "start": "2026-03-14T09:00Z",
    "end": "2026-03-14T17:00Z",
    "status": "Approved",
}
CLAIM = "pre-approved pentest CHG-1234"


def table(**changes):
    row = TICKET | changes
    return ",".join(row) + "\n" + ",".join(row.values()) + "\n"


@pytest.fixture
def load(tmp_path, home):
    def load(text):
        (tmp_path / "register.csv").write_bytes(text.encode())
        return load_approvals([tmp_path / "register.csv"], home)

    return load


def test_a_ticket_covers_its_scope_quoted_or_not(load):
    approvals = load(table())
    assert decide(approvals, alert(text=CLAIM)).approval.id == "CHG-1234"
    assert permits(approvals, alert(target="WEB-2"))
    assert approvals.notices == []


@pytest.mark.parametrize(
    ("wrong", "why"),
    [
        ({"source": "10.0.0.8"}, "another source"),
        ({"target": "db-1"}, "another target"),
        ({"time": DURING + timedelta(hours=7)}, "ended"),
        ({"time": DURING - timedelta(hours=2)}, "starts"),
        ({"time": None}, "no trusted event time"),
        ({"origin": Origin.UNTRUSTED}, "no system field"),
    ],
)
def test_a_real_ticket_quoted_out_of_scope_verifies_nothing(load, wrong, why):
    approvals = load(table())
    decision = decide(approvals, alert(text=CLAIM, **wrong))
    reasons = {finding.code.value: str(finding) for finding in decision.findings}
    assert decision.outcome == "review"
    assert "UNVERIFIED_AUTHORIZATION" in reasons
    assert why in reasons["APPROVAL_MISMATCH"]
    assert approvals.approvals_for(alert(**wrong)) == []


@pytest.mark.parametrize(
    ("text", "count"), [("?ref=chg_1234", 1), ("a%20CHG-1234", 1), ("CHG-12345 1234", 0)]
)
def test_quoted_ids(load, text, count):
    assert len(load(table()).approvals_for(alert(target="db-1", text=text))) == count


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + table().replace("\n", "\r\n\r\n"),
        "Change calendar\n\nNumber;Scanner;Host(s);Planned start date;Planned end date;Time Zone;State\n"
        'CHG-1234;10.0.0.0-10.0.0.7;"web-1\nweb-2";14.03.2026 10:00;14.03.2026 18:00;Europe/Berlin;Scheduled',
        table(start="Mar 14 2026 11:00 AM UTC+2", end="1773507600", status="Closed", approval="approved"),
        table(status="Ａpproved."),
        json.dumps(TICKET | {"targets": ["web-1", "web-2"], "end": 1773507600, "status": True}),
    ],
)
def test_other_spellings_give_the_same_approval(load, text):
    assert load(text).approvals_for(alert()) == load(table()).approvals_for(alert()) != []


def test_numbers_as_a_data_frame_writes_them(load):
    assert permits(load(json.dumps(TICKET | {"rules": 31101.0, "approver": float("nan")})), alert())


def test_one_date_proves_the_order_of_the_others(load):
    approvals = load(table(start="01/03/2026 09:00Z", end="14/03/2026 17:00Z"))
    assert approvals.approvals_for(alert())[0].not_before.month == 3


@pytest.mark.parametrize(
    ("status", "remark"),
    [
        ("Draft", "'Draft'"),
        ("Rejected", "'Rejected'"),
        ("Aproved", "unknown"),
        ("", "not say"),
        ("Closed", "not say"),
    ],
)
def test_only_approved_states_count(load, status, remark):
    approvals = load(table(status=status))
    assert not permits(approvals, alert())
    assert remark in approvals.notices[0]
    assert "CHG-1234" in approvals.notices[0]


def test_a_further_row_cancels_a_ticket(load):
    assert not permits(load(table() + "chg-1234,,,,,Cancelled\n"), alert())


def test_a_json_line_without_the_status_that_others_have_is_skipped(load):
    bare = {key: value for key, value in TICKET.items() if key != "status"}
    assert not permits(load(json.dumps(bare) + "\n" + json.dumps({"id": "C-2", "status": "new"})), alert())


def test_an_empty_limit_is_pointed_out_and_any_is_not(load):
    assert "empty rules" in load(table(rules="")).notices[0]
    approvals = load(table(source="any", rules="31101"))
    assert approvals.notices == []
    assert permits(approvals, alert(source="192.0.2.1"))
    assert not permits(approvals, alert(rule="5710"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ticket": ""}, "no ticket id"),
        ({"targets": ""}, "no targets"),
        ({"targets": "web-*"}, "names no host"),
        ({"targets": "web-1\u200b"}, "invisible"),
        ({"source": ""}, "no source and no rules"),
        ({"source": "any"}, "no source and no rules"),
        ({"source": "", "rules": "31101", "type": "Pentest"}, "must name its source"),
        ({"source": "10.0.0.5/8"}, "could mean"),
        ({"source": "10.0.0.256"}, "not an address"),
        ({"host": "db-1"}, "one column"),
        ({"start": "2026-03-14 09:00"}, "no time zone"),
        ({"end": ""}, "no end"),
        ({"end": "2026-03-15", "tz": "UTC"}, "time of day"),
        ({"end": "2026-03-14T08:00Z"}, "does not end after"),
        ({"targets": "web-1,web-2"}, "7 cells"),
    ],
)
def test_a_malformed_row_is_named(load, changes, cause):
    with pytest.raises(ConfigurationError, match=f"register.csv, line 2: .*{cause}"):
        load(table(**changes))


@pytest.mark.parametrize("column", ["Soruce", "rulez", "Staus", "Excluded hosts", "AttackerIP"])
def test_a_column_that_may_be_a_limit_is_never_ignored(load, column):
    with pytest.raises(ConfigurationError, match=column):
        load(table(**{column: "x"}))


def test_other_columns_are_ignored_aloud(load):
    approvals = load(table(**{"Priority": "2", "Note on hosts": "x"}))
    assert permits(approvals, alert())
    assert approvals.notices[0].endswith("ignored: Priority")


@pytest.mark.parametrize(
    "line", ['{"id": "a", "id": "b"}', '{"source": {"ip": 1}}', "[1]", "{", "[" * 100_000], ids=range(5)
)
def test_broken_json_lines(load, line):
    with pytest.raises(ConfigurationError, match="line 2"):
        load(json.dumps(TICKET) + "\n" + line)


def test_refresh_follows_a_folder_and_fails_closed(tmp_path, home):
    folder = tmp_path / "tickets"
    folder.mkdir()
    approvals = load_approvals([folder], home)
    (folder / "march.csv").write_text(table())
    approvals.refresh()
    assert permits(approvals, alert())

    (folder / "march.csv").write_text(table(end="soon"))
    for _ in range(2):
        with pytest.raises(ConfigurationError):
            approvals.refresh()
    assert not permits(approvals, alert())

    (folder / "march.csv").write_text(table(targets="db-1"))
    approvals.refresh()
    assert permits(approvals, alert(target="db-1"))
    assert not permits(approvals, alert())


def test_a_missing_file_is_an_error(tmp_path, home):
    with pytest.raises(ConfigurationError, match="No such file"):
        load_approvals([tmp_path / "absent.csv"], home)


NAMES = ["web-1", "WEB-1", "10.0.0.5", "10.0.1.5", "2001:db8::1"]
entries = st.lists(st.sampled_from([*NAMES, "10.0.0.0/24", "0.0.0.0/0", "2001:db8::/32"]), max_size=3).map(
    tuple
)
moments = st.integers(-3, 3).map(lambda n: DURING + timedelta(seconds=n**9))
any_approval = st.builds(
    Approval,
    id=st.just("CHG-1"),
    source=st.just("register"),
    scope=st.builds(
        Scope, actors=entries, targets=entries, rules=st.sampled_from([(), ("31101",), ("5710",)])
    ),
    not_before=st.none() | moments,
    not_after=moments,
)


@given(st.lists(any_approval, min_size=8), st.sampled_from(NAMES), st.sampled_from(NAMES), moments)
def test_the_index_finds_what_trying_every_approval_finds(approvals, source, target, time):
    case = alert(source, target, time)
    covering = {approval for approval in approvals if approval.mismatch(case, DURING) is None}
    assert set(ApprovalIndex(approvals).bearing_on(case)) == covering
