"""Damaged input to every parser of our own gives a result that can be recorded, or a DemurError.

Commands here are text to parse. None is ever run.
"""

import io
import json
import random
import re
import zipfile
from base64 import urlsafe_b64encode
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import msgspec
import pytest

from demur.core.case import Case
from demur.core.errors import DemurError
from demur.files.reading import json_stream as streaming
from demur.files.reading.documents import Unreadable
from demur.files.reading.json_stream import json_objects
from demur.files.records import decode_record
from demur.files.times import day_comes_first, parse_duration, parse_time, parse_yearless, parse_zone
from demur.kinds.actions.bounds import Shell
from demur.kinds.actions.delegation.envelope import Envelope
from demur.kinds.actions.manifest import load_manifest
from demur.kinds.actions.shell import UnparseableError, Workspace, analyse_command, syntax
from demur.kinds.alerts.reading.reader import Reader
from demur.kinds.alerts.reading.trust_map import load_maps
from demur.kinds.changes.comments import claiming_comments
from demur.kinds.changes.github.codeowners import CodeOwners
from demur.kinds.changes.reader import ChangeReader
from demur.kinds.changes.scanning import Scanning
from demur.lab.conditions import load_wordings
from demur.settings import load_settings
from demur.store import signing
from demur.store.approvals.keys import TrustedKey
from demur.store.approvals.register import read_register
from demur.store.approvals.signed import PURPOSE, Verifier
from tests.support.records import eve, wazuh

NOW = datetime(2026, 3, 1, tzinfo=UTC)
KEY = signing.new_key()
VERIFIER = Verifier([TrustedKey(owner="lead", x=KEY.as_dict()["x"], added=NOW)])
reader = cache(Reader)

DIFF = (
    'diff --git a/a.py b/a.py\nindex 1..2 100644\n--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n a\n-b\n+"c" # d\n'
)
MOVE = 'Subject: Move\n\ndiff --git "a/\\303" "b/y"\nrename from "\\303"\nrename to "y"\nBinary files a and y differ\n'
PLAN = """{"format_version": "1.2", "planned_values": {}, "variables": {"v": {"value": "secret"}},
"configuration": {"root_module": {"variables": {"v": {"sensitive": true}}, "module_calls": {"m": {"module": {}}}}},
"resource_changes": [{"address": "a.b", "type": "a", "change": {"actions": ["update"], "before": {"k": [1]},
"after": {"k": [2], "p": "secret"}, "after_sensitive": {"p": true}, "after_unknown": {"id": true}}}]}"""
SARIF = """{"runs": [{"tool": {"driver": {"name": "t"}}, "results": [{"ruleId": "r", "message": {"text": "m"},
"locations": [{"physicalLocation": {"artifactLocation": {"uri": "x/a.py"}, "region": {"startLine": 1}}}]}]}]}"""
GRANT = """{"format": 1, "id": "a", "issued": "2026-03-01T09:00:00Z", "not_after": "2026-03-02T09:00:00Z",
"scope": {"actors": ["10.0.0.0/8"], "targets": ["web-*"]}}"""
ENVELOPE = """{"format": 1, "chain": [{"id": "1", "sender": "a", "recipient": "b"}], "body": "", "principal": "",
"request": "", "episode": "", "expires": "2026-03-01T09:00:00Z", "nonce": "", "rights": ""}"""
MANIFEST = """version = 1\n[tools."pay_*"]\neffect = "send"\n[agents.a]\ndelegates_to = ["a"]
[limits.sums.s]\ntools = ["pay_x"]\nargument = "n"\nat_most = 5\n"""


def saved(text, name):
    Path(name).write_bytes(text.encode(errors="surrogatepass"))
    return Path(name)


def alerts(text):
    return [each for each in reader().read(saved(text, "alerts")) if isinstance(each, Case) and each.digest]


def json_stream(text):
    found = [value for _, value in json_objects(io.StringIO(text, newline=""))]
    with suppress(ValueError, RecursionError):
        whole = json.loads(text)
        expected = whole if isinstance(whole, list) else [whole]
        if all(isinstance(each, dict) for each in expected):
            assert json.dumps(found, default=str) == json.dumps(expected)


