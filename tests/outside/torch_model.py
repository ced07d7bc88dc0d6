"""Trains a small model on the CPU under PyTorch's `emit_nvtx`."""

import torch

# `emit_nvtx` synchronises the GPU, and there may be none.
torch.cuda.synchronize = lambda *_, **__: None

model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
inputs, targets = torch.randn(512, 256), torch.randint(10, (512,))

with torch.autograd.profiler.emit_nvtx():
    for step in range(5):
        with torch.cuda.nvtx.range(f"iter {step}"):
            with torch.cuda.nvtx.range("forward"):
                loss = torch.nn.functional.cross_entropy(model(inputs), targets)
            with torch.cuda.nvtx.range("backward"):
                loss.backward()
            with torch.cuda.nvtx.range("optimizer"):
                optimizer.step()
                optimizer.zero_grad()
