"""Plain asyncio. usage: tasks.py blocking | alone"""

import asyncio
import sys
import time


async def download() -> None:
    for _ in range(5):
        time.sleep(0.02)  # the blocking line
        await asyncio.sleep(0.01)


async def blocking() -> None:
    await asyncio.gather(*[download() for _ in range(4)])


async def alone() -> None:
    until = time.thread_time() + 0.4
    while time.thread_time() < until:
        sum(range(20_000))


asyncio.run(blocking() if sys.argv[1] == "blocking" else alone())