def times(text):
    for parse in parse_zone, parse_duration, lambda text: parse_yearless(text, NOW, UTC):
        with suppress(DemurError):
            parse(text)
    moment = parse_time(text, assume=parse_zone("Europe/Berlin"), day_first=day_comes_first([text]))
    assert parse_time(moment.isoformat()) == moment


def change(text):
    case = ChangeReader().case(text)
    return case, claiming_comments(case)


def scan(text):
    return ChangeReader(scanning=Scanning(after=[saved(text, "scan")])).case(DIFF)


def register(text):
    return read_register(text.encode(errors="replace").decode(), "register")[0]


def token(text):
    content = text.encode(errors="surrogatepass")
    for forged in text, f"{urlsafe_b64encode(content).decode().rstrip('=')}.e30.AA":
        with pytest.raises(DemurError):
            VERIFIER.verify(forged)
    return VERIFIER.verify(signing.sign(content, KEY, PURPOSE))


def codeowners(text):
    return CodeOwners(text.encode(errors="replace").decode()).of("docs/a b/c.py")


def envelope(text):
    return decode_record(text.encode(errors="surrogatepass"), Envelope)


def manifest(text):
    return load_manifest(saved(text, "manifest"))


def shell(text):
    with suppress(UnparseableError):
        return analyse_command(text, Workspace("/app", "/app", ("/gate",), Shell(allow=["rm -r build"])))


PARSERS = {
    alerts: [
        json.dumps(wazuh()),
        json.dumps({"hits": {"hits": [{"_source": eve()}]}}, indent=1),
        'Export\ntimestamp,rule.id,rule.level,agent.name,full_log\n13/03/2026 09:00,5710,5,web,"a, b"\n',
        "<13>Mar  1 09:00:00 fw CEF:0|Acme|Wall|1|7|Scan|5|src=10.0.0.1 rt=1772355600000 msg=a\\=b\n",
        "03/01/2026-09:00:00.000000  [**] [1:2:3] Scan [**] [Priority: 2] {TCP} 10.0.0.1:1 -> 10.0.0.2:22\n",
    ],
    json_stream: ['[{"a": [1.5e3, null]},\n {"b": "\\u00e9"}]', json.dumps(eve(), indent=2)],
    times: [
        "2026-03-01T09:00:00.5+01:00",
        "13/03/2026 9:00 pm CET",
        "Mar  1 09:00:00",
        "1772355600",
        "1h30m",
    ],
    change: [DIFF, MOVE, PLAN],
    scan: [SARIF],
    codeowners: ["* @a\n/docs/**/*.py @o/t # c\ndocs/a\\ b/ a@b.org\n"],
    register: [
        "ticket,source,targets,start,end,status\nC1,10.0.0.0/8,web-01,2026-03-01 09:00Z,2026-03-01 17:00Z,approved\n",
        '{"ticket": "C", "state": true, "rule": [1], "host": ["::1"], "start": 1772355600, "end": "2026-03-02 09:00Z"}',
    ],
    token: [GRANT, json.dumps({"alg": "Ed25519", "typ": PURPOSE, "kid": KEY.thumbprint(), "crit": ["b64"]})],
    envelope: [ENVELOPE],
    manifest: [MANIFEST],
    shell: [
        "cd a && x=$(ls ~/b/*.{c,d}) ; sudo rm -r \"${x:-y}\" 2>&1 | xargs -n1 sh -c 'echo $0' > out",
        "f() { cat <<-E | python3 -\n\t$1 `id`\n\tE\n}; for i in 1 $'\\x41'; do [ -f $i ] || ! git push -f; done",
    ],
}
PIECES = [
    *"\"'\\{}[](),;|=#$<>&*~/-. \t\r\n\0\x85\u2028\ufeff\u00b2\u0663\u0130\ud800",
    *(
        "",
        "\\ud800",
        "\\u0000",
        "null",
        "true",
        "[]",
        "{}",
        '""',
        "[[1]]",
        "-1",
        "0001",
        "9999",
        "1e999",
        "NaN",
    ),
    *("9" * 30, "9" * 5000, "[" * 2000, '{"a":' * 2000, "$(" * 300),
]
_PART = re.compile(r'"(?:[^"\\\n]|\\.)*+"|\w+|.', re.DOTALL)


