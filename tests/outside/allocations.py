"""Trains with a stand-in for the GPU's allocator, whose library is the argument.

Then it saves a profile of the CPU's real allocations as profile.json.
"""

import ctypes
import os
import sys
from pathlib import Path

import torch
from torch.profiler import profile, record_function

MB = 1_000_000
STEPS = 20

with open("/proc/self/maps") as maps:
    c10 = next(line.split()[-1] for line in maps if Path(line.split()[-1]).name == "libc10.so")
ctypes.CDLL(c10, os.RTLD_GLOBAL)
allocator = ctypes.CDLL(sys.argv[1])


def change(gpu: int, size: int) -> None:
    allocator.change(gpu, ctypes.c_long(size))


class Model(torch.nn.Linear):
    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        change(1, 100 * MB)
        result = super().forward(batch)
        result.register_hook(self.on_gradient)
        return result

    def on_gradient(self, _: torch.Tensor) -> None:
        # This peak is over before the phase ends.
        change(1, 50 * MB)
        change(1, -150 * MB)


class Hoarder(torch.optim.SGD):
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        change(1, 3 * MB)


change(0, 7 * MB)
model = Model(4, 4)
optimizer = Hoarder(model.parameters(), 0.1)
for batch in torch.utils.data.DataLoader(torch.ones(STEPS, 4)):  # type: ignore[arg-type, var-annotated]
    model(batch).sum().backward()
    optimizer.step()

with profile(profile_memory=True) as profiler:
    with record_function("weights"):
        weights = torch.empty(8 * MB, dtype=torch.uint8)
    with record_function("scratch"):
        torch.empty(2 * MB, dtype=torch.uint8)
    with record_function("activations"):
        activations = [torch.empty(MB, dtype=torch.uint8) for _ in range(3)]
profiler.export_chrome_trace("profile.json")
print(torch.cuda.is_initialized())
