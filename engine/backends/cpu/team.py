"""The threads that run a program of steps, with no return to Python in between.

A step is a number of tasks. Threads claim tasks from a shared counter, and whoever finishes a step's last one opens the
next step. Nobody waits for a thread that holds no task, so a busy core or a late helper only means less help.
"""

import atexit
import functools
import sys
import threading
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from ...jit import inlined, kernel, long_kernel
from ...simd import I8, I32, I64, Memory, instruction
from .attention import attend, remember
from .layout import ATTEND, FIND_FLOOR, MULTIPLY, REFINE, REMEMBER, STEP
from .products import find_floor, multiply, refine
from .rows import Step, prepare

# Places on the board that the threads share. The counters of tasks only ever grow, so a stale claim cannot succeed.
CLAIMED, OPENED, PROGRAM, CURRENT, STEPS, DONE = 0, 1, 2, 3, 4, 16
SPINS_BEFORE_YIELDING = 20_000
HELPER_PATIENCE = SPINS_BEFORE_YIELDING + 8_000  # a few milliseconds: longer than sampling a token, then sleep


@instruction(types.int64, Memory, types.int64)
def _look(builder: Any, board: Any, place: Any) -> Any:
    return builder.load_atomic(builder.gep(board, [place]), "acquire", 8, typ=I64)


@instruction(types.int64, Memory, types.int64, types.int64)
def _add(builder: Any, board: Any, place: Any, amount: Any) -> Any:
    return builder.add(builder.atomic_rmw("add", builder.gep(board, [place]), amount, "acq_rel"), amount)


@instruction(types.boolean, Memory, types.int64)
def _claim(builder: Any, board: Any, ticket: Any) -> Any:
    place = builder.gep(board, [I64(CLAIMED)])
    return builder.extract_value(builder.cmpxchg(place, ticket, builder.add(ticket, I64(1)), "acq_rel", "acquire"), 1)


@instruction(types.void)
def _yield_core(builder: Any) -> None:
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
    builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(I32, []), name), [])


@instruction(types.voidptr, types.int64)
def _anything_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, I8.as_pointer())


@inlined
def _perform(step: Step, task: int, thread: int) -> None:
    scratch = step.scratch + thread * step.scratch_bytes
    if step.operation == MULTIPLY:
        multiply(step, task, scratch)
    elif step.operation == REMEMBER:
        remember(step, task, scratch)
    elif step.operation == ATTEND:
        attend(step, task, scratch)
    elif step.operation == FIND_FLOOR:
        find_floor(step, task)
    elif step.operation == REFINE:
        refine(step, task, scratch)
    else:
        prepare(step, task, scratch)


@kernel
def _post(board: NDArray[np.int64], address: int, steps: int) -> None:
    board[PROGRAM], board[STEPS], board[CURRENT] = address, steps, 0
    _add(board, OPENED, numba.carray(_anything_at(address), 1, STEP)[0].tasks)


@long_kernel
def _work(board: NDArray[np.int64], thread: int) -> None:
    """Thread 0 returns as soon as the posted program has run, and a helper after a while with no work."""
    idle = 0
    while True:
        ticket, opened = _look(board, CLAIMED), _look(board, OPENED)
        if ticket < opened:
            if _claim(board, ticket):
                program, current = numba.carray(_anything_at(board[PROGRAM]), board[STEPS], STEP), board[CURRENT]
                step = program[current]
                _perform(step, ticket - (opened - step.tasks), thread)
                if _add(board, DONE, 1) == opened and _add(board, CURRENT, 1) < len(program):
                    _add(board, OPENED, program[current + 1].tasks)
            idle = 0
        elif _look(board, CURRENT) == board[STEPS] and (thread == 0 or idle > HELPER_PATIENCE):
            return
        else:
            idle += 1
            if idle > SPINS_BEFORE_YIELDING:
                _yield_core()


class Team:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._board = np.zeros(32, np.int64)
        self._leading = threading.Lock()
        self._dismissed = False
        self._calls = [threading.Event() for _ in range(1, threads)]
        self._helpers = [
            threading.Thread(target=self._help, args=(number, call), name=f"kernels-{number}", daemon=True)
            for number, call in enumerate(self._calls, 1)
        ]
        self._in_use: object = None
        _work(self._board, 0)  # compiles it, before helpers race to
        for helper in self._helpers:
            helper.start()
        atexit.register(self._dismiss)  # no helper may be in compiled code while the interpreter unloads it

    def begin(self, program: NDArray[np.void], memory: object) -> None:
        """Set the helpers to work. `memory` holds all that the program points to, and is kept until it has run."""
        with self._leading:
            self._finish()
            self._in_use = program, memory
            _post(self._board, program.ctypes.data, len(program))
            for call in self._calls:
                call.set()

    def finish(self) -> None:
        """Join the helpers until the program has run."""
        with self._leading:
            self._finish()

    def _finish(self) -> None:
        if self._in_use is not None:
            _work(self._board, 0)
            self._in_use = None

    def _help(self, number: int, call: threading.Event) -> None:
        while not self._dismissed and call.wait():
            call.clear()
            _work(self._board, number)

    def _dismiss(self) -> None:
        self._dismissed = True
        for call, helper in zip(self._calls, self._helpers, strict=True):
            call.set()
            helper.join()


@functools.cache
def team(threads: int) -> Team:
    """Models share a team, so that two of them do not compete for the cores."""
    return Team(threads)
