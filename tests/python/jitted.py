"""Pushes a registered string from compiled code, through the NVTX library named."""

import ctypes
import sys

import numba
import numpy as np

library = ctypes.CDLL(sys.argv[1])


def function(name, result, *arguments):
    found = getattr(library, name)
    found.restype, found.argtypes = result, arguments
    return found


handle = ctypes.c_uint64
create = function("nvtxDomainCreateA", handle, ctypes.c_char_p)
register = function("nvtxDomainRegisterStringA", handle, handle, ctypes.c_char_p)
push = function("nvtxDomainRangePushEx", ctypes.c_int, handle, ctypes.c_void_p)
pop = function("nvtxDomainRangePop", ctypes.c_int, handle)


@numba.njit
def loop(domain, attributes, count):
    depths = 0
    for _ in range(count):
        depths += push(domain, attributes.ctypes) + push(domain, attributes.ctypes)
        depths += pop(domain) + pop(domain)
    return depths


domain = create(b"numba")
version_and_size, registered = 3 | 48 << 16, 3
words = [version_and_size, 0, 0, 0, registered, register(domain, b"jitted")]
print(loop(domain, np.array(words, dtype=np.uint64), 5000))
