"""A web server on a Unix socket, with its clients in a child process.

usage: served.py SCENE, where SCENE is a key of SCENES
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
import sys
import threading
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response, StreamingResponse
from starlette.routing import Mount, Route

SOCKET = "server.socket"
CLIENTS = 4
ROUNDS = 6


def query_database() -> None:
    time.sleep(0.03)  # the blocking line


def add_up() -> None:
    until = time.thread_time() + 0.08
    while time.thread_time() < until:
        sum(range(20_000))


async def blocks(request: Request) -> Response:
    query_database()
    return PlainTextResponse("done")


async def computes(request: Request) -> Response:
    add_up()
    return PlainTextResponse("done")


async def awaits(request: Request) -> Response:
    await asyncio.to_thread(query_database)
    return PlainTextResponse("done")


async def answers(request: Request) -> Response:
    return PlainTextResponse(request.url.path, background=BackgroundTask(asyncio.sleep, 0))


async def fails(request: Request) -> Response:
    raise ValueError("planted")


async def streams(request: Request) -> Response:
    async def parts() -> AsyncIterator[str]:
        for _ in range(3):
            await asyncio.sleep(0.02)
            yield "part"

    return StreamingResponse(parts())


@contextlib.asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[None]:
    time.sleep(0.3 if sys.argv[1] == "idle" else 0)
    yield


APP = Starlette(
    routes=[
        Route("/blocks", blocks),
        Route("/computes", computes),
        Route("/awaits", awaits),
        Route("/fails", fails),
        Route("/streams", streams),
        Route("/users/me", answers),
        Route("/users/{number:int}", answers),
        Route("/users/{name}", answers, methods=["GET", "POST"]),
        Mount("/v2", Starlette(routes=[Route("/files/{rest:path}", answers)])),
    ],
    lifespan=lifespan,
)


async def bare_app(scope: dict[str, Any], receive: Any, send: Any) -> None:
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 204})
        await send({"type": "http.response.body"})


def ask(line: str, waits: bool = True) -> str:
    """Returns the response's first line."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(SOCKET)
        head = f"{line} HTTP/1.1\r\nHost: test\r\nCookie: secret\r\nConnection: close\r\n\r\n"
        connection.sendall(head.encode())
        with connection.makefile() as response:
            return (response.read() if waits else response.readline()).splitlines()[0]


def ask_together(line: str) -> None:
    def client() -> None:
        for _ in range(ROUNDS):
            ask(line)

    clients = [threading.Thread(target=client) for _ in range(CLIENTS)]
    for thread in clients:
        thread.start()
    for thread in clients:
        thread.join()


def ask_each_route() -> None:
    print(ask("GET /streams", waits=False))
    for line in [
        "GET /users/7?token=secret",
        "GET /users/8",
        "GET /users/me",
        "GET /users/secret",
        "POST /users/9",
        "DELETE /users/me",
        "SECRET /users/me",
        "GET /v2/files/a/secret.txt",
        "GET /secret",
        "GET /fails",
        "GET /streams",
    ]:
        print(ask(line))


def ask_many_paths() -> None:
    for number in range(3):
        ask(f"GET /v1/items/{number}?secret")
    for length in range(100):
        ask(f"GET /{'a' * (1 + length % 10)}/{'b' * (1 + length // 10)}")


async def call_without_server() -> None:
    async def receive() -> dict[str, Any]:
        return {"type": "http.request"}

    async def send(message: Any) -> None:
        print(message.get("status"))

    for path in ["/users/1", "/v2/files/a", "/fails", "/awaits"]:
        with contextlib.suppress(ValueError):
            await APP({"type": "http", "method": "GET", "path": path, "headers": []}, receive, send)


SCENES: dict[str, Callable[[], None]] = {
    "blocks": lambda: ask_together("GET /blocks"),
    "computes": lambda: ask_together("GET /computes"),
    "awaits": lambda: ask_together("GET /awaits"),
    "idle": lambda: time.sleep(1),
    "routes": ask_each_route,
    "bare": ask_many_paths,
}


def serve(scene: str) -> None:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(SOCKET)
    listener.listen()
    child = os.fork()
    if child == 0:
        SCENES[scene]()
        sys.stdout.flush()
        os._exit(0)
    app = bare_app if scene == "bare" else APP
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))

    def stop_after_clients() -> None:
        os.waitpid(child, 0)
        server.should_exit = True

    threading.Thread(target=stop_after_clients).start()
    server.run([listener])
    os.remove(SOCKET)


if sys.argv[1] == "no server":
    asyncio.run(call_without_server())
else:
    serve(sys.argv[1])
