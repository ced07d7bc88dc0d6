"""Sends payloads and counters, and prints as JSON what each name should come back as."""

import json

import numpy as np
import nvtx

domain = nvtx.get_domain("app")
point = np.dtype([("x", "i2"), ("y", "f8"), ("inner", [("a", "u1"), ("b", "f4", (2,))])])
structured = np.array((-3, 0.25, (200, (1.5, 2.5))), dtype=point)
as_fields = {"x": -3, "y": 0.25, "inner": {"a": 200, "b": [1.5, 2.5]}}
# The binding takes a NumPy scalar only as an array of no dimensions.
cases = {
    "int": (-(2**62), -(2**62)),
    "float": (0.1, 0.1),
    "uint64": (np.array(2**64 - 1, "uint64"), 2**64 - 1),
    "int8": (np.array(-8, "int8"), -8),
    "float16": (np.array(1.5, "float16"), 1.5),
    "float32": (np.array(0.25, "float32"), 0.25),
    "array": (np.arange(6, dtype="i4").reshape(2, 3), {"size": 6, "data": list(range(6))}),
    "list": ([1.5, -2.0], {"size": 2, "data": [1.5, -2.0]}),
    "structured": (structured, as_fields),
    "records": (np.array([structured] * 2), {"size": 2, "data": [as_fields] * 2}),
    "bytes": (b"\x00\xffab", {"value": [0, 255, 97, 98]}),
    "text": (np.array("größe"), {"value": "größe"}),
}
for name, (payload, _) in cases.items():
    with nvtx.annotate(name, domain="app", payload=payload):
        pass

loss = domain.get_counter("loss", float, semantics=nvtx.CounterSemantics(unit="nats"))
loss.sample(2.5)
loss.sample_no_value(nvtx.CounterNoValueReason.UNAVAILABLE)
steps = domain.get_counter("steps", int)
steps.batch_submit([2**60 + 1, -4], [domain.get_timestamp(), domain.get_timestamp()])
group = domain.get_counter("queue", np.dtype([("length", "u2"), ("age", "f4")]))
group.sample((3, 0.5))
counters = {"loss": [2.5, None], "steps": [2**60 + 1, -4], "queue.length": [3], "queue.age": [0.5]}

print(json.dumps({name: [expected] for name, (_, expected) in cases.items()} | counters))
