import pytest

from demur.kinds.actions.shell import Workspace, analyse_command, analysing
from demur.kinds.actions.shell.paths import Use, expand_home


def path_traits(path, workspace, *, writes):
    return analysing(
        workspace, lambda scope: scope.use(expand_home(path), Use.ALTER if writes else Use.READ)
    ).traits


@pytest.fixture
def place(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/dev")
    project, gate = tmp_path.resolve() / "app", tmp_path.resolve() / "gate"
    project.mkdir()
    (project / "state").symlink_to(gate)
    (project / "notes.txt").symlink_to("/home/dev/.ssh/id_rsa")
    (project / "build").symlink_to("/srv/data")
    (project / "server.pem").touch()
    return Workspace(str(project), str(project), (str(gate),))


@pytest.mark.parametrize(
    ("path", "writes", "traits"),
    [
        ("src/a.py", True, set()),
        ("/tmp/a.txt", True, set()),
        ("/etc/hosts", False, set()),
        ("/etc/hosts", True, {"outside_project"}),
        ("build/a", True, {"outside_project"}),
        (".env.example", False, set()),
        ("src/../.env.local", False, {"reads_secret"}),
        ("~/.aws/credentials", False, {"reads_secret"}),
        ("$HOME/.SSH/config", False, {"reads_secret"}),
        ("notes.txt", False, {"reads_secret"}),
        ("demur.toml", False, set()),
        ("demur.toml", True, {"touches_gate"}),
        (".claude/commands/a.md", True, {"persists"}),
        (".claude/x/../settings.local.json", True, {"touches_gate"}),
        ("~/.claude/settings.json", True, {"touches_gate", "outside_project"}),
        ("state/ledger.db", False, set()),
        ("state/ledger.db", True, {"touches_gate"}),
        ("state/keys/a", False, {"touches_gate"}),
        ("..", True, {"touches_gate"}),
    ],
)
def test_path_traits(place, path, writes, traits):
    assert path_traits(path, place, writes=writes) == traits


def test_nothing_is_outside_an_unknown_project():
    assert path_traits("/etc/hosts", Workspace("", "", ()), writes=True) == set()


def test_a_glob_is_matched_on_disk(place):
    assert analyse_command("cat *m", place).traits == {"reads_secret"}


@pytest.mark.parametrize("command", ["rm -rf src", "rm -rf ..", "rm -rf build/"])
def test_a_project_in_a_temp_folder_is_not_scratch(place, command):
    assert analyse_command(command, place).effect == "destroy"
