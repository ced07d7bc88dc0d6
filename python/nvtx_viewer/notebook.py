"""The cell magic `%%nvtx`, which `%load_ext nvtx_viewer` adds."""

from __future__ import annotations

import argparse
import ast
import inspect
import shlex
from types import CodeType
from typing import Any, NoReturn

from nvtx_viewer._cells import cell_numbers
from nvtx_viewer.recording import record


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from IPython.core.error import UsageError

        raise UsageError(f"{message}\n{self.format_usage().strip()}")


def _parse(line: str) -> argparse.Namespace:
    parser = _Parser(prog="%%nvtx", add_help=False)
    parser.add_argument("-o", "--output", metavar="FILE")
    parser.add_argument("--sample", metavar="HZ")
    parser.add_argument("variable", metavar="VARIABLE", nargs="?")
    try:
        options = parser.parse_args(shlex.split(line))
    except ValueError as error:
        parser.error(str(error))
    if options.variable and not options.variable.isidentifier():
        parser.error(f"{options.variable} cannot be a variable's name; -o takes a file")
    return options


def _running_cell(shell: Any) -> int:
    """Versions of IPython differ in whether `execution_count` is this cell's or the next one's."""
    numbers = cell_numbers()
    frame = inspect.currentframe()
    while frame:
        if frame.f_code.co_filename in numbers:
            return numbers[frame.f_code.co_filename]
        frame = frame.f_back
    return int(shell.execution_count)


def _compile(shell: Any, line: str, cell: str) -> tuple[CodeType, CodeType | None]:
    """The cell's statements, and its last expression if it ends in one."""
    # The lines keep the numbers that the notebook shows. IPython drops empty ones at the start.
    empty_lines = cell[: len(cell) - len(cell.lstrip())].count("\n")
    source = f"# %%nvtx {line}\n" + "\n" * empty_lines + shell.transform_cell(cell)
    file = shell.compile.cache(source, _running_cell(shell))
    tree = shell.transform_ast(shell.compile.ast_parse(source, filename=file))
    if not tree.body or not isinstance(tree.body[-1], ast.Expr):
        return shell.compile(tree, file, "exec"), None
    last = ast.Expression(tree.body.pop().value)
    return shell.compile(tree, file, "exec"), shell.compile(last, file, "eval")


def load_ipython_extension(shell: Any) -> None:
    from IPython.display import display

    def nvtx(line: str, cell: str) -> object:
        """Samples the cell, and says where its time goes.

        %%nvtx [-o FILE] [--sample HZ] [VARIABLE]

        FILE keeps the trace, and VARIABLE gets it as `nvtx_viewer.record` gives it.
        """
        __tracebackhide__ = True
        options = _parse(line)
        statements, expression = _compile(shell, line, cell)
        scopes = (shell.user_global_ns, shell.user_ns)
        trace = None
        try:
            with record(options.output, sample=options.sample) as trace:
                exec(statements, *scopes)
                return eval(expression, *scopes) if expression else None
        finally:
            # A cell that fails or is interrupted gets its answer too.
            if trace:
                if options.variable:
                    shell.user_ns[options.variable] = trace
                display(trace)

    shell.register_magic_function(nvtx, "cell")
