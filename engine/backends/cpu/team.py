"""The threads that run a program of steps, with no return to Python in between.

A step is a number of tasks. Threads claim them, and whoever finishes a step's last one opens the next step. Nobody
waits for a thread that holds no task, so a busy core or a late helper only means less help. Each thread begins at its
own place among the tasks, so that what it wrote in one step is mostly what it reads in the next.
"""

import atexit
import functools
import sys
import threading
from queue import SimpleQueue
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from gpt2_play.engine.kernels.jit import inlined, kernel, long_kernel
from gpt2_play.engine.kernels.simd import I8, I32, I64, Memory, first_lane, instruction

from .attention import attend, write_kv
from .layout import ADD_NORMALISED, ATTEND, FIND_THRESHOLD, MULTIPLY, REFINE, STEP, WRITE_KV, aligned
from .products import any_tile, find_threshold, multiply, refine
from .rows import Step, add_normalised, prepare, share

# Places on the board that the threads share. UNCLAIMED has a bit for each task of the current step.
UNCLAIMED, TASKS, PROGRAM, CURRENT, STEPS, THREADS = range(6)
DONE = 16  # on a cache line of its own
SPINS_BEFORE_YIELDING = 20_000
HELPER_PATIENCE = SPINS_BEFORE_YIELDING + 8_000  # a few milliseconds: longer than sampling a token, then sleep


@instruction(types.int64, Memory, types.int64)
def _look(builder: Any, board: Any, place: Any) -> Any:
    return builder.load_atomic(builder.gep(board, [place]), "acquire", 8, typ=I64)


@instruction(types.int64, Memory, types.int64, types.int64)
def _add(builder: Any, board: Any, place: Any, amount: Any) -> Any:
    return builder.add(builder.atomic_rmw("add", builder.gep(board, [place]), amount, "acq_rel"), amount)


@instruction(types.int64, Memory, types.int64, types.int64)
def _take(builder: Any, board: Any, place: Any, bits: Any) -> Any:
    """Clear some bits. Returns those of them that were set."""
    before = builder.atomic_rmw("and", builder.gep(board, [place]), builder.not_(bits), "acq_rel")
    return builder.and_(before, bits)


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
    elif step.operation == WRITE_KV:
        for head in share(step.kv_heads, task, step.tasks):
            write_kv(step, head, scratch)
    elif step.operation == ATTEND:
        attend(step, task, scratch)
    elif step.operation == FIND_THRESHOLD:
        for row in share(step.rows, task, step.tasks):
            find_threshold(step, row)
    elif step.operation == REFINE:
        for row in range(step.rows):
            refine(step, row, task, scratch)
    elif step.operation == ADD_NORMALISED:
        add_normalised(step, task, scratch)
    else:
        prepare(step, task, scratch)


@inlined
def _current(board: NDArray[np.int64]) -> Step:
    return numba.carray(_anything_at(board[PROGRAM]), board[STEPS], STEP)[board[CURRENT]]


@inlined
def _open(board: NDArray[np.int64]) -> None:
    board[TASKS] = _current(board).tasks
    board[DONE] = 0
    _add(board, UNCLAIMED, (1 << board[TASKS]) - 1)


@kernel
def _post(board: NDArray[np.int64], address: int, steps: int) -> None:
    board[PROGRAM], board[STEPS], board[CURRENT] = address, steps, 0
    _open(board)


@long_kernel
def _work(board: NDArray[np.int64], thread: int) -> None:
    """Thread 0 returns as soon as the posted program has run, and a helper after a while with no work."""
    idle = 0
    while True:
        unclaimed = _look(board, UNCLAIMED)
        if unclaimed:
            home = thread * board[TASKS] // board[THREADS]
            from_home = unclaimed >> home << home
            task = first_lane(from_home if from_home else unclaimed)
            if _take(board, UNCLAIMED, 1 << task):  # the step cannot change until this task is done
                step = _current(board)
                tasks, steps = step.tasks, board[STEPS]  # neither may be read once the task is counted
                _perform(step, task, thread)
                was_last = _add(board, DONE, 1) == tasks
                if was_last and _add(board, CURRENT, 1) < steps:
                    _open(board)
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
        self._board = aligned((32,), np.int64)
        self._board[THREADS] = threads
        self._leading = threading.Lock()
        self._dismissed = False
        # Not events, whose lock a KeyboardInterrupt can leave held.
        self._calls = [SimpleQueue[None]() for _ in range(1, threads)]
        self._helpers = [
            threading.Thread(target=self._help, args=(number, call), name=f"kernels-{number}", daemon=True)
            for number, call in enumerate(self._calls, 1)
        ]
        self._in_use: object = None
        any_tile()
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
                if call.empty():
                    call.put(None)

    def finish(self) -> None:
        """Join the helpers until the program has run."""
        with self._leading:
            self._finish()

    def _finish(self) -> None:
        if self._in_use is not None:
            _work(self._board, 0)
            self._in_use = None

    def _help(self, number: int, call: SimpleQueue[None]) -> None:
        while not self._dismissed:
            call.get()
            _work(self._board, number)

    def _dismiss(self) -> None:
        self._dismissed = True
        for call, helper in zip(self._calls, self._helpers, strict=True):
            call.put(None)
            helper.join()


@functools.cache
def team(threads: int) -> Team:
    """Models share a team, so that two of them do not compete for the cores."""
    return Team(threads)
