"""How kernels are compiled, and cached on disk."""

import contextlib
import functools
import hashlib
import pickle
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba.core import caching, codegen
from numba.core.runtime import rtsys
from numba.core.types import unliteral

from gpt2_play.engine.storage import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

ENGINE = Path(__file__).parent.parent
# Every file with a kernel, and every file from which one takes a constant, since constants are compiled in.
KERNEL_SOURCES = (
    "arrays.py",
    "kernels/*.py",
    "backends/base.py",
    "backends/cpu/*.py",
    "sampling/kernels.py",
    "compression/*/kernels.py",
)
# No fastmath: a result must not depend on the processor, and fused or reordered arithmetic would.
OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def has_feature(name: str) -> bool:
    """Whether kernels are compiled for a processor with this LLVM feature. Numba's cache is keyed on the same list."""
    features = numba.config.CPU_FEATURES
    return f"+{name}" in (codegen.get_host_cpu_features() if features is None else features).split(",")


def is_arm() -> bool:
    return bool(binding.get_process_triple().startswith(("aarch64", "arm64")))


@functools.cache
def _kernel_folder() -> Path:
    """Numba checks only a function's own file, so the folder is named after all that a kernel may call."""
    sources = b"".join(path.read_bytes() for pattern in KERNEL_SOURCES for path in sorted(ENGINE.glob(pattern)))
    return cache_folder() / "kernels" / hashlib.sha256(sources).hexdigest()[:16]


class _CheckedFile(caching.IndexDataCacheFile):  # type: ignore[misc]
    """zlib brings a checksum. Without one, damaged machine code would be loaded and run."""

    def _save_data(self, name: str, data: object) -> None:
        super()._save_data(name, zlib.compress(self._dump(data)))

    def _load_data(self, name: str) -> object:
        return pickle.loads(zlib.decompress(super()._load_data(name)))


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """A cache whose faults (damage, a full disk) cost a compilation and nothing more."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFile(
            self._cache_path, self._impl.filename_base, self._impl.locator.get_source_stamp()
        )

    def load_overload(self, signature: object, context: object) -> object:
        try:
            rtsys.initialize(context)  # all that compiled code needs; Numba's own method starts the whole compiler
            return self._load_overload(signature, context)
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: object, compiled: object) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            self.disable()


def kernel(function: Function, **options: bool) -> Function:
    """A compiled function that Python calls. A short one keeps the GIL, as getting it back can take milliseconds."""
    compiled = numba.njit(**OPTIONS | options)(function)
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_kernel_folder())
    try:
        cache = _KernelCache(function)
        if Path(cache.cache_path).is_relative_to(_kernel_folder()):  # in Numba's fall-back folders it would go stale
            compiled._cache = cache
    except RuntimeError:  # Numba found no folder that it can write to
        pass
    finally:
        numba.config.CACHE_DIR = usual
    return cast(Function, compiled)


def long_kernel(function: Function) -> Function:
    """A `kernel` beside which other threads run."""
    return kernel(function, nogil=True)


def entry_point(function: Callable[..., None]) -> Callable[[], int]:
    """What gives the address of a function of integers, for a `simd.caller`.

    Numba compiles a routine again within each of its callers, and theirs. A large one is spared that in this way.
    """
    compiled: Any = kernel(function, no_cfunc_wrapper=False)
    parameters = (numba.int64,) * function.__code__.co_argcount

    @functools.cache
    def address() -> int:
        compiled.compile(parameters)
        result = compiled.overloads[parameters]
        return int(result.library.get_pointer_to_function(result.fndesc.llvm_cfunc_wrapper_name))

    return address


def routine(function: Function) -> Function:
    """A compiled function that only kernels call; it is cached as a part of them."""
    compiled = numba.njit(**OPTIONS, no_cpython_wrapper=True)(function)
    template = compiled.get_call_template
    # Numba would compile it again for each constant argument.
    compiled.get_call_template = lambda arguments, keywords: template(tuple(map(unliteral, arguments)), keywords)
    return cast(Function, compiled)


def inlined(function: Function) -> Function:
    """A `routine` so small that a call would cost more than its work."""
    return cast(Function, numba.njit(**OPTIONS, no_cpython_wrapper=True, forceinline=True)(function))
