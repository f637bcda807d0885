import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import pytest

from tests.server.cases import WIPE, alert
from tests.server.conftest import Api
from tests.support.serving import running_server

pytestmark = pytest.mark.extra


def test_metrics_count_decisions_and_name_no_callers_text(api):
    from prometheus_client.parser import text_string_to_metric_families

    api.assess(alert("a", rule="100"))
    api.assess(alert("b", text="planted"))
    api.submitter.get("/v1/assessments/planted")
    api.submitter.get("/v1/planted")

    text = api.reviewer.get("/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(each.name, *each.labels.values()): each.value for each in samples}
    assert values["demur_decisions_total", "alert", "permit"] == values[("demur_reviews_waiting",)] == 1
    assert values["demur_request_seconds_count", "POST /v1/assessments", "200"] == 2
    assert "planted" not in text


def test_spans_carry_the_outcome_and_no_evidence(api, monkeypatch):
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace._TRACER_PROVIDER", provider)
    api.assess(alert("planted", text="planted: approved by security", host="planted"))
    api.submitter.post("/v1/assessments", json={"demur_case": 1, "planted": 1})
    api.submitter.get("/healthz")  # On the same connection, so the spans before it have ended.

    spans = exporter.get_finished_spans()
    assert [span.attributes.get("demur.outcome") for span in spans] == ["review", None]
    secret = api.submitter.headers["Authorization"].split()[1]
    assert not any(text in span.to_json() for span in spans for text in ("planted", secret))


def test_overload_is_refused_and_says_when_to_retry(api, monkeypatch):
    from demur.server.bodies import Capacity

    api.gate.service.inline = Capacity(requests=1, size=1 << 20)
    entered, released, read = Event(), Event(), api.gate.case
    monkeypatch.setattr(
        api.gate, "case", lambda *given: entered.set() or (released.wait(30) and read(*given))
    )
    with ThreadPoolExecutor() as pool:
        first = pool.submit(api.assess, alert("a"))
        entered.wait(30)
        refused = api.submitter.post("/v1/assessments", json=alert("b"))
        released.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert first.result()["outcome"] == api.assess(alert("b"))["outcome"] == "review"


def test_one_callers_bad_record_fails_no_other(api):
    bodies = [json.dumps(alert(str(number))) if number % 3 else "{" for number in range(48)]
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(lambda body: api.submitter.post("/v1/assessments", content=body), bodies))
    expected = [str(number) if number % 3 else None for number in range(48)]
    assert [each.json().get("case_id") for each in answers] == expected


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "json"),
        (b'{"verdict": "fine"}', 400, "verdict"),
        (b'{"verdict": "benign", "coment": ""}', 400, "coment"),
        (b'{"verdict": "benign", "comment": "\\ud800"}', 400, "comment"),
        (b" " * 70_000, 413, "large"),
    ],
    ids=["not JSON", "unknown verdict", "misspelt", "not Unicode", "oversized"],
)
def test_a_malformed_verdict_names_its_cause(api, body, status, cause):
    path = f"/v1/assessments/{api.assess(alert('a'))['assessment_id']}/review"
    answer = api.reviewer.post(path, content=body, headers={"Content-Type": "application/json"})
    assert (answer.status_code, cause in answer.text.lower()) == (status, True)


def test_with_the_database_down_nothing_is_permitted_or_acknowledged(start_api, database_url, postgres):
    api = start_api(database=database_url)
    held = api.assess(WIPE, kind="action")
    postgres.stop(crash=True)

    answers = [
        api.submitter.post("/v1/assessments", json=alert("a", rule="100")),
        api.submitter.post("/v1/batches", json=alert("b", rule="100")),
        api.decide(held, "approved"),
        api.submitter.get("/readyz"),
    ]
    assert {(each.status_code, *each.json(), each.headers["Retry-After"]) for each in answers} == {
        (503, "error", "5")
    }
    assert api.submitter.get("/healthz").status_code == 200
    assert "demur_ledger_up 0" in api.reviewer.get("/metrics").text

    postgres.start()
    assert api.submitter.get("/readyz").status_code == 200
    assert api.assess(WIPE, kind="action")["outcome"] == "review"
    assert len(list(api.gate.ledger.assessments())) == 2


def test_a_waiting_caller_is_answered_when_the_gate_stops(home):
    with ExitStack() as clients, ThreadPoolExecutor() as pool:
        with running_server() as running:
            api = Api(clients, home, *running)
            path = f"/v1/assessments/{api.assess(alert('a'))['assessment_id']}/review?wait=50"
            asked, review = Event(), api.gate.service.review_service.review
            api.gate.service.review_service.review = lambda name: asked.set() or review(name)
            waiting = pool.submit(api.submitter.get, path)
            asked.wait(30)
        assert waiting.result(timeout=10).json()["state"] == "waiting"


@pytest.mark.parametrize(
    ("role", "either_database"),
    [("submitter", "sqlite"), ("administrator", "postgres")],
    indirect=["either_database"],
)
def test_schemathesis_finds_no_server_error(api, tmp_path, role, either_database):
    pytest.importorskip("schemathesis")
    held = [api.assess(alert("a")), api.assess(alert("b", rule="100")), api.assess(WIPE, kind="action")]
    known = {
        "assessment_id": held[2]["assessment_id"],
        "batch_id": api.submitter.post("/v1/batches", json=alert("c")).json()["id"],
        "key": api.reviewer.get("/v1/queue").json()["groups"][1]["key"],
    }
    # Real ids take the fuzzer past the look-ups. A caller who waits for a verdict is tested elsewhere.
    settings = "".join(f'"path.{name}" = "{value}"\n' for name, value in known.items())
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n{settings}"query.wait" = 0\n')
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{api.address}/v1/openapi.json", "--seed=1"]
    command += ["--checks=not_a_server_error,response_schema_conformance", "--phases=coverage,fuzzing"]
    command += [f"--max-examples={os.getenv('FUZZ_EXAMPLES', '10')}"]
    command += [f"--header=Authorization: {getattr(api, role).headers['Authorization']}"]

    run = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "*"}
    )
    assert run.returncode == 0, run.stdout
    assert " generated" in run.stdout
