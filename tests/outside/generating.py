"""Transformers' generate() on a tiny model. usage: generating.py processor | ways"""

import sys
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel, LogitsProcessor

torch.manual_seed(0)
torch.set_num_threads(1)


def tiny_model() -> GPT2LMHeadModel:
    config = GPT2Config(
        vocab_size=50, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=None
    )
    return GPT2LMHeadModel(config).eval()


class AskModerator(LogitsProcessor):
    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        time.sleep(0.02)
        return scores


class Watcher(torch.overrides.TorchFunctionMode):
    """Counts what the program sees of PyTorch's calls."""

    calls = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.calls += 1
        return function(*args, **(kwargs or {}))


model = tiny_model()


def generate(rows: int, **options: object) -> None:
    prompt = torch.randint(1, 50, (rows, 5))
    made = model.generate(prompt, max_new_tokens=10, pad_token_id=0, **options)
    print(getattr(made, "sequences", made).tolist())


if sys.argv[1] == "processor":
    for _ in range(3):
        generate(2, logits_processor=[AskModerator()])
else:
    generate(2, num_beams=3)
    generate(1, do_sample=True, num_return_sequences=3, return_dict_in_generate=True)
    generate(1, assistant_model=tiny_model())
    with Watcher() as watcher:
        generate(1)
    print(watcher.calls)
    try:
        generate(1, logits_processor=[lambda *arguments: 1 / 0])
    except ZeroDivisionError:
        print("raised")
