"""What an installed copy needs. `.ci/install` goes further, and installs it in clean environments."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from demur.judges.backends.embedding import Embedder
from tests.support import ROOT

pytestmark = pytest.mark.slow

# An audit hook sees every look-up and connection that Python makes, whichever library asks.
OFFLINE = """
import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        os._exit(99)
sys.addaudithook(refuse)
from demur.cli import main
main()
"""


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    builders = pytest.importorskip("hatchling.builders.wheel")
    (wheel,) = builders.WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    wanted = {path.relative_to(ROOT / "src").as_posix() for path in files}
    assert "demur/py.typed" in wanted
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()


def test_with_the_embedding_model_in_a_folder_no_network_is_used(tmp_path):
    def assess(model):
        command = [
            sys.executable,
            "-c",
            OFFLINE,
            "assess",
            "alerts.jsonl",
            "--history",
            "history.jsonl",
            "--json",
        ]
        settings = {"HF_HOME": str(tmp_path / "nothing"), "HF_HUB_CACHE": str(tmp_path / "nothing")}
        environment = os.environ | settings | {"DEMUR_EMBEDDING_MODEL": model}
        return subprocess.run(command, cwd=ROOT / "examples", env=environment, capture_output=True, text=True)

    (tmp_path / "model/onnx").mkdir(parents=True)
    for source, name in zip(Embedder(tmp_path)._files, ("onnx/model.onnx", "tokenizer.json"), strict=True):
        shutil.copy(source, tmp_path / "model" / name)

    assert assess("Xenova/all-MiniLM-L6-v2").returncode == 99  # The hook does catch a download.
    run = assess(str(tmp_path / "model"))
    assert run.returncode == 0, run.stderr
    assert "cleared" in {json.loads(line)["status"] for line in run.stdout.splitlines()}
