"""A checkpoint or a GGUF file, mapped into this process."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import dtype_named
from ._flags import Path
from ._parts import parts_of
from ._quantized import Quantized
from ._reports import Error


class Mapped(Quantized):
    """A matrix where it lies in its file. Its three arrays are made when they are asked for."""

    _view: _core.View

    def __init__(self, view: _core.View, shape: tuple[int, ...], nbytes: int) -> None:
        layout = view.layout
        fields = {"scheme": layout.name, "scale": layout.scale, "tensor_scale": view.tensor_scale}
        vars(self).update(fields, shape=shape, _view=view, _nbytes=nbytes)

    def __getattr__(self, name: str) -> Any:
        if name not in ("elements", "scales", "zero_points"):
            raise AttributeError(name)
        layout = self._view.layout
        for part, stored in zip(parts_of(layout, self.shape), self._view.arrays(), strict=True):
            # The view's rows lie along the first axis, so each may be several of the tensor's.
            rows, array = part.shape[:-1], stored.view(part.dtype)
            fits = array.size % math.prod(rows) == 0
            array = array.reshape(*rows, array.size // math.prod(rows)) if fits else array
            vars(self)[part.name] = None if part.name == "zero_points" and not array.size else array
        return vars(self)[name]

    def __reduce__(self) -> tuple[Any, ...]:
        fields = self.scheme, self.scale, self.shape, self.elements, self.scales
        return Quantized, (*fields, self.tensor_scale, self.zero_points)

    @property
    def nbytes(self) -> int:
        """Its size in the file."""
        return int(vars(self)["_nbytes"])

    def _matrix(self) -> _core.View:
        return self._view

    def _watched(self) -> tuple[Any, ...]:
        return ()


class Checkpoint(Mapping[str, Any]):
    """What `open` returns: tensors by name.

    A matrix is a `Quantized`. A vector, or a tensor of integers, is a NumPy array. A stack of
    experts is one `Quantized` too, unless they have scales apart, when it is a tuple of them; in
    either case `model[name, index]` is one of its matrices.
    """

    def __init__(self, path: Path) -> None:
        self._model = _core.Checkpoint(os.fsencode(path))
        self._tensors = {os.fsdecode(name): rest for name, *rest in self._model.tensors()}

    @cached_property
    def config(self) -> dict[str, Any]:
        """What config.json has, or a GGUF file's keys."""
        return dict(json.loads(self._model.config() or "{}"))

    def __len__(self) -> int:
        return len(self._tensors)

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __contains__(self, name: object) -> bool:
        return name in self._tensors

    def __getitem__(self, key: str | tuple[str, int]) -> Any:
        name, index = key if isinstance(key, tuple) else (key, None)
        kind, lengths, size, has_view = self._tensors[name]
        shape, own = tuple(lengths), os.fsencode(name)
        if index is not None:
            number = range(shape[0] if len(shape) == 3 else 0)[index]
            return Mapped(self._model.view(own, number), shape[1:], size // shape[0])
        if not has_view or len(shape) < 2 or 0 in shape:
            return self._array(own, kind, shape, has_view=has_view)
        try:
            return Mapped(self._model.view(own, None), shape, size)
        except Error as failure:
            if len(shape) != 3 or failure.findings[0].code != "usage":
                raise
        return tuple(self[name, number] for number in range(shape[0]))

    def _array(self, name: bytes, kind: str, shape: tuple[int, ...], *, has_view: bool) -> Any:
        if not has_view:
            return self._model.bytes(name).view(dtype_named(kind)).reshape(shape)
        if 0 in shape:
            return np.empty(shape, np.float32)
        vector = Mapped(self._model.view(name, None), shape or (1,), 0)
        values: NDArray[Any] = vector.elements if vector.scale == "none" else vector.dequantize()
        return values.reshape(shape)

    def __enter__(self) -> "Checkpoint":
        """The files stay mapped for as long as anything from them is in use."""
        return self

    def __exit__(self, *_: object) -> None:
        return None


def open(path: Path) -> Checkpoint:
    """Maps a GGUF file, a safetensors file or a model's folder. No weight is read or copied."""
    return Checkpoint(path)
