"""Two ranks on gloo, of which rank 1 is late once in each `scene_`. Rank 0 must then wait for it.

A scene's set-up is outside it, and each prints what a run must reproduce exactly.
"""

import os
import time
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe
from torch.nn.parallel import DistributedDataParallel

DELAY_SECONDS = 0.4
CPU = torch.device("cpu")

dist.init_process_group("gloo")
RANK = dist.get_rank()
OTHER = 1 - RANK
torch.manual_seed(0)
INPUTS = torch.randn(4, 8) + RANK


def be_late() -> None:
    time.sleep(DELAY_SECONDS * RANK)


def net(*more: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Linear(8, 8), *more, nn.Linear(8, 8))


def sharded() -> nn.Module:
    model = net()
    mesh = init_device_mesh("cpu", (2,))
    for part in [*model, model]:
        fully_shard(part, mesh=mesh)
    return model


def train(model: nn.Module, before_backward: Callable[[], None] = lambda: None) -> None:
    loss = model(INPUTS).square().mean()
    before_backward()
    loss.backward()


def scene_forward(model: nn.Module) -> None:
    be_late()
    train(model)


def scene_backward(model: nn.Module) -> None:
    train(model, be_late)


def scene_call(call: Callable[[], object]) -> None:
    be_late()
    call()


def exchange(tensor: Tensor) -> None:
    both = [dist.P2POp(dist.isend, INPUTS, OTHER), dist.P2POp(dist.irecv, tensor, OTHER)]
    for work in dist.batch_isend_irecv(both):
        work.wait()


def scene_lost_rank(model: nn.Module) -> None:
    """The exception comes from inside the wait, and the program goes on."""
    loss = model(INPUTS).sum()
    be_late()
    if RANK == 1:
        os._exit(0)
    try:
        loss.backward()
    except RuntimeError:
        print("lost", flush=True)


def main() -> None:
    parallel = DistributedDataParallel(net())
    for model, scenes in [
        (parallel, [scene_backward]),
        (DistributedDataParallel(net(nn.BatchNorm1d(8))), [scene_forward]),
        (FullyShardedDataParallel(net(), device_id=CPU), [scene_forward, scene_backward]),
        (sharded(), [scene_forward, scene_backward]),
    ]:
        for _ in range(2):
            train(model)
        for scene in scenes:
            dist.barrier()
            scene(model)
    if RANK == 0:
        print(next(parallel.parameters()).grad.sum().item().hex(), flush=True)

    tensor = torch.zeros(4, 8)
    stage = PipelineStage(net(), RANK, 2, CPU)
    schedule = ScheduleGPipe(stage, 2, loss_fn=nn.functional.mse_loss)
    calls = [
        [lambda: dist.recv(tensor, 1), lambda: dist.send(INPUTS, 0)],
        [lambda: dist.send(INPUTS, 1), lambda: dist.recv(tensor, 0)],
        [lambda: dist.irecv(tensor, 1).wait(), lambda: dist.isend(INPUTS, 0).wait()],
        [lambda: exchange(tensor)] * 2,
        [lambda: dist.all_reduce(tensor, async_op=True).wait()] * 2,
        [lambda: schedule.step(INPUTS), lambda: schedule.step(target=INPUTS)],
    ]
    for pair in calls:
        pair[RANK]()
        dist.barrier()
        scene_call(pair[RANK])

    dist.barrier()
    scene_lost_rank(parallel)


main()
