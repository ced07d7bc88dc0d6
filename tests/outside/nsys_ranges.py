"""Prints [name, domain, style, depth] for each range in an SQLite export of Nsight Systems."""

import collections
import json
import sqlite3
import sys

PUSH_POP, START_END, DOMAIN_CREATED = 59, 60, 75

database = sqlite3.connect(sys.argv[1])
if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'NVTX_EVENTS'").fetchone():
    sys.exit()

rows = database.execute(
    """SELECT eventType, coalesce(text, value, ''), domainId, globalTid, start, end
       FROM NVTX_EVENTS LEFT JOIN StringIds ON textId = id ORDER BY start, end DESC"""
).fetchall()
domains = {domain: name for kind, name, domain, *_ in rows if kind == DOMAIN_CREATED}
open_ends = collections.defaultdict(list)
for kind, name, domain, thread, start, end in rows:
    if kind == START_END:
        print(json.dumps([name, domains.get(domain, ""), "start_end", 0]))
    elif kind == PUSH_POP:
        stack = open_ends[thread, domain]
        while stack and stack[-1] <= start:
            stack.pop()
        print(json.dumps([name, domains.get(domain, ""), "push_pop", len(stack)]))
        stack.append(end)
