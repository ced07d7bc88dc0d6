"""Calls a real NCCL with no communicator. The calls fail, and are annotated all the same."""

import ctypes
import sys

FLOAT32, MAX = 7, 2
nccl = ctypes.CDLL(sys.argv[1])
for count in (256, 256, 1 << 20):
    nccl.ncclAllReduce(None, None, ctypes.c_size_t(count), FLOAT32, MAX, None, None)
