"""Calls each function that torch.distributed exports and that may communicate, and prints its name.

It has one rank and gives no arguments, since a call that fails has its range too.
"""

import contextlib
import inspect
import warnings

import torch.distributed.distributed_c10d as process_groups
import torch.distributed.functional_collectives as functional

# These only read or set something in the calling process.
LOCAL_PREFIXES = ("get_", "is_", "set_", "supports_", "record_")

warnings.simplefilter("ignore")
for module in (process_groups, functional):
    for name in module.__all__:
        function = getattr(module, name)
        if inspect.isfunction(function) and not name.startswith(LOCAL_PREFIXES):
            with contextlib.suppress(Exception):
                function()
            print(name)
