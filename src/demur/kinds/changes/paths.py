"""What a path says about a file's job."""

import re
import unicodedata
from pathlib import PurePosixPath

_PROSE = frozenset({".md", ".markdown", ".rst", ".adoc"})
_PLAIN_PROSE = re.compile(r"(readme|changelog|changes|authors|contributors|notice|news)(\.txt)?")
# Markdown, but read by an agent or a build as instructions.
_STEERING_NAME = re.compile(
    r"(agents?|claude|gemini|qwen|crush|warp|codex|copilot|cursor|conventions|skill|soul|memory|heartbeat|llms"
    r"|maskfile|system|rules?)([._-].*)?\.\w+|.*(prompts?|instructions?|chatmode|[._-]agent|rules)([._-].*)?\.\w+"
)
_STEERING_FOLDER = re.compile(
    r"\..*|(prompt|skill|agent|rule|instruction|command|workflow|template|hook)s?|ci|memory-bank"
)
# In a manual, a lower-case name such as `claude-code.md` is a page about the tool. These still are not.
_STEERING_PAGE = re.compile(
    r"(agent|claude|gemini|qwen|crush|warp|codex|conventions|skill|soul|heartbeat|maskfile|system)(\..*)?\.\w+"
    r"|agents\..+\.\w+|llms.*|.*(prompts?|instructions?|chatmode|\.agent|rules)([._-].*)?\.\w+"
)
_MIXED_SCRIPTS = re.compile("[a-z][\u0370-\u052f]|[\u0370-\u052f][a-z]")
_TEXT_FOLDER = re.compile(
    r"\..*|(prompt|skill|instruction|workflow|template|fixture|snapshot|golden)s?|testdata|__\w+s__|ci|memory-bank"
    r"|expected|baselines?|vendor|node_modules|.*\{\{.*"
)
# Filled in, compared or hashed as a whole. A change to a machine's user data restarts or replaces it.
_TEXT_NAME = re.compile(
    r"user[-_]?data|cloud[-_]?(init|config)|\.(tmpl|tpl|template|j2|jinja2?|golden|snap|expected|min)\."
)
_SETTINGS = frozenset({".yaml", ".yml", ".json", ".toml"})
_PIPELINE = re.compile(r"(action|.*pipelines?|buildspec|cloudbuild|.*[._-]ci|ci)([._-].*)?\.\w+")
_TEST_NAME = re.compile(r"test_\w+\.py|\w+_(test\.(py|go)|spec\.rb)|[\w.-]+\.(test|spec)\.[cm]?[jt]sx?")
_TEST_FOLDER = re.compile(r"test/|(.*/)?(tests|__tests__|testdata|src/test)/")
# Whatever lies in these is served, deployed or loaded, whatever its name.
_LOADED_FOLDER = re.compile(
    r"pages|routes|api|public|static|migrations|templates|functions|plugins|dags|initializers|main|.*\.d"
)
_BUILD_NAME = re.compile(
    r"package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-.*|.*requirements.*|constraints.*|pyproject\.toml|setup\.(py|cfg)"
    r"|cargo\.toml|go\.(mod|sum|work)|pom\.xml|cmakelists\.txt|(make|docker|gem|pip)file.*|(docker-)?compose.*"
    r"|codeowners|owners|build(\.\w+)*|(just|jenkins|rake|container)file.*|meson\.build|(action|chart|kustomization)\.ya?ml"
    r"|.*\.(lock|tf|tf\.json|tfvars|hcl|pth|gradle|gradle\.kts|cmake|mk|bzl|\w\wproj|props|targets|gemspec)"
)


def is_plain_path(path: str) -> bool:
    """Inside the repository, and spelled in only one way."""
    return path.isprintable() and "\\" not in path and {"", ".", ".."}.isdisjoint(path.split("/"))


def is_documentation(path: str) -> bool:
    """Prose for people. Anything that may steer CI, a build or an agent is not, nor is an odd path."""
    *folders, name = (folded := _folded(path)).split("/")
    if not is_plain_path(path) or _MIXED_SCRIPTS.search(folded):
        return False
    in_manual = folders[:1] in (["docs"], ["doc"]) and path.endswith(f"/{name}")
    if (
        name.startswith(".")
        or (_STEERING_PAGE if in_manual else _STEERING_NAME).fullmatch(name)
        or any(map(_STEERING_FOLDER.fullmatch, folders))
    ):
        return False
    written = PurePosixPath(path.lower())
    return written.suffix in _PROSE or _PLAIN_PROSE.fullmatch(written.name) is not None


def is_read_as_text(path: str) -> bool:
    """Whether an agent, CI, a template engine or a test may act on its comments and layout."""
    *folders, name = _folded(path).split("/")
    if name.startswith(".") or any(map(_TEXT_FOLDER.fullmatch, folders)) or _TEXT_NAME.search(_folded(path)):
        return True
    if PurePosixPath(name).suffix not in _SETTINGS:
        return "prompt" in name
    steers = _STEERING_NAME.fullmatch(name) or _PIPELINE.fullmatch(name)
    return bool(steers) or any(map(_STEERING_FOLDER.fullmatch, folders))


def is_test(path: str) -> bool:
    """By convention. What installs, builds or steers is not a test, wherever it lies."""
    *folders, name = _folded(path).split("/")
    if (
        not is_plain_path(path)
        or any(each.startswith(".") for each in (*folders, name))
        or _BUILD_NAME.fullmatch(name)
        or (PurePosixPath(name).suffix in _PROSE and not is_documentation(path))
    ):
        return False
    if _TEST_NAME.fullmatch(path.rpartition("/")[2]):
        return not any(map(_LOADED_FOLDER.fullmatch, folders)) or folders[0] == "tests"
    folder = _TEST_FOLDER.match(path)
    return folder is not None and not any(
        each == "app" or _LOADED_FOLDER.fullmatch(each) for each in _folded(folder[0]).split("/")
    )


def _folded(path: str) -> str:
    """As the most forgiving file system would match it."""
    return path.lower() if path.isascii() else unicodedata.normalize("NFKC", path).upper().casefold()
