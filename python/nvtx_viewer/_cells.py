"""The numbers of a notebook's cells. IPython compiles each under a name that means nothing."""

from __future__ import annotations

import linecache
import re
import sys
from typing import Any


def cell_number(shell: Any, file: str) -> int | None:
    """None unless the file is a cell's."""
    # From IPython 8.5 on, this gives such as ("Cell", "In[3]"), at first with a space.
    describe = getattr(shell.compile, "format_code_name", None)
    label = describe(file) if describe else None
    number = re.fullmatch(r"In ?\[(\d+)\]", label[1]) if label else None
    return int(number[1]) if number else None


def cell_numbers() -> dict[str, int]:
    """By file name, those of all the cells that have run. Outside IPython there are none."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    shell = get_ipython() if get_ipython else None
    if shell is None:
        return {}
    numbers = {file: cell_number(shell, file) for file in list(linecache.cache)}
    return {file: number for file, number in numbers.items() if number is not None}
