"""FastAPI with routers inside routers, under its test client or uvicorn.

usage: web_app.py client | uvicorn
"""

import sys
import threading
import time

import httpx
import torch
import uvicorn
from fastapi import APIRouter, FastAPI
from fastapi.middleware.gzip import GZipMiddleware

model = torch.nn.Linear(4, 2)
items = APIRouter(prefix="/items")
shops = APIRouter()
app = FastAPI()
app.add_middleware(GZipMiddleware)


@items.get("/{item}")
async def read_item(shop: str, item: int) -> int:
    with torch.inference_mode():
        return model(torch.ones(4)).numel() * item


@items.post("/")
def add_item(shop: str) -> str:
    time.sleep(0.05)
    return shop


shops.include_router(items, prefix="/{shop}")
app.include_router(shops, prefix="/shops")


def ask(client: httpx.Client) -> None:
    for number in range(6):
        print(client.get(f"/shops/shop{number}/items/{number}").json())
        print(client.post(f"/shops/shop{number}/items/").json())


if sys.argv[1] == "client":
    from fastapi.testclient import TestClient

    ask(TestClient(app))
else:
    server = uvicorn.Server(uvicorn.Config(app, uds="server.socket", log_level="error"))
    thread = threading.Thread(target=server.run)
    thread.start()
    while thread.is_alive() and not server.started:
        time.sleep(0.01)
    ask(httpx.Client(transport=httpx.HTTPTransport(uds="server.socket"), base_url="http://test"))
    server.should_exit = True
