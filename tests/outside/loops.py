"""Each kind of PyTorch loop, with no annotation. It prints what a run must reproduce exactly."""

import io
import pickle
import random
import signal
import sys
import tempfile
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
DATA = TensorDataset(torch.randn(48, 8), torch.randn(48, 1))
criterion = nn.MSELoss()


def net():
    return nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))


def train(model, loader, every=1, update=None, forward=None):
    optimizer = torch.optim.Adam(model.parameters())
    step = update(optimizer.step) if update else optimizer.step
    forward = model if forward is None else forward
    for _ in range(2):
        for index, (inputs, targets) in enumerate(loader):
            loss = criterion(forward(inputs), targets)
            loss.backward()
            if index % every == every - 1:
                step()
                optimizer.zero_grad()
            print(loss.item().hex())


def plain():
    model = net()
    train(model, DataLoader(DATA, 8))
    with torch.no_grad():
        for inputs, _ in DataLoader(DATA, 16):
            model(inputs)
    with tempfile.TemporaryFile() as file:
        torch.save(model.state_dict(), file)


def accumulate():
    train(net(), DataLoader(DATA, 8), every=3)


def fork(context="fork"):
    train(net(), DataLoader(DATA, 8, num_workers=1, multiprocessing_context=context))


def spawn():
    fork("spawn")


def gan():
    models = net(), net()
    optimizers = [torch.optim.SGD(model.parameters(), 0.1) for model in models]
    for inputs, _ in DataLoader(DATA, 8):
        for model, optimizer in zip(models, optimizers):
            model(inputs).sum().backward()
            optimizer.step()


def infer():
    model = net()
    for inputs in DATA.tensors[0][:12]:
        print(model(inputs).item().hex())


def failing():
    model = net()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for inputs, _ in DataLoader(DATA, 8):
        try:
            model(inputs[:, :3])
        except RuntimeError:
            model(inputs).sum().backward()
        optimizer.step()
    model(inputs[:, :3])


class Broken(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 1)

    def forward(self, inputs):
        hidden = self.first(inputs)
        torch._dynamo.graph_break()
        return self.second(scale(hidden))


def scale(hidden):
    return hidden * 2


def compiled():
    def whole(function):
        return torch.compile(function, backend="eager", fullgraph=True)

    model, other = Broken(), net()
    train(model, DataLoader(DATA, 8), forward=torch.compile(model, backend="aot_eager"))
    del model
    train(
        other,
        DataLoader(DATA, 8),
        forward=whole(lambda inputs: scale(other(inputs))),
        update=torch.compile(backend="eager"),
    )
    last = net()
    torch.compile(train, backend="eager")(last, DataLoader(DATA, 8))
    counters = torch._dynamo.utils.counters
    print(sum(counters["graph_break"].values()), counters["stats"]["unique_graphs"])


def compiled_step():
    model = net()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    @torch.compile(backend="aot_eager")
    def step(inputs):
        model(inputs).sum().backward()
        optimizer.step()

    for inputs in DATA.tensors[0][:12]:
        step(inputs)
    print(model[0].bias.tolist())


def scaled():
    """The scaler skips every third update."""
    model = net()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    scaler = torch.amp.GradScaler("cpu")
    for index, inputs in enumerate(DATA.tensors[0][:12]):
        optimizer.zero_grad()
        scaler.scale(model(inputs).sum() * (1e-9 if index % 3 else float("inf"))).backward()
        scaler.step(optimizer)
        scaler.update()
    print(scaler.get_scale())


class Shuffled:
    """It takes 20 ms for each batch, and counting them draws random numbers."""

    def __iter__(self):
        for _ in range(6):
            time.sleep(0.02)
            yield random.sample(range(48), 8)

    def __len__(self):
        return len(list(iter(self)))


def sampled():
    random.seed(0)
    train(net(), DataLoader(DATA, batch_sampler=Shuffled()))


def timed_out():
    signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
    batches = iter(DataLoader(DATA, batch_sampler=Shuffled()))
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.005)
        next(batches)
        time.sleep(20)
    except ZeroDivisionError:
        print("seen")


def pickled():
    model = net()
    for copied in (model, DATA.tensors, torch.save):
        pickle.loads(pickle.dumps(copied))
    torch.save(model.state_dict(), io.BytesIO())
    print(torch.save.__code__.co_name, pickle.dumps(torch.save))


def communicating():
    """Functional collectives must stay whole under the compiler."""
    import torch.distributed as distributed

    try:
        import torch.distributed.functional_collectives as functional
    except ModuleNotFoundError:  # It is still private in the CPU build's release.
        import torch.distributed._functional_collectives as functional

    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)

    def reduced(values):
        distributed.all_reduce(values)
        return functional.all_reduce(values, "sum", distributed.group.WORLD) + 1

    print(reduced(torch.ones(2)).tolist())
    print(torch.compile(reduced, backend="aot_eager", fullgraph=True)(torch.ones(2)).tolist())
    distributed.all_reduce(torch.ones(2), async_op=True).wait()
    distributed.destroy_process_group()


def profiled():
    model = net()
    with torch.profiler.profile() as profiler:
        train(model, DataLoader(DATA, 8))
    print([event.count for event in profiler.key_averages() if event.key == "aten::addmm"])
    with torch.autograd.profiler_legacy.profile() as legacy:
        DATA.tensors[0].cos()
    print(len(legacy.function_events), torch.autograd._profiler_enabled())
    model(DATA.tensors[0]).tanh()


def lightning():
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = net()

        def training_step(self, batch, _):
            return criterion(self.model(batch[0]), batch[1])

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_checkpointing"], False)
    lightning.Trainer(max_epochs=2, **quiet).fit(Task(), DataLoader(DATA, 8))


def hugging_face():
    import transformers

    config = transformers.BertConfig(
        vocab_size=50, hidden_size=8, num_hidden_layers=1, num_attention_heads=1
    )
    rows = [{"input_ids": torch.randint(50, (5,)), "labels": 1} for _ in range(48)]
    arguments = transformers.TrainingArguments(
        "out",
        num_train_epochs=2,
        gradient_accumulation_steps=2,
        disable_tqdm=True,
        report_to=[],
        use_cpu=True,
    )
    model = transformers.BertForSequenceClassification(config)
    transformers.Trainer(model, arguments, train_dataset=rows).train()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
