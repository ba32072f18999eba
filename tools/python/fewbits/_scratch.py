"""The files through which models and arrays in memory reach the program, and come back."""

import fcntl
import os
import re
import secrets
import shutil
import socket
import tempfile
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import FLOAT_TYPES, as_numpy, is_tensor
from ._cast import cast
from ._reports import Outputs

if TYPE_CHECKING:
    from onnx import ModelProto

Model: TypeAlias = "str | os.PathLike[str] | ModelProto"
Sample: TypeAlias = Mapping[str, ArrayLike] | NDArray[Any] | str | os.PathLike[str]
Samples: TypeAlias = Sample | Iterable[Sample]


class Scratch:
    """A folder under TMPDIR, for the length of one call."""

    def __enter__(self) -> Self:
        made = Path(tempfile.mkdtemp(prefix="fewbits-"))
        self._lock = os.open(made, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        # Under this name, the command clears it away if a kill has left it with no lock.
        host = re.sub("[^A-Za-z0-9]", "_", socket.gethostname())
        locked = made.rename(made.with_name(f"fewbits-{host}-{secrets.randbits(64)}.tmp"))
        # A model that lay right in a private folder would give a private output.
        self.path = locked / "files"
        self.path.mkdir()
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.path.parent)
        os.close(self._lock)

    def model(self, model: Model, name: str = "model.onnx") -> str:
        """The path of a model, which is written first if it is in memory."""
        if isinstance(model, str | os.PathLike):
            return os.fspath(model)
        if type(model).__name__ != "ModelProto":
            raise TypeError(f"a model is a path or an onnx.ModelProto, not {type(model).__name__}")
        (self.path / name).write_bytes(model.SerializeToString())
        return str(self.path / name)

    def samples(self, inputs: Samples | None) -> list[str]:
        """The arguments that give the program these samples."""
        if inputs is None:
            return []
        is_one = isinstance(inputs, Mapping | np.ndarray | str | os.PathLike) or is_tensor(inputs)
        samples: Any = [inputs] if is_one else inputs
        words = [f"--inputs={self._sample(sample, at)}" for at, sample in enumerate(samples)]
        if not words:
            raise ValueError("inputs has no sample; leave it out for a random one")
        return words

    def _sample(self, sample: Sample, position: int) -> Path:
        if isinstance(sample, str | os.PathLike):
            return Path(sample)
        if not isinstance(sample, Mapping):
            np.save(path := self.path / f"{position}.npy", storable(sample))
            return path
        # numpy.savez would take an input named "file" for its own argument.
        with zipfile.ZipFile(path := self.path / f"{position}.npz", "w") as archive:
            for name, value in sample.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, storable(value))
        return path


def storable(value: Any) -> NDArray[Any]:
    """An .npy file has no narrow floats, and holds objects only as a pickle."""
    array = as_numpy(value)
    if array.dtype.type in FLOAT_TYPES and array.itemsize < 4:
        return cast(array, "float32", "none")
    return array.astype(str) if array.dtype == object else array


def read_outputs(path: str | os.PathLike[str]) -> Outputs:
    with np.load(path) as archive:
        return Outputs(archive)


def read_model(path: Path) -> "ModelProto":
    import onnx

    return onnx.load(path)
