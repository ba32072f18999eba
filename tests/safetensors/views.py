"""Holds `checkpoint::view` to the values that NumPy finds."""

import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
from checkpoints import BUILD


def starts_in(path):
    """The name of the tensor at each offset of a file."""
    data = Path(path).read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    places = {n: e.get("data_offsets", (0, 0)) for n, e in json.loads(data[8:start]).items()}
    return {start + first: name for name, (first, end) in places.items() if first != end}


def assert_views(path, expected):
    """Returns the names of the stacks that have a view only for each of their matrices."""
    lines = subprocess.check_output([BUILD / "tests/safetensors/print_views", path], text=True)
    assert Path("views.bin").read_bytes() == Path("reads.bin").read_bytes()
    found, seen, only_by_index = np.fromfile("views.bin", "f4"), set(), set()
    for name, index, rows, *rest in map(str.split, lines.splitlines()):
        seen.add(name)
        values = expected[name]
        is_there = index == "all" or (values.ndim == 3 and int(index) < len(values))
        if not is_there or values.dtype.kind in "iub":
            assert rows == "refused", (name, index)
            continue
        if rows == "refused":
            assert (index, values.ndim) == ("all", 3), name
            only_by_index.add(name)
            continue
        values = np.atleast_2d(values if index == "all" else values[int(index)]).astype("f4")
        assert (int(rows), int(rest[0])) == (len(values), math.prod(values.shape[1:])), name
        mine, found = np.split(found, [values.size])
        assert mine.tobytes() == values.tobytes(), (name, index)
        if sys.platform == "linux" and values.size:
            assert starts_in(rest[2])[int(rest[1])] in (name, f"{name}_packed", f"{name}_blocks")
    assert seen == expected.keys()
    return only_by_index
