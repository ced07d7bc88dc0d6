"""Calls each function that torch.distributed exports and that may communicate, and prints its name.

It has one rank and gives no arguments, since a call that fails has its range too.
"""

import contextlib
import inspect
import warnings

import torch.distributed.distributed_c10d as process_groups

modules = [process_groups]
# It is still private in the CPU build's release, and exports nothing.
with contextlib.suppress(ModuleNotFoundError):
    import torch.distributed.functional_collectives as functional

    modules.append(functional)

# These only read or set something in the calling process.
LOCAL_PREFIXES = ("get_", "is_", "set_", "supports_", "record_")

warnings.simplefilter("ignore")
for module in modules:
    for name in module.__all__:
        function = getattr(module, name)
        if inspect.isfunction(function) and not name.startswith(LOCAL_PREFIXES):
            with contextlib.suppress(Exception):
                function()
            print(name)
