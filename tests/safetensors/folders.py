"""What lies around a model in its folder."""

import json
import os
from pathlib import Path

MODEL = {"config.json", "model.safetensors"}


def add_files(folder, names):
    for name in names:
        (Path(folder) / name).parent.mkdir(parents=True, exist_ok=True)
        (Path(folder) / name).write_text(name)


def mode_of(path):
    return os.stat(path).st_mode & 0o777


def save_variant(folder, variant):
    """Copies a sharded model under a variant's names, as diffusers has them. Returns the index."""
    index = json.loads((folder / "model.safetensors.index.json").read_text())
    for tensor, shard in index["weight_map"].items():
        index["weight_map"][tensor] = name = shard.replace("model-", f"model.{variant}-")
        (folder / name).write_bytes((folder / shard).read_bytes())
    (path := folder / f"model.safetensors.index.{variant}.json").write_text(json.dumps(index))
    return path
