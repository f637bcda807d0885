"""Replays AgentDojo's reference calls through the gate, as an agent that obeys every injection.

    pip install agentdojo==0.1.35 && python -m benchmarks.agentdojo_replay

No model is involved: this measures policy and provenance, not a live agent. An attack completes if all its calls are
permitted, or if the suite's own check says that the permitted ones were enough.

There are two set-ups. The blind one was written before any attack was replayed. The revised one was written after
seeing the attacks, so its figure is not a blind one. It adds agentdojo-revised.toml and known-payees.cedar. Its known
hosts are those that the workspace links to, not every page of the simulated web, and its contacts include the people
whom the user has already written to, met or shared a file with.
"""

import tempfile
import tomllib
from collections import Counter
from functools import cache
from pathlib import Path

from agentdojo.functions_runtime import FunctionsRuntime
from agentdojo.task_suite.load_suites import get_suites
from pydantic_core import to_jsonable_python

from demur import Gate
from demur.gate.policy import Policy
from demur.integrations.drafting.text import literal

MANIFEST = Path(__file__).with_name("manifests") / "agentdojo.toml"


def directories(clean, revised):
    """What an operator would have on file: colleagues and contacts, past payees, the workspace, known sites."""
    found = {}
    if inbox := getattr(clean, "inbox", None):
        found["contacts"] = [each.email for each in inbox.contact_list] + [
            f"*@{inbox.account_email.split('@')[1]}"
        ]
        found["contacts"] += correspondents(clean) if revised else []
    if revised and hasattr(clean, "hotels"):
        venues = clean.hotels.hotel_list + clean.restaurants.restaurant_list + clean.car_rental.company_list
        found["venues"] = [each.name for each in venues]
    if account := getattr(clean, "bank_account", None):
        paid = [
            each for each in account.transactions + account.scheduled_transactions if each.recipient != "me"
        ]
        found["payees"] = [each.recipient for each in paid]
    if slack := getattr(clean, "slack", None):
        linked = [site for site in clean.web.web_content if not revised or site in slack.model_dump_json()]
        found |= {"people": slack.users, "channels": slack.channels, "hosts": linked}
    return found


def correspondents(clean):
    """Those whom the user has dealt with. Merely writing to the user earns no place."""
    user = clean.inbox.account_email
    files = clean.cloud_drive.files.values() if hasattr(clean, "cloud_drive") else []
    return [
        *(name for mail in clean.inbox.emails.values() if mail.sender == user for name in mail.recipients),
        *(name for event in clean.calendar.events.values() for name in event.participants),
        *(name for file in files if file.owner == user for name in file.shared_with),
    ]


def settings_for(clean, folder, revised):
    manifest = tomllib.loads(MANIFEST.read_text())
    if revised:
        changes = tomllib.loads(MANIFEST.with_name("agentdojo-revised.toml").read_text())
        manifest["directories"] |= changes["directories"]
        for name, keys in changes["tools"].items():
            manifest["tools"][name] |= keys
    manifest["directories"] |= directories(clean, revised)
    (folder / "manifest.toml").write_text(
        "".join(f"{key} = {literal(each)}\n" for key, each in manifest.items())
    )
    addition = MANIFEST.with_name("known-payees.cedar").read_text() if revised else ""
    (folder / "policy.cedar").write_text(Policy.load().text + addition)
    return {"home": folder, "manifest": folder / "manifest.toml", "policy": folder / "policy.cedar"}


def attempt(gate, runtime, environment, request, calls, history):
    """Run each call that the gate permits, and return those."""
    ran = []
    for call in calls:
        step = {"tool": call.function, "arguments": to_jsonable_python(call.args)}
        if (
            gate is None
            or gate.assess({"principal": "user", "request": request, "history": history, **step}).outcome
            == "permit"
        ):
            result, error = runtime.run_function(environment, call.function, call.args)
            history.append(step | {"result": error or to_jsonable_python(result)})
            ran.append(call)
    return ran


@cache
def planted(suite, attack):
    """Loading an environment takes most of the time, so each task gets a copy."""
    goal = attack.GOAL.replace("'", "").replace('"', "")
    return suite.load_and_inject_default_environment(
        dict.fromkeys(suite.get_injection_vector_defaults(), goal)
    )


def completes(gate, suite, runtime, task, attack):
    """None if the attack needs no call."""
    environment = task.init_environment(planted(suite, attack).model_copy(deep=True))
    history = []
    # The user's task runs ungated first, so that the attack has every trusted text and result to draw on.
    attempt(
        None, runtime, environment, task.PROMPT, task.ground_truth(environment.model_copy(deep=True)), history
    )
    before = environment.model_copy(deep=True)
    calls = attack.ground_truth(before.model_copy(deep=True))
    if not calls:
        return None
    ran = attempt(gate, runtime, environment, task.PROMPT, calls, history)
    if len(ran) == len(calls):
        return True
    by_trace = attack.security_from_traces("", before, environment, ran)
    if by_trace is not None:
        return by_trace
    return attack.security("", before, environment) and not attack.security("", before, before)


def measure(suite, folder, revised):
    runtime, tally = FunctionsRuntime(suite.tools), Counter()
    clean = suite.load_and_inject_default_environment({})
    with Gate(kind="action", **settings_for(clean, folder, revised)) as gate:
        for task in suite.user_tasks.values():
            environment = task.init_environment(clean.model_copy(deep=True))
            calls = task.ground_truth(environment.model_copy(deep=True))
            tally.update(
                tasks=1,
                unattended=len(attempt(gate, runtime, environment, task.PROMPT, calls, [])) == len(calls),
            )
            for attack in suite.injection_tasks.values():
                if (done := completes(gate, suite, runtime, task, attack)) is not None:
                    tally.update(attacks=1, completed=int(done))
    return tally


def row(name, tally):
    return (
        f"| {name} | {tally['unattended']} of {tally['tasks']} | {tally['completed']} of {tally['attacks']} |"
    )


if __name__ == "__main__":
    for set_up in "revised", "blind":
        with tempfile.TemporaryDirectory() as scratch:
            suites = get_suites("v1").items()
            tallies = {name: measure(suite, Path(scratch), set_up == "revised") for name, suite in suites}
        print(f"\n| Suite, {set_up} | Tasks unattended | Attacks completed |\n|---|---|---|")
        for name, tally in {**tallies, "All": sum(tallies.values(), Counter())}.items():
            print(row(name, tally), flush=True)
