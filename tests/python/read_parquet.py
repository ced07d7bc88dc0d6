"""Prints the ranges of a Parquet file as JSON, if DuckDB and pandas agree on them."""

import json
import sys

import duckdb
import pandas as pd

columns = ["name", "start_ns", "duration_ns"]
query = f"SELECT {', '.join(columns)} FROM read_parquet(?) WHERE kind = 'range'"
rows = sorted(map(list, duckdb.execute(query, [sys.argv[1]]).fetchall()))
frame = pd.read_parquet(sys.argv[1])
assert rows == sorted(frame[frame.kind == "range"][columns].values.tolist())
print(json.dumps(rows))
