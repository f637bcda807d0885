"""Files are edited under a running gate. The watcher's clock is the test's, so nothing here sleeps."""

import hashlib
import json
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from demur.core.errors import ConfigurationError
from demur.files.watching import Watcher
from demur.gate.builder import build
from demur.gate.policy import Policy
from demur.gate.policy.engine import DEFAULT_POLICY
from demur.gate.promoted import Promoted
from demur.kinds.alerts.lists import matching
from demur.settings import load_settings
from tests.support import ROOT
from tests.support.records import json_lines, wazuh

DEFAULT = DEFAULT_POLICY.read_text()
NEVER = 'forbid (principal, action == Action::"proceed", resource);\n'
MAP = (ROOT / "src/demur/kinds/alerts/reading/maps/wazuh.toml").read_text()


class Running:
    def __init__(self, stack, **settings):
        self.now = 0.0
        self.watcher = Watcher(lambda: self.now)
        self.gate = Promoted(stack.enter_context(closing(build(load_settings(**settings)))), self.watcher)

    def wait(self, seconds):
        self.gate.refresh()
        self.now += seconds
        self.gate.refresh()

    def assess(self, pipeline=None):
        pipeline = pipeline or self.gate.pipeline
        return pipeline.assess([pipeline.reader.case(wazuh())])[0]

    @property
    def outcome(self):
        return self.assess().outcome

    def recorded(self, name):
        return json.loads(dict(self.gate.pipeline.ledger.configuration_of(self.assess().id).terms)[name])


def write(name, text):
    Path(name).write_text(text)


def digest(text):
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()[:16]


def history(label):
    return json_lines({"label": label, "record": wazuh(id="0", timestamp="2026-11-01T09:30:00.000+0000")})


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("policy", DEFAULT), write("past.jsonl", history("benign")), write("bad", "a.example\n")
    with ExitStack() as stack:
        files = {"policy": "policy", "history": "past.jsonl", "indicators": "bad"}
        yield lambda **settings: Running(stack, **files | settings)


def test_only_what_changed_is_made_anew_and_a_case_keeps_its_pipeline(start):
    running = start()
    first = running.gate.pipeline
    assert running.outcome == "permit"
    write("bad", "a.example\n10.20.8.8\n")
    running.wait(1)
    second = running.gate.pipeline
    assert (running.outcome, running.assess(first).outcome) == ("review", "permit")
    assert second.memory is first.memory

    write("policy", DEFAULT + NEVER)
    running.wait(1)
    third = running.gate.pipeline
    assert third.ledger.configuration_of(running.assess().id).policy == DEFAULT + NEVER
    assert running.outcome == "deny"
    assert all(
        getattr(third, name) is getattr(second, name) for name in ("lists", "history", "reader", "judging")
    )

    write("policy", DEFAULT + NEVER)
    running.wait(1)
    assert running.gate.pipeline is third


def test_a_history_and_a_fitted_folder_are_reloaded(start, demur):
    demur("fit", "past.jsonl", "--out", "judge")
    both = start(), start(history="judge")
    assert [each.outcome for each in both] == ["permit", "permit"]
    write("past.jsonl", history("benign").replace("31101", "31102"))
    demur("fit", "past.jsonl", "--out", "judge")
    for each in both:
        each.wait(5)
        assert each.assess().findings == ["NEW_RULE"]


