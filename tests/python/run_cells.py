"""Runs the cells on stdin, a JSON list, in a new Jupyter kernel. Prints their outputs as JSON."""

import json
import sys

from jupyter_client.manager import KernelManager

TIMEOUT_S = 120
OUTPUTS = ("stream", "display_data", "execute_result", "error")


def run(client, cell):
    outputs = []

    def keep(message):
        if message["msg_type"] in OUTPUTS:
            outputs.append({"type": message["msg_type"], **message["content"]})

    client.execute_interactive(cell, output_hook=keep, stop_on_error=False, timeout=TIMEOUT_S)
    return outputs


cells = json.load(sys.stdin)
manager = KernelManager(transport="ipc", ip="kernel")
manager.start_kernel(stdout=sys.stderr)
try:
    client = manager.blocking_client()
    client.start_channels()
    client.wait_for_ready(timeout=TIMEOUT_S)
    json.dump([run(client, cell) for cell in cells], sys.stdout)
    client.stop_channels()
finally:
    manager.shutdown_kernel(now=True)
