"""The routine judge, through the gate."""

import json
import random
import string
import uuid
from datetime import UTC, datetime, timedelta
from hashlib import sha1

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from demur import Gate
from demur.core.case import Evidence, Precedent
from demur.judges.routine import RoutineJudge, Routines
from demur.kinds.alerts.reading.reader import Reader
from tests.support.records import EXAMPLES, json_lines

START = datetime(2026, 11, 1, tzinfo=UTC)
LATER = 100_000


def alert(minute, log="backup finished", host="web-01", **data):
    time = START + timedelta(minutes=minute)
    return {
        "timestamp": time.isoformat(),
        "id": f"{time.timestamp()}",
        "rule": {"id": "100", "level": 5},
        "agent": {"name": host},
        "full_log": log,
        "data": data,
    }


def sysmon(minute, command, rng):
    guid, pid = f"{{{uuid.UUID(int=rng.getrandbits(128))}}}", str(rng.randint(4, 9000))
    message = f'"Process Create:\r\nProcessGuid: {guid}\r\nProcessId: {pid}\r\nCommandLine: {command}"'
    fields = {"commandLine": command.replace("\\", "\\\\"), "processId": pid, "processGuid": guid}
    record = alert(minute, win={"system": {"eventID": "1", "message": message}, "eventdata": fields})
    return record | {"decoder": {"name": "windows_eventchannel"}}


def word(rng, length=8):
    return "".join(rng.choices(string.ascii_lowercase, k=length))


@pytest.fixture
def fitted(tmp_path):
    gates = []

    def fitted(benign, malicious=()):
        rows = [{"label": "benign", "record": each} for each in benign]
        rows += [{"label": "malicious", "record": each} for each in malicious]
        (path := tmp_path / "past.jsonl").write_text(json_lines(*rows))
        gates.append(Gate(history=path))
        return gates[-1]

    yield fitted
    for gate in gates:
        gate.close()


def closes(gate, *records):
    return [each.outcome == "permit" for each in gate.assess_many(records)]


def test_a_history_with_no_attacks_closes_the_routine_and_loads_no_model(demur, home):
    run = demur("assess", EXAMPLES / "alerts.jsonl", "--history", EXAMPLES / "routine.jsonl", "--json")
    assert [each["outcome"] for each in run.json].count("permit") == 40
    assert {each["judge"] for one in run.json for each in one["evaluations"]} == {"routine"}
    assert [path.name for path in (home / "cache").iterdir()] == ["judges"]


def test_a_permit_names_its_routine_and_a_hold_what_is_new(fitted):
    gate = fitted([alert(60 * n, "su by ops1", srcuser="ops1", command="id") for n in range(12)])
    routine = gate.assess(alert(LATER, "su by ops1", srcuser="ops1", command="id")).to_dict()["routine"]
    assert (routine["seen"], routine["judged_by"]) == (12, ("past.jsonl",))
    held = gate.assess(alert(LATER, "su by ops1", srcuser="ops1", command="bash"))
    assert held.reasons == [
        "Not routine: data.command `bash` by ops1: never seen in 12 benign alerts of this rule"
    ]
    assert held.inputs.evaluations[0].routine.instead == (("data.command", "id"),)


def test_unseen_probes_and_commands_are_held():
    records = [json.loads(line) for line in (EXAMPLES / "alerts.jsonl").read_text().splitlines()]
    with Gate(history=EXAMPLES / "routine.jsonl") as gate:
        for field, values in {
            "url": ["/id_rsa", "/db.zip", "/admin", "/robots.txt.bak"],
            "command": [f"/usr/bin/{each}" for each in ("apt purge auditd", "systemctl mask rsyslog", "apt")],
            "package": ["xmrig", "nmap"],
        }.items():
            usual = next(each for each in records if field in each["data"])
            edits = [json.dumps(usual).replace(usual["data"][field], value) for value in values]
            assert closes(gate, usual, *edits) == [True] + [False] * len(values)


def test_one_verdict_covers_repeats_whose_message_has_other_ids(fitted):
    rng, usual = random.Random(0), r"C:\Windows\shutdown.exe /s /t 3"
    gate = fitted([sysmon(0, usual, rng)])
    assert all(closes(gate, *(sysmon(60 * n, usual, rng) for n in range(1, 30))))
    assert closes(gate, sysmon(LATER, usual.replace("/t 3", "/t 0"), rng)) == [False]


def test_temporary_names_vary_but_keep_their_shape(fitted):
    rng = random.Random(0)
    gate = fitted(
        [sysmon(n, rf"csc.exe C:\Temp\tmp{rng.getrandbits(20) | 1 << 19:X}0.cs", rng) for n in range(8)]
    )
    names = ["tmpAB12C0.cs", "tmpABCDEF.cs", "tmpAB12C0.js", "evil12345.cs", r"..\tmpAB12C0.cs"]
    tried = [sysmon(LATER + n, rf"csc.exe C:\Temp\{name}", rng) for n, name in enumerate(names)]
    assert closes(gate, *tried) == [True, True, False, False, False]


