import ctypes
import os

import numpy as np
import pytest


class Library:
    """The functions of bindings.cpp, taking arrays as pointers and integers as size_t."""

    def __init__(self):
        self.c = ctypes.CDLL(os.environ["FEWBITS_BINDINGS"])
        self.c.type_name.restype = ctypes.c_char_p
        self.c.use_kernels.restype = ctypes.c_bool
        self.types = [self.c.type_name(number).decode() for number in range(15)]

    def call(self, name, *arguments):
        words = (x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments)
        getattr(self.c, name)(*map(ctypes.c_size_t, words))

    def convert(self, source, to, policy="none"):
        target = np.empty(source.shape, to)
        old, new = (self.types.index(array.dtype.name) for array in (source, target))
        number = ["none", "finite", "keep_inf"].index(policy)
        self.call("convert_any", source, old, target, new, source.size, number)
        return target


@pytest.fixture(params=range(4), ids=["scalar", "portable", "avx2", "avx512"])
def fewbits(request):
    library = Library()
    if not library.c.use_kernels(request.param):
        pytest.skip("this build or CPU lacks these kernels")
    with np.errstate(all="ignore"):
        yield library
