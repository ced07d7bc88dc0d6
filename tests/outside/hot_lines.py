"""A PyTorch loop with the cause that its argument names. A comment marks the line of each."""

import io
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import nn
from torch.utils.data import DataLoader

CAUSE = sys.argv[1]
EPOCHS = 3
BATCHES = 10


class Scaled(nn.Linear):
    def forward(self, inputs):
        if CAUSE == "operator":
            torch.rand(200_000).sort()  # operator
        time.sleep(0.005)
        return super().forward(inputs)


class SlowFile(io.BytesIO):
    def flush(self):
        time.sleep(0.03)


def upload(_):
    time.sleep(0.03)  # pool


def open_shards(_):
    time.sleep(0.5)  # restarts


def validate(model):
    with torch.no_grad():
        for inputs in DataLoader(torch.ones(4 * BATCHES, 4)):
            model(inputs)  # evaluation


def build_index():
    time.sleep(3)  # set-up


def main():
    if CAUSE == "set-up":
        build_index()
    model = Scaled(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    workers = {"num_workers": 1, "worker_init_fn": open_shards} if CAUSE == "restarts" else {}
    loader = DataLoader(torch.ones(BATCHES, 4), **workers)
    pool = ThreadPoolExecutor(2)
    for _ in range(EPOCHS):
        for inputs in loader:
            model(inputs).sum().backward()
            optimizer.step()
            if CAUSE == "checkpoints":
                torch.save(model.state_dict(), SlowFile())  # checkpoints
            if CAUSE == "pool":
                list(pool.map(upload, range(2)))
        if CAUSE == "evaluation":
            validate(model)


torch.set_num_threads(1)
main()