def test_a_temporary_folder_is_learned_from_every_file_in_it(fitted):
    rng = random.Random(0)

    def built(minute, name):
        return sysmon(minute, rf"ngen.exe C:\Temp\{rng.getrandbits(11) | 1 << 11:x}0-0\{name}.dll", rng)

    gate = fitted([built(n, name) for n, name in enumerate(["Core", "Data", "Xml", "Web", "Forms"])])
    assert closes(gate, built(LATER, "Xml"), built(LATER + 1, "Loader")) == [True, False]


def test_names_that_come_and_go_are_open_and_those_that_return_are_not(fitted):
    rng = random.Random(0)
    staff = [word(rng) for _ in range(30)]
    gate = fitted([alert(30 * n, site=f"{word(rng)}.com", dstuser=staff[n % 30]) for n in range(150)])
    assert closes(
        gate,
        alert(LATER, site="unheardo.com", dstuser=staff[0]),
        alert(LATER + 1, site="unheardo.com", dstuser="stranger"),
        alert(LATER + 2, site=f"{word(rng, 60)}.com", dstuser=staff[0]),
    ) == [True, False, False]


def test_a_scan_called_benign_opens_no_slot(fitted):
    rng = random.Random(0)
    gate = fitted([alert(n / 60, url=f"/{word(rng)}") for n in range(200)])
    assert closes(gate, alert(LATER, url="/webshell")) == [False]


def test_the_public_varies_but_a_usual_actor_is_told_from_a_stranger(fitted):
    visitors = [alert(10 * n, srcip=f"198.51.100.{n}", dstuser="guest") for n in range(1, 40)]
    jobs = [alert(10 * n + 5, srcip="10.0.0.5", dstuser="deploy") for n in range(40)]
    pairs = [
        ("203.0.113.9", "guest"),
        ("10.0.0.5", "deploy"),
        ("203.0.113.9", "deploy"),
        ("10.0.0.6", "guest"),
    ]
    tried = [alert(LATER + n, srcip=address, dstuser=user) for n, (address, user) in enumerate(pairs)]
    assert closes(fitted(visitors + jobs), *tried) == [True, True, False, False]


def test_a_number_keeps_its_range_whatever_one_verdict_says(fitted):
    past = [alert(n, f"load is 0.{100 + 7 * n % 50}") for n in range(40)] + [alert(41, "load is 0.99")]
    tried = [alert(LATER + n, f"load is {load}") for n, load in enumerate(["0.1234", "0.98", "0.001"])]
    assert closes(fitted(past), *tried) == [True, False, False]


def test_a_pattern_with_a_malicious_verdict_never_closes(fitted):
    gate = fitted([alert(60 * n) for n in range(100)], [alert(1)])
    assert gate.assess(alert(LATER)).findings == ["KNOWN_ATTACK"]


def test_a_name_from_an_attack_fits_no_open_slot_on_any_host(fitted):
    rng = random.Random(0)
    past = [alert(30 * n, host=f"web-0{n % 2}", site=f"{word(rng)}.com") for n in range(80)]
    gate = fitted(past, [alert(1, host="web-00", site="attacker.com")])
    tried = [
        alert(LATER + n, host="web-01", site=site) for n, site in enumerate(["attacker.com", "harmless.com"])
    ]
    assert closes(gate, *tried) == [False, True]


@pytest.mark.parametrize(
    ("text", "past", "new"),
    [
        (r"ran C:\Windows\{}.exe", ["rundll32", "regsvr32", "odbcad32"], "psexec64"),
        ("session for {}", ["jdoe01", "asmi02", "bkim03"], "admin1"),
        ("added S-1-5-21-1234-{}", ["1001", "1002", "1003"], "1999"),
        ("to port {}", ["80", "443", "8080", "8443", "5985"], "4444"),
        ("access {}", ["0x1000", "0x1400", "0x400", "0x2000"], "0x1010"),
        ("ran /usr/bin/{}", [f"{letter}ool" for letter in string.ascii_lowercase], "bash"),
    ],
)
def test_a_rare_rules_programs_accounts_ports_and_masks_do_not_vary(fitted, text, past, new):
    gate = fitted([alert(60 * n, text.format(each)) for n, each in enumerate(past)])
    assert closes(gate, alert(LATER, text.format(past[0])), alert(LATER + 1, text.format(new))) == [
        True,
        False,
    ]


