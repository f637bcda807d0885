"""Saves what a release's service stores, and what it answered. make.py calls this."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import httpx2

# Nothing listens there, so the events stay in the outbox.
SETTINGS = 'audit_rate = 0.5\n\n[webhooks.soar]\nurl = "http://127.0.0.1:9/"\nevents = ["review.decided"]\n'


def save_service(demur, examples, out):
    out.mkdir()
    os.chdir(out)
    Path("demur.toml").write_text(SETTINGS)
    past = [json.loads(line) for line in (examples / "history.jsonl").read_text().splitlines()]
    alerts = (examples / "alerts.jsonl").read_text().splitlines()
    tokens = {"submit": demur("tokens new submit --any"), "review": demur("tokens new review --role review")}

    with _serving(tokens) as (submit, review):
        submit("/v1/assessments", content=alerts[0])
        time.sleep(2)
        demur("ledger erase --older-than 1s")
        for line in past[::5]:
            held = submit("/v1/assessments", json=line["record"])
            verdict = "malicious" if line["label"] == "TP" else "benign"
            review(f"/v1/assessments/{held['assessment_id']}/review", json={"verdict": verdict})
    demur("judge refit --max-miss 0.1 --by TEST-ONLY")
    demur("judge promote 1 --force --by TEST-ONLY")

    with _serving(tokens) as (submit, review):
        batch = "/v1/batches/" + submit("/v1/batches", content="\n".join([*alerts[::3], "{broken"]))["id"]
        while review(batch)["state"] != "done":
            time.sleep(0.1)
        items = review(f"{batch}/items")["items"]
        miss = next(each["assessment"] for each in items if each["assessment"]["outcome"] == "permit")
        review(f"/v1/assessments/{miss['assessment_id']}/review", json={"verdict": "malicious"})
        mistaken = next(each["assessment"] for each in items if each["assessment"]["outcome"] == "review")
        given = review(f"/v1/assessments/{mistaken['assessment_id']}/review", json={"verdict": "benign"})
        review(f"/v1/verdicts/{given['verdicts'][-1]['id']}/undo", json={})
        paths = [batch, f"{batch}/items", "/v1/assessments?limit=30", "/v1/queue", "/v1/suspensions"]
        paths += ["/v1/judges", "/v1/overview?since=2026-01-01", "/v1/public-key"]
        answers = {path: review(path) for path in paths}

    Path("answers.json").write_text(json.dumps(answers) + "\n")
    Path("test-only-tokens.json").write_text(json.dumps(tokens) + "\n")
    shutil.rmtree("test-only-home/cache")
    Path("test-only-home/README").write_text(
        "For tests only. The secrets here are public: never trust them.\n"
    )


@contextmanager
def _serving(tokens):
    """A caller for each token. It posts if it is given a body."""
    command = [sys.executable, "-m", "demur", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        address = next(line for line in server.stderr if "listening" in line).split()[-1]

        def caller(token):
            options = {"headers": {"Authorization": f"Bearer {token}"}, "trust_env": False, "timeout": 60}
            return lambda path, **body: (
                httpx2.request("POST" if body else "GET", address + path, **body, **options)
                .raise_for_status()
                .json()
            )

        try:
            yield map(caller, tokens.values())
        finally:
            server.terminate()