def damaged(text, draws):
    for _ in range(draws.choice([1, 1, 2, 4])):
        parts = _PART.findall(text) or [""]
        at, piece = draws.randrange(len(parts)), draws.choice(draws.choice([PIECES, PIECES, parts]))
        part = parts[at]
        parts[at] = draws.choice([piece, piece, part + piece, part[:-1] + piece + part[-1:], part * 2])
        text = "".join(parts[: at + 1] if draws.random() < 0.05 else parts)
    return text


def survives(parse, text):
    with suppress(DemurError):
        msgspec.json.encode(parse(text))


@pytest.mark.parametrize("parse", PARSERS, ids=lambda parse: parse.__name__)
def test_damaged_input(parse, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parse(PARSERS[parse][0])  # Undamaged, it must get past the first check.
    draws = random.Random(0)
    for _ in range(400):
        survives(parse, damaged(draws.choice(PARSERS[parse]), draws))


@pytest.mark.parametrize("name", ['"a.b"', '"a"', '"update"', '"out"'])
def test_a_lone_surrogate_in_any_name_of_a_plan_is_spelt_out(name):
    plan = PLAN.replace("{", '{"output_changes": {"out": {"actions": ["create"]}},', 1)
    case = ChangeReader().case(plan.replace(name, '"\\ud800"'))
    assert any("\\ud800" in item.id + item.value for item in case.evidence)


@pytest.mark.parametrize(
    "load", [load_manifest, load_wordings, load_settings, lambda path: load_maps([path])]
)
@pytest.mark.parametrize("text", ["a = " + "[" * 5000, "a" + ".a . 'b'" * 5000 + " = 1"], ids=["list", "key"])
def test_deep_toml_is_refused(load, text, tmp_path):
    with pytest.raises(DemurError, match=r"too deeply|more than 64 parts"):
        load(saved(text, tmp_path / "deep.toml"))


def test_a_workbook_with_damaged_packing_is_named(tmp_path):
    path = tmp_path / "a.xlsx"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("[Content_Types].xml", str([*range(200)]))
    path.write_bytes(path.read_bytes()[:58] + b"\xff" * 8 + path.read_bytes()[66:])
    (found,) = reader().read(path)
    assert isinstance(found, Unreadable)
    assert "not a readable xlsx" in found.problem


@pytest.mark.parametrize(
    "broken",
    ['{"a":\n' * 40_000, '{"a":[\n' * 200 + "1,\n" * 80_000, '{"a":[\n' + "1,\n" * 66_000 + "{x\n" * 900],
    ids=["nested", "nested round a long list", "after a long one"],
)
def test_broken_json_is_not_read_over_and_over(broken, monkeypatch):
    held, decode = [], streaming._DECODER.raw_decode
    monkeypatch.setattr(
        streaming._DECODER, "raw_decode", lambda text, at: held.append(len(text)) or decode(text, at)
    )
    text = broken + ("x" * 999 + "\n") * 300 + '{"last": 1}\n'
    *_, last = json_objects(io.StringIO(text))
    assert sum(held) < 50 * len(text)
    assert last == (text.count("\n"), {"last": 1})


@pytest.mark.parametrize("noise", ["<", ">", ")", "{;", "a=("])
def test_a_long_broken_command_is_not_parsed_to_its_end(noise, monkeypatch):
    syntax.parse(f"x '\u00e9{noise}'\n" * 500)
    monkeypatch.setattr(syntax, "_MOST_SECONDS", 0.01)
    with pytest.raises(UnparseableError, match="too long to parse"):
        syntax.parse(f"x {noise * 20_000}")
