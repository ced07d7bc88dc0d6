"""PyTorch programs, for `--annotate torch`. Their ranks communicate through gloo."""

import os
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from bench.predicted.harness import STEPS, pause, rank, run_ranks, timed_steps, work

WIDTH = 32
BATCH = 8
MICROBATCHES = 4
WORKERS = 2
LEARNING_RATE = 0.01

# The name and the milliseconds of some work.
Work = tuple[str, float | list[float]]


class Busy(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, inputs: Tensor, forward: Work, backward: Work) -> Tensor:
        context.work = backward
        work(*forward)
        return inputs.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        work(*context.work)
        return gradient, None, None


class Layer(nn.Module):  # type: ignore[misc]
    """A small linear layer that takes as long as a large one."""

    def __init__(self, forward: Work, backward: Work) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH)
        self.works = (forward, backward)

    def forward(self, inputs: Tensor) -> Tensor:
        return Busy.apply(self.linear(inputs), *self.works)


class Batches:
    def __init__(self, milliseconds: float) -> None:
        self.milliseconds = milliseconds

    def __len__(self) -> int:
        return STEPS

    def __getitem__(self, index: int) -> Tensor:
        pause("make batch", self.milliseconds, index)
        return random_batch()


def random_batch() -> Tensor:
    return torch.randn(BATCH, WIDTH)


def layers(count: int, forward_ms: float | list[float], backward_ms: float | list[float]) -> Any:
    works = (("activations", forward_ms), ("gradients", backward_ms))
    return nn.Sequential(*(Layer(*works) for _ in range(count)))


def train(model: Any, next_batch: Callable[[], Tensor] = random_batch) -> None:
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE)
    for _ in timed_steps():
        model(next_batch()).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def on_gloo(ranks: int, main: Callable[[], None]) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:

        def in_group() -> None:
            dist.init_process_group("gloo", f"file://{folder}/store", rank=rank(), world_size=ranks)
            main()
            dist.destroy_process_group()

        run_ranks(ranks, in_group)


def data_parallel() -> None:
    def next_batch() -> Tensor:
        work(*(("log", 7) if rank() == 0 else ("augment", 16)))
        return random_batch()

    train(DistributedDataParallel(layers(2, 4, 8)), next_batch)


def uneven_data_parallel() -> None:
    train(DistributedDataParallel(layers(1, [6, 8, 16], [12, 16, 32])))


def sharded() -> None:
    model = layers(2, [4, 6], [8, 12])
    mesh = init_device_mesh("cpu", (dist.get_world_size(),))
    for part in [*model, model]:
        fully_shard(part, mesh=mesh)
    train(model)


def pipeline() -> None:
    forward_ms = [2, 4, 2][rank()]
    name = f"stage {rank()}"
    model = Layer((name, forward_ms), (name, 2 * forward_ms))
    stage = PipelineStage(model, rank(), dist.get_world_size(), torch.device("cpu"))
    schedule = ScheduleGPipe(stage, MICROBATCHES, loss_fn=nn.functional.mse_loss)
    optimizer = torch.optim.SGD(model.parameters(), LEARNING_RATE)
    for _ in timed_steps():
        inputs = [random_batch()] if stage.is_first else []
        schedule.step(*inputs, target=random_batch() if stage.is_last else None)
        optimizer.step()
        optimizer.zero_grad()


def loading(batch_ms: float, model_ms: float) -> None:
    batches = iter(DataLoader(Batches(batch_ms), batch_size=None, num_workers=WORKERS))
    train(Layer(("model", model_ms / 3), ("model", model_ms * 2 / 3)), lambda: next(batches))


SCENES: dict[str, Callable[[], None]] = {
    "ddp": lambda: on_gloo(2, data_parallel),
    "uneven-ddp": lambda: on_gloo(3, uneven_data_parallel),
    "fsdp": lambda: on_gloo(2, sharded),
    "pipeline": lambda: on_gloo(3, pipeline),
    "slow-loader": lambda: loading(72, 16),
    "slow-model": lambda: loading(40, 36),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    SCENES[sys.argv[1]]()