def test_a_map_is_reloaded_and_a_refused_one_is_never_read_for_a_token(start):
    Path("maps").mkdir()
    write("maps/own.toml", MAP)
    running = start(maps="maps", history=None)
    write("maps/own.toml", edited := MAP.replace('"agent.name"', '"manager.name"'))
    running.wait(5)
    assert "wazuh-01" in running.assess().inputs.case.targets[0].names
    write("maps/own.toml", "[half")
    running.wait(5)
    pipeline = running.gate.pipeline
    assert pipeline.kind.with_formats(pipeline.reader, ["wazuh"]).case(wazuh()).format == "wazuh"
    assert pipeline.kind.with_formats(pipeline.reader, ["suricata"]).case(wazuh()).format == "unknown"
    assert running.recorded("maps") == [digest(edited)]


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("bad", "10.20.8.888\n", "line 1"),
        ("bad", "", "empty"),
        ("bad", "# updated today\n", "no entries"),
        ("bad", None, "missing"),
        ("policy", "permit (\n", "not valid Cedar"),
        ("policy", "// our rules\n", "no rules"),
        ("past.jsonl", history("benign") + '{"label": "ben', "line 2"),
    ],
)
def test_a_bad_edit_keeps_the_last_good_file_and_is_told_once(start, caplog, name, text, problem):
    write("bad", "10.20.8.8\n")
    running, good = start(), Path(name).read_text()
    before = running.gate.pipeline
    Path(name).unlink() if text is None else write(name, text)
    running.wait(5)
    [stale] = running.watcher.stale_files
    running.watcher.ask()
    running.wait(100)
    assert running.gate.pipeline is before
    assert (stale.path, problem in stale.problem, running.watcher.stale_files) == (Path(name), True, [stale])
    assert len(caplog.messages) == 1
    write(name, good)
    running.wait(1)
    assert running.watcher.stale_files == []


def test_one_bad_file_does_not_keep_back_another_nor_enter_the_record(start):
    write("more", "b.example\n")
    running = start(indicators=["bad", "more"])
    write("bad", "broken beyond repair\n"), write("more", "10.20.8.8\n")
    running.wait(1)
    assert running.outcome == "review"
    assert running.recorded("indicators") == [digest("a.example\n"), digest("10.20.8.8\n")]


def test_a_file_that_is_still_being_written_drops_no_hold(start, caplog):
    write("bad", "a.example\nb.example\nc.example\n10.20.8.8\n")
    running = start()
    for part in "", "a.example\n", "a.example\nb.example\n":
        write("bad", part)
        running.wait(4)
        assert running.outcome == "review"
    running.wait(1)
    assert running.outcome == "permit"
    assert caplog.messages == ["reloaded bad, which shrank from 40 to 20 bytes"]


def test_a_file_that_was_cut_off_in_mid_line_is_taken_only_on_request(start):
    write("bad", "a.example\n10.20.8.0/24\n")
    running = start()
    write("bad", "a.example\n10.20.8.0")
    running.wait(100)
    assert (running.outcome, "mid-line" in running.watcher.stale_files[0].problem) == ("review", True)
    running.watcher.ask()
    running.wait(0)
    assert (running.outcome, running.watcher.stale_files) == ("permit", [])


def test_a_file_that_changes_while_it_is_read_is_not_taken(start, monkeypatch):
    running, load = start(), Policy.load
    write("policy", DEFAULT + NEVER)
    with monkeypatch.context() as patch:
        patch.setattr(Policy, "load", lambda path: (load(path), write("policy", DEFAULT + "//\n"))[0])
        running.wait(1)
    assert running.outcome == "permit"
    running.wait(1)
    assert running.gate.pipeline.policy.text == DEFAULT + "//\n"

    read = matching.read_indicators
    monkeypatch.setattr(matching, "read_indicators", lambda *given: (read(*given), write("bad", "none"))[0])
    with pytest.raises(ConfigurationError, match="bad changed while it was being read"):
        start()


def test_a_swapped_link_is_followed_and_a_request_skips_the_wait(start):
    for folder, entry in ("..1", "10.20.8.9"), ("..2", "10.20.8.8"):
        Path(folder).mkdir()
        write(f"{folder}/list", entry)
    Path("..data").symlink_to("..1"), Path("list").symlink_to("..data/list")
    running = start(indicators="list")
    Path("..new").symlink_to("..2"), Path("..new").rename("..data")
    running.wait(0)
    assert running.outcome == "permit"
    running.watcher.ask()
    running.wait(0)
    assert running.outcome == "review"
