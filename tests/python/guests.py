"""usage: guests.py SCENE. Each scene prints what a profiler could change by mistake."""

import os
import sys

AT_START = sorted(sys.modules)


def attempt(action):
    try:
        print(action())
    except BaseException as error:
        print("raises", repr(error))


def scaled(value, factor=2, *, offset=0):
    return value * factor + offset


def counting(limit):
    yield from range(limit)


def start_up():
    print(AT_START, sys.path, sys.builtin_module_names, sys.flags)
    print([getattr(finder, "__name__", type(finder).__name__) for finder in sys.meta_path])
    print({name: os.environ.get(name) for name in ("PYTHONPATH", "LD_PRELOAD", "ASAN_OPTIONS")})
    print(sys.gettrace(), sys.getprofile())


def signatures():
    import copy
    import importlib
    import inspect
    import pickle
    import types

    print(type(scaled) is types.FunctionType, vars(scaled), scaled.__globals__ is globals())
    print(inspect.getfullargspec(scaled), scaled.__code__.co_code.hex())
    print(pickle.loads(pickle.dumps(scaled)) is scaled, inspect.isgeneratorfunction(counting))
    attempt(lambda: counting())
    attempt(lambda: scaled(1, 2, 3))
    hooked = importlib._bootstrap._find_and_load
    print(inspect.isfunction(hooked), inspect.signature(hooked), copy.deepcopy(hooked) is hooked)
    print(pickle.dumps(hooked))


def frames():
    import traceback
    import warnings

    def caller():
        return sys._getframe(1).f_code.co_name

    def outdated():
        warnings.warn("outdated", DeprecationWarning, stacklevel=2)

    print(caller(), [frame.name for frame in traceback.extract_stack()])
    outdated()


def depth_reached(depth=0):
    try:
        return depth_reached(depth + 1)
    except RecursionError:
        return depth


def recursion_limit():
    print(depth_reached())


def deep_recursion():
    # Before 3.11, each call takes room on the C stack.
    sys.setrecursionlimit(200_000 if sys.version_info >= (3, 11) else 10_000)
    print(depth_reached(), scaled(1))


def small_stack():
    import threading

    threading.stack_size(128 << 10)
    depth = 900 if sys.version_info >= (3, 11) else 100

    def descend(levels):
        return levels and 1 + descend(levels - 1)

    thread = threading.Thread(target=lambda: print(descend(depth)))
    thread.start()
    thread.join()


def tracers():
    import cProfile

    events = []

    def tracer(frame, event, _argument):
        events.append((event, frame.f_code.co_name))
        return tracer

    for install in (sys.settrace, sys.setprofile):
        install(tracer)
        scaled(sum(counting(2)))
        install(None)
    profile = cProfile.Profile()
    profile.runcall(scaled, 1)
    print(events, sorted(entry.callcount for entry in profile.getstats()))


def timeouts():
    import gc
    import signal
    import time

    def time_out(*_):
        raise TimeoutError

    heap = [[] for _ in range(100_000)]
    signal.signal(signal.SIGALRM, time_out)
    for action in (gc.collect, lambda: [scaled(item) for item in range(len(heap))]) * 5:
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.001)
            action()
            time.sleep(20)
            print("lost")
        except TimeoutError:
            print("seen")


ASKED = []


class Watchful(type):
    def __getattribute__(cls, name):
        ASKED.append(name)
        return super().__getattribute__(name)


class Lazy(metaclass=Watchful):
    def __getattr__(self, name):
        ASKED.append(name)
        raise AttributeError(name)

    @property
    def __wrapped__(self):
        ASKED.append("__wrapped__")

    def __call__(self):
        return 1


lazy = Lazy()


def __getattr__(name):
    ASKED.append(name)
    raise AttributeError(name)


def lazy_attributes():
    print(lazy(), scaled(1), ASKED)


def imports():
    import traceback

    sources = {
        # Its name is that of a module which ctypes imports.
        "struct": "print('my own struct')",
        "first": "import second\nimport warnings\nwarnings.warn('imported', stacklevel=2)",
        "second": "import importlib\nprint(importlib.import_module('first').__name__)",
        "broken": "1 / 0",
    }
    for name, source in sources.items():
        with open(f"{name}.py", "w") as file:
            file.write(source)
    sys.path.insert(0, "")
    sys.dont_write_bytecode = True
    for name in ("struct", "first", "broken", "absent"):
        try:
            print(type(__import__(name).__loader__).__name__)
        except Exception:
            print([frame.name for frame in traceback.extract_tb(sys.exc_info()[2])])


def coroutines():
    import asyncio
    import types

    @types.coroutine
    def pause():
        yield

    async def numbers():
        for number in range(3):
            await pause()
            yield number

    async def run():
        sleeper = asyncio.ensure_future(asyncio.sleep(60))
        print([number async for number in numbers()], sleeper.cancel())
        print(await asyncio.gather(sleeper, return_exceptions=True))

    asyncio.run(run())
    attempt(lambda: counting(1).throw(KeyError("before its start")))


def children():
    import subprocess

    show = "import os; print([os.environ.get(name) for name in ('PYTHONPATH', 'LD_PRELOAD')])"
    without_ours = {name: text for name, text in os.environ.items() if "NVTX" not in name}
    for environment in (None, without_ours, {}, {**os.environ, "LD_PRELOAD": ""}):
        ran = subprocess.run([sys.executable, "-c", show], env=environment, capture_output=True)
        print(ran.stdout, ran.stderr, flush=True)
    print(os.system("echo \"$0\" ${LD_PRELOAD-unset} 'it'\\''s'; no-such-program; exit 3"))


def pools():
    import multiprocessing

    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(pool.map(scaled, range(3)))


def make_closure():
    text = "closure"
    return lambda: text


closure = make_closure()


class Farewell:
    def __del__(self, write=os.write):
        write(1, b"farewell\n")


def shutdown():
    import atexit

    global unflushed, cycle
    unflushed = open(os.dup(1), "w")  # noqa: SIM115
    unflushed.write(closure())
    cycle = Farewell()
    cycle.itself = cycle
    sys.last_to_go = Farewell()
    atexit.register(lambda: print(scaled(1), flush=True))
    sys.exit(7)


def busy_daemons():
    import threading
    import time

    def spin():
        while True:
            time.sleep(scaled(1e-5))

    for _ in range(3):
        threading.Thread(target=spin, daemon=True).start()
    raise ValueError("planted")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
