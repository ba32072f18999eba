"""Views of odd shapes and places. test_reading.py and test_layouts.py view each layout."""

from pathlib import Path

import numpy as np
import pytest
from checkpoints import BF16, E4M3, nibbles, normal, raw_file, save_file
from views import assert_views

RANDOM = np.random.default_rng(0)


def test_wide_tensors_of_any_rank():
    shapes = [(), (5,), (0,), (3, 5), (0, 4), (4, 0), (2, 3, 5), (1, 1, 1), (2, 0, 3), (2, 3, 2, 2)]
    tensors = {
        f"t{n}.{np.dtype(dtype).name}": np.asarray(RANDOM.random(shape)).astype(dtype)
        for n, shape in enumerate(shapes)
        for dtype in ("f8", "f4", "f2", BF16)
    }
    tensors |= {"ids": np.arange(3), "mask": np.array([True])}
    assert not assert_views(save_file(tensors), tensors)


@pytest.mark.parametrize(
    ("shape", "scales"),
    [
        ((7,), ()),
        ((1, 8), (1,)),
        ((6, 8), (6,)),
        ((128, 8), (1, 1)),
        ((6, 4, 3), ()),
        ((6, 4, 3), (6,)),
        ((6, 4, 3), (6, 1, 1)),
        ((6, 4, 3), (6, 4, 1)),
        ((2, 128, 3), (2, 1, 1)),
        ((1, 4, 3), (1,)),
        ((3, 1, 5), (3, 1, 1)),
        ((6, 4, 3, 3), (1,)),
        ((6, 4, 3, 3), (6,)),
        ((6, 4, 3, 3), (6, 1, 1, 1)),
    ],
)
@pytest.mark.parametrize("kind", ["float8", "int8", "shifted"])
def test_scales_for_a_whole_tensor_or_its_first_axes(shape, scales, kind):
    def spread(values):
        return values.reshape(scales + (1,) * (len(shape) - len(scales)))

    factors = np.asarray(RANDOM.random(scales), "f4")
    values = (
        normal(*shape, dtype=E4M3) if kind == "float8" else RANDOM.integers(-99, 99, shape, "i1")
    )
    tensors, wide = {"a.weight": values, "a.weight_scale": factors}, values.astype("f4")
    if kind == "shifted":
        tensors["a.weight_zero_point"] = np.asarray(RANDOM.integers(1, 99, scales, "i1"))
        wide = wide - spread(tensors["a.weight_zero_point"])
    assert not assert_views(save_file(tensors), {"a.weight": wide * spread(factors)})


def test_a_stack_in_tiles_has_a_view_for_each_matrix():
    values, scales = normal(2, 192, 200, dtype=E4M3), RANDOM.random((2, 2, 2), "f4")
    save_file({"a.down_proj": values, "a.down_proj_scale_inv": scales})
    spread = scales.repeat(128, 1).repeat(128, 2)[:, :192, :200]
    assert assert_views("in.safetensors", {"a.down_proj": values.astype("f4") * spread})


@pytest.mark.parametrize("shift", range(1, 5))
def test_data_at_any_alignment(shift):
    packed, scales = RANDOM.integers(0, 256, (8, 32), "u1"), RANDOM.random((8, 2), "f4")
    wide, words = normal(3, 70, dtype="f8"), RANDOM.integers(0, 256, (2, 4), "u1")
    header, data = {}, b""
    for name, code, shape, values in [
        ("pad", "U8", [shift], np.zeros(shift, "u1")),
        ("a.weight_packed", "I32", [8, 8], packed),
        ("a.weight_scale", "F32", [8, 2], scales),
        ("a.weight_zero_point", "I32", [1, 2], words),
        ("a.weight_shape", "I64", [2], np.int64([8, 64])),
        ("b", "F64", [3, 70], wide),
    ]:
        place = [len(data), len(data) + values.nbytes]
        header[name] = {"dtype": code, "shape": shape, "data_offsets": place}
        data += values.tobytes()
    Path("in.safetensors").write_bytes(raw_file(header, data))
    values = (np.float32(nibbles(packed)) - nibbles(words).T.repeat(32, 1)) * scales.repeat(32, 1)
    assert_views("in.safetensors", {"a.weight": values, "b": wide, "pad": np.zeros(shift, "u1")})
