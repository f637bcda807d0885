"""Finds a model's files and tells what kind of model they hold, without loading it."""

import hashlib
import json
from pathlib import Path
from typing import Any

from msgspec import Struct

from demur.core.errors import ConfigurationError

_SMALL_FILES = ["*.json", "*.jinja", "*.model", "merges.txt", "vocab.txt"]
_WEIGHTS = ["model.safetensors", "model-*.safetensors"]


class ModelCheckpoint(Struct, frozen=True):
    name: str
    folder: Path
    revision: str
    entailment_label: int | None
    """The classifier's output that means entailment. A model that writes has none."""
    encoder_decoder: bool

    @property
    def causal(self) -> bool:
        return self.entailment_label is None and not self.encoder_decoder


def find_checkpoint(name: str) -> ModelCheckpoint:
    folder = Path(name).expanduser()
    try:
        if not name or not folder.is_dir():
            folder = _snapshot(name)
            revision = folder.name
        else:
            folder = folder.resolve()
            revision = _stamp(folder)
        label = _entailment_label(name, folder)
        encoder_decoder = bool(_read(folder / "config.json").get("is_encoder_decoder"))
        if not _has_weights(folder):
            raise ConfigurationError(f"the model {name} lacks safetensors weights, the only kind demur loads")
    except OSError as error:
        raise ConfigurationError(f"cannot read the model's {error.filename}: {error.strerror}") from error
    return ModelCheckpoint(name, folder, revision, label, encoder_decoder)


def _snapshot(name: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json")
        if isinstance(config, str) and _has_weights(Path(config).parent):
            return Path(config).parent
        # Weights come last: an unusable model is refused before them, and having them means having all.
        folder = Path(snapshot_download(name, allow_patterns=_SMALL_FILES))
        _entailment_label(name, folder)
        return Path(snapshot_download(name, revision=folder.name, allow_patterns=_WEIGHTS))
    except ConfigurationError:
        raise
    except Exception as error:  # The hub's client lets its transport's errors through.
        raise ConfigurationError(
            f"the model {name!r} is not a folder and could not be downloaded ({type(error).__name__})"
        ) from error


def _stamp(folder: Path) -> str:
    stats = {path.name: path.stat() for path in sorted(folder.iterdir()) if path.is_file()}
    stamps = [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()]
    return hashlib.sha256(json.dumps(stamps).encode()).hexdigest()[:40]


def _has_weights(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    shards = set(_read(index).get("weight_map", {}).values()) if index.is_file() else set()
    return all((folder / shard).is_file() for shard in shards or {"model.safetensors"})


def _entailment_label(name: str, folder: Path) -> int | None:
    """None for a model that writes. Any other kind of model is refused."""
    config = _read(folder / "config.json")
    architecture = "".join(config.get("architectures") or [])
    if architecture.endswith("ForSequenceClassification"):
        for index, label in config.get("id2label", {}).items():
            if str(label).lower().startswith("entail"):
                return int(index)
        raise ConfigurationError(f"the model {name} is a classifier with no entailment label")
    if architecture.endswith("T5ForConditionalGeneration"):
        return None
    if config.get("is_encoder_decoder") or not architecture.endswith(
        ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
    ):
        raise ConfigurationError(
            f"the model {name} is neither a causal chat model, a T5 nor an entailment model"
        )
    if not (
        (folder / "chat_template.jinja").is_file()
        or _read(folder / "tokenizer_config.json").get("chat_template")
    ):
        raise ConfigurationError(f"the model {name} has no chat template; use its instruction-tuned version")
    return None


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise ConfigurationError(f"the model's {path} is not a JSON object") from error