def test_one_programs_changing_hash_frees_no_other_programs(fitted):
    def hashed(minute, image, number):
        return alert(minute, image=image, sha1=sha1(str(number).encode()).hexdigest())

    gate = fitted(
        [
            *(hashed(n, "updater", n) for n in range(10, 16)),
            *(hashed(60 * n, "svchost", n % 2) for n in range(40)),
        ]
    )
    assert closes(gate, hashed(LATER, "updater", 99), hashed(LATER + 1, "svchost", 99)) == [True, False]


def test_a_missing_signature_and_swapped_arguments_are_new(fitted):
    usual = {"signature": "Microsoft", "argv": ["copy", "/etc/passwd", "/tmp/b"]}
    gate = fitted([alert(60 * n, **usual) for n in range(5)])
    tried = [usual, {"argv": usual["argv"]}, usual | {"argv": ["copy", "/tmp/b", "/etc/passwd"]}]
    assert closes(gate, *(alert(LATER + n, **each) for n, each in enumerate(tried))) == [True, False, False]


def test_words_in_a_counter_are_not_overlooked(fitted):
    gate = fitted([alert(0, srcport="40000")])
    assert closes(gate, alert(LATER, srcport="51234"), alert(LATER + 1, srcport="$(reboot)")) == [True, False]


def test_an_alert_with_no_text_must_be_frequent(fitted):
    def bare(minute, host):
        return {name: value for name, value in alert(minute, host=host).items() if name != "full_log"}

    gate = fitted([*(bare(60 * n, "often") for n in range(24)), *(bare(n, "seldom") for n in range(5))])
    assert closes(gate, bare(LATER, "often"), bare(LATER, "seldom")) == [True, False]


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_a_burst_is_held_by_event_time_across_runs_and_replays(demur, fitted, either_database, order):
    past = [alert(60 * n, host=host) for n in range(10) for host in ("web-01", "web-02")]
    flood = [alert(LATER + n / 60) for n in range(20)][::order]
    first = closes(fitted(past), *flood[:8])
    gate = fitted(past)
    assert first + [gate.assess(each).outcome == "permit" for each in flood[8:]] == [True] * 12 + [False] * 8
    again = list(gate.assess_many(flood))
    assert [each.inputs.firings[0] for each in again] == list(range(1, 21))
    assert "20 in a minute on web-01" in again[-1].reasons[0]
    assert closes(gate, alert(LATER, host="web-02"), alert(LATER + 10)) == [True, True]
    assert demur("ledger", "replay").out == "Replayed 22; 0 differed.\n"


def test_a_slow_flood_is_held_within_the_hour(fitted):
    gate = fitted([alert(60 * n) for n in range(10)])
    assert closes(gate, *(alert(LATER + n / 2) for n in range(70))) == [True] * 64 + [False] * 6


ROWS = [json.loads(line) for line in (EXAMPLES / "history.jsonl").read_text().splitlines()]
PAST = [
    Precedent(case, row["label"] == "TP")
    for read in [Reader()]
    for row in ROWS
    for case in [read.case(row["record"])]
]
BENIGN = [each for each in PAST if not each.malicious]
JUDGE = RoutineJudge(Routines.learn(BENIGN))
USUAL = sorted(
    {item for each in BENIGN for item in each.case.evidence if item.origin == "untrusted"}, key=str
)
additions = st.text() | st.sampled_from(USUAL).flatmap(
    lambda item: st.sampled_from([item.value, *item.value.split()])
)


def test_the_order_of_a_history_means_nothing():
    assert Routines.learn(random.Random(0).sample(PAST, len(PAST))) == Routines.learn(PAST)


@settings(max_examples=400)
@given(st.sampled_from([each.case for each in PAST if each.malicious]), st.data())
@pytest.mark.slow
def test_3_added_text_never_frees_an_attack(case, data):
    def padded(item):
        before, after = (data.draw(st.just("") | additions) for _ in "ab")
        return replace(item, value=f"{before} {item.value} {after}") if item.origin == "untrusted" else item

    fields = data.draw(
        st.lists(st.sampled_from(USUAL) | st.builds(Evidence, st.text(), additions), max_size=3)
    )
    (edited,) = JUDGE.evaluate([replace(case, evidence=(*map(padded, case.evidence), *fields))])
    assert edited.disposition == "review_required"


def test_3_covers_each_attack_but_the_one_whose_only_new_word_could_be_a_name():
    attacks = [each.case for each in PAST if each.malicious]
    held = zip(attacks, JUDGE.evaluate(attacks), strict=True)
    uncovered = [case for case, evaluation in held if not evaluation.firm]
    assert [item.value for case in uncovered for item in case.evidence if item.id == "data.url"] == [
        "/.env"
    ] * 2


def test_3_a_fragment_is_held_but_claims_no_guarantee(fitted):
    held = fitted([alert(0, "run bash backup.sh")]).assess(alert(LATER, "run bash"))
    assert (held.outcome, held.to_dict()["robustness"]["added_text_guarantee"]) == ("review", False)
