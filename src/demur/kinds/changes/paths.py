"""What a path says about a file's job."""

import re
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


def is_documentation(path: str) -> bool:
    """Prose for people. Anything that may steer CI, a build or an agent is not, nor is an odd path."""
    if not path.isascii() or not path.isprintable() or path.startswith("/") or "\\" in path:
        return False
    *folders, name = path.lower().split("/")
    if (
        name.startswith(".")
        or _STEERING_NAME.fullmatch(name)
        or any(map(_STEERING_FOLDER.fullmatch, folders))
    ):
        return False
    return PurePosixPath(name).suffix in _PROSE or _PLAIN_PROSE.fullmatch(name) is not None
