"""Functions of every kind, for `--annotate`. Its output must be the same with and without."""

import asyncio
import colorsys
import dataclasses
import functools
import inspect
import json
import math
import multiprocessing
import os
import pickle
import sys
import threading
import time


def work(depth, *, scale=1):
    return scale * work(depth - 1) if depth else 1


def work_badly():
    raise ValueError("planted")


def work_slowly():
    time.sleep(0.001)


def work_in_parts():
    print((yield 1))
    yield 2


async def work_later():
    for _ in range(3):
        await asyncio.sleep(0.01)
    return 3


async def work_in_stream():
    for part in range(2):
        yield part


async def await_all():
    return await asyncio.gather(work_later(), work_later()), [x async for x in work_in_stream()]


HANDLERS = []


@HANDLERS.append
def work_on_request():
    return 8


class Retried:
    def __init__(self, function):
        self.function = function

    def __call__(self):
        return self.function()


@Retried
def work_again():
    return 9


@dataclasses.dataclass
class Point:
    x: int


def scaler(factor):
    return lambda value: factor * value


double = scaler(2)
triple = scaler(3)


@functools.cache
def work_once():
    return 4


class Base:
    def inherited(self):
        return 5


class Model(Base):
    def __init__(self):
        self.ready = True

    @functools.cached_property
    def table(self):
        return 10

    def __getitem__(self, index):
        return index

    @staticmethod
    def static():
        return 6

    @classmethod
    def of(cls):
        return cls()

    @property
    def size(self):
        return 7


def forever():
    while True:
        work_slowly()


def main():
    # Often enough for the interpreter to take its short cuts.
    for _ in range(100):
        model = Model.of()
        print(work(2, scale=2), model[1], model.size, math.sqrt(4), double(1), triple(1), Point(1))
    print(Model.static(), model.table, model.table, HANDLERS[0](), work_again())
    parts = work_in_parts()
    print(next(parts), parts.send("sent"), list(parts))
    print(asyncio.run(await_all()), work_once() + work_once())
    print(
        Model().inherited(),
        colorsys.rgb_to_hsv(1, 0, 0),
        json.JSONEncoder().encode(1),
        os.getppid() > 0,
    )
    print(pickle.loads(pickle.dumps(work)) is work, inspect.signature(work), sys.gettrace())
    print(getattr(sys, "customized", None))
    for method in ("fork", "spawn"):
        child = multiprocessing.get_context(method).Process(target=work, args=(0,))
        child.start()
        child.join()
    threading.Thread(target=forever, daemon=True).start()
    work_badly()


if __name__ == "__main__":
    main()
