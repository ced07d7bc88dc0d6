"""The numbers of a notebook's cells. IPython compiles each under a name that means nothing."""

from __future__ import annotations

import sys


def cell_numbers() -> dict[str, int]:
    """By file name, those of all the cells that have run. Outside IPython there are none."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    shell = get_ipython() if get_ipython else None
    # IPython 8 and 9 have this. Its public wrapper came late, and gives only words.
    numbers = dict(getattr(shell.compile, "_filename_map", {})) if shell else {}
    return {file: number for file, number in numbers.items() if isinstance(number, int)}
