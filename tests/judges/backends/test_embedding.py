import random
import sqlite3
import string
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from demur.core.errors import ConfigurationError
from demur.judges.backends.embedding import Embedder

pytestmark = pytest.mark.slow


def refuse(*args, **kwargs):
    raise OSError("no network")


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """The model's files, with any further download made to fail."""
    files = Embedder(tmp_path)._files
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)
    return files


def test_a_vector_does_not_depend_on_its_batch(tmp_path):
    draw = random.Random(0)
    words = ["".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 14))) for _ in range(300)]
    together = Embedder(tmp_path / "together").embed(words)
    alone = Embedder(tmp_path / "alone")
    assert np.array_equal(together, np.vstack([alone.embed([word]) for word in words]))


def test_like_words_lie_closer(tmp_path):
    malware, virus, invoice = Embedder(tmp_path).embed(["malware", "virus", "invoice"]).astype(int)
    assert malware @ virus > malware @ invoice


def test_cached_passages_need_neither_the_runtime_nor_the_network(tmp_path, offline, monkeypatch):
    first = Embedder(tmp_path).embed(["one", "two"])
    monkeypatch.setattr("onnxruntime.InferenceSession", refuse)
    assert np.array_equal(Embedder(tmp_path).embed(["two", "one", "two"]), first[[1, 0, 1]])


def test_a_folder_serves_as_the_same_model(tmp_path, offline):
    folder = tmp_path / "model"
    (folder / "onnx").mkdir(parents=True)
    (folder / "onnx" / "model.onnx").symlink_to(offline[0])
    (folder / "tokenizer.json").symlink_to(offline[1])
    local, named = Embedder(tmp_path / "a", str(folder)), Embedder(tmp_path / "b")
    assert local.identity == named.identity
    assert np.array_equal(local.embed(["word"]), named.embed(["word"]))


def test_a_failed_download_says_how_to_use_a_folder(tmp_path, offline):
    with pytest.raises(ConfigurationError, match="in a folder"):
        Embedder(tmp_path, "nobody/nothing").embed(["word"])


def test_a_folder_without_the_model_names_the_missing_file(tmp_path):
    with pytest.raises(ConfigurationError, match=r"model\.onnx"):
        Embedder(tmp_path, str(tmp_path)).embed(["word"])


def test_writers_share_one_bounded_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("demur.judges.backends.embedding._CACHED_PASSAGES", 10)
    words = [f"word {number}" for number in range(30)]
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: Embedder(tmp_path).embed(words), range(3))
    assert all(np.array_equal(first, other) for other in others)
    [path] = tmp_path.glob("*.sqlite")
    with closing(sqlite3.connect(path)) as cache:
        assert cache.execute("SELECT count(*) FROM passages").fetchone() == (10,)
