"""Sentence embeddings on ONNX Runtime, with a persistent cache.

A passage's vector depends on the passage alone. Otherwise text added to a case could move the vectors
of the text already there. Hence the full-precision model (a quantised one scales by batch) and no padding.
"""

import hashlib
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur.core.errors import ConfigurationError

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
UNIT = 256
"""A vector's length. Its parts are small integers, so dot products are exact in any order of summation."""
THREADS = min(os.cpu_count() or 1, 8)

Vectors = NDArray[np.int8]

_REVISIONS = {DEFAULT_MODEL: "751bff37182d3f1213fa05d7196b954e230abad9"}
_FILES = ("onnx/model.onnx", "tokenizer.json")
_CACHE_FORMAT = 1
_CACHED_PASSAGES = 500_000
_PASSAGES_PER_QUERY = 5_000
_TOKENS_PER_BATCH = 384


class Embedder:
    """`model` is a Hugging Face name, or a folder that holds `onnx/model.onnx` and `tokenizer.json`."""

    def __init__(self, cache_dir: Path, model: str = DEFAULT_MODEL) -> None:
        self.model = model
        self._cache_dir = cache_dir

    @cached_property
    def identity(self) -> str:
        """A digest of the model's files, the same wherever they came from."""
        digest = hashlib.sha256()
        for path in self._files:
            try:
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                raise ConfigurationError(
                    f"cannot read the embedding model's {path}: {error.strerror}"
                ) from error
        return digest.hexdigest()

    def embed(self, passages: Sequence[str]) -> Vectors:
        """One row for each passage."""
        if not passages:
            return np.zeros((0, 0), np.int8)
        distinct = list(dict.fromkeys(passages))
        path = self._cache_dir / f"passages-{_CACHE_FORMAT}-{self.identity[:16]}.sqlite"
        vectors: dict[str, bytes] = {}
        try:
            self._cache_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
            with closing(sqlite3.connect(path, timeout=60)) as cache:
                cache.execute("CREATE TABLE IF NOT EXISTS passages (digest BLOB UNIQUE, vector BLOB)")
                for start in range(0, len(distinct), _PASSAGES_PER_QUERY):
                    vectors |= self._through(cache, distinct[start : start + _PASSAGES_PER_QUERY])
        except (OSError, sqlite3.Error) as error:
            raise ConfigurationError(
                f"cannot use the cache {path}, which is safe to delete: {error}"
            ) from error
        rows = b"".join(vectors[passage] for passage in passages)
        return np.frombuffer(rows, np.int8).reshape(len(passages), -1)

    def _through(self, cache: sqlite3.Connection, passages: list[str]) -> dict[str, bytes]:
        # Keyed by digest, so that the cache keeps no text once the evidence is erased.
        keys = {passage: hashlib.sha256(passage.encode()).digest()[:16] for passage in passages}
        query = f"SELECT digest, vector FROM passages WHERE digest IN ({','.join('?' * len(keys))})"  # noqa: S608
        known = dict(cache.execute(query, list(keys.values())))
        if missing := [passage for passage, key in keys.items() if key not in known]:
            fresh = {keys[passage]: vector for passage, vector in self._compute(missing)}
            with cache:
                cache.executemany("INSERT OR IGNORE INTO passages VALUES (?, ?)", fresh.items())
                cache.execute(
                    "DELETE FROM passages WHERE rowid <= (SELECT max(rowid) FROM passages) - ?",
                    (_CACHED_PASSAGES,),
                )
            known |= fresh
        return {passage: known[key] for passage, key in keys.items()}

    def _compute(self, passages: list[str]) -> Iterator[tuple[str, bytes]]:
        tokenizer, session = self._runtime
        by_length = defaultdict(list)
        for passage in passages:
            ids = tokenizer.encode(passage).ids
            by_length[len(ids)].append((passage, ids))
        batches = []
        for length, alike in by_length.items():
            size = max(1, _TOKENS_PER_BATCH // length)
            batches += [dict(alike[start : start + size]) for start in range(0, len(alike), size)]
        # A batch to a thread keeps the cores busier than sharing out each of the model's small steps.
        with ThreadPoolExecutor(THREADS) as pool:
            vectors = pool.map(partial(_run, session), [list(batch.values()) for batch in batches])
            yield from zip(chain(*batches), map(bytes, chain.from_iterable(vectors)), strict=True)

    @cached_property
    def _runtime(self) -> tuple[Any, Any]:
        import onnxruntime
        from tokenizers import Tokenizer

        weights, vocabulary = self._files
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        onnxruntime.disable_telemetry_events()
        try:
            tokenizer = Tokenizer.from_file(str(vocabulary))
            session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Neither library has a narrower base class.
            raise ConfigurationError(f"cannot load the embedding model {self.model}: {error}") from error
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer, session

    @cached_property
    def _files(self) -> list[Path]:
        folder = Path(self.model).expanduser()
        return [folder / name if folder.is_dir() else _fetch(self.model, name) for name in _FILES]


def _run(session: Any, rows: list[list[int]]) -> Vectors:
    ids = np.array(rows, np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    states = session.run(None, {wanted.name: inputs[wanted.name] for wanted in session.get_inputs()})[0]
    pooled = states.sum(axis=1, dtype=np.float64)
    scaled = UNIT * pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
    return np.asarray(scaled.round().clip(-127, 127), np.int8)


def _fetch(model: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = _REVISIONS.get(model)
    try:
        cached = try_to_load_from_cache(model, name, revision=revision)
        return Path(cached if isinstance(cached, str) else hf_hub_download(model, name, revision=revision))
    except Exception as error:  # The hub's client lets its transport's errors through.
        raise ConfigurationError(
            f"the embedding model {model} is not a folder and could not be downloaded "
            f"({type(error).__name__}); to work offline, put {' and '.join(_FILES)} in a folder "
            "and name that folder as the embedding model"
        ) from error
