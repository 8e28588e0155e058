"""The ways in which gemdb compiles a kernel."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding as llvm
from numba import extending
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys

Function = Callable[..., Any]

# Everything but `ninf` and `nnan`: the kernels use infinity for a cell that cannot be reached.
FASTMATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
OPTIONS: dict[str, Any] = {"fastmath": FASTMATH, "error_model": "numpy", "no_cfunc_wrapper": True}
LEAN_OPTIONS: dict[str, Any] = OPTIONS | {"_nrt": False}
HELPER_OPTIONS: dict[str, Any] = LEAN_OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
STRICT_OPTIONS: dict[str, Any] = HELPER_OPTIONS | {"fastmath": False}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, to run without the GIL, and cache it on disk."""
    return _cached(function, OPTIONS)


def lean_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing. It skips reference counting, which slows threads down."""
    return _cached(function, LEAN_OPTIONS)


def helper(function: Function) -> Function:
    """A function that allocates nothing and is inlined in kernels. Python must not call it."""
    return _inlined(function, _HelperLibrary, HELPER_OPTIONS)


def strict_helper(function: Function) -> Function:
    """A `helper` whose arithmetic is done as written, so it rounds alike in every kernel."""
    return _inlined(function, _HelperLibrary, STRICT_OPTIONS)


def outer_helper(function: Function) -> Function:
    """A `helper` that mostly calls others. It compiles sooner, as only its callers optimise it.

    An inner loop may need more rounds of optimisation than that, so it belongs in a `helper`.
    """
    return _inlined(function, _OuterHelperLibrary, HELPER_OPTIONS)


def intrinsic(definition: Function) -> Function:
    """Instructions for kernels. `definition` takes types, and gives a signature and an emitter."""
    return extending.intrinsic(definition)


class _Library(JITCodeLibrary):
    """A kernel's code, with less of it optimised twice or in vain.

    Here and below, a method with an underscore is private to numba. If numba stops calling one,
    compiling only takes longer.
    """

    def add_ir_module(self, module: Any) -> None:
        if module.name == "wrapper":  # It unpacks Python's arguments: long, and run once a call.
            for function in module.functions:
                if not function.is_declaration:
                    function.attributes.add("noinline")
                    function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        # Only put variables in registers. The other passes are run on the whole module anyway.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        machine = llvm.Target.from_default_triple().create_target_machine()
        passes.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))


class _HelperLibrary(_Library):
    """A helper's code. numba would make machine code of it, though only inlined copies ever run."""

    is_optimised = True
    _shared_module: Any

    def _optimize_final_module(self) -> None:
        if self.is_optimised:
            super()._optimize_final_module()
        self._shared_module = self._final_module.clone()
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),  # What its callers link to.
            (self._final_module, "available_externally"),  # This gets no machine code.
        ):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


class _OuterHelperLibrary(_HelperLibrary):
    is_optimised = False


@cache
def _compiler(library: type[_Library]) -> type[Compiler]:
    """numba's compiler, but with its output going to this kind of `library`."""

    class LibraryCompiler(Compiler):
        def compile_extra(self, function: Function) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            return super().compile_extra(function)

    return LibraryCompiler


def _inlined(function: Function, library: type[_Library], options: dict[str, Any]) -> Function:
    dispatcher: Any = numba.njit(pipeline_class=_compiler(library), **options)(function)

    # numba would compile a copy for each constant argument, even for a counter that starts at 0.
    def get_call_template(kinds: Any, named: Any) -> Any:
        plain = tuple(map(numba.types.unliteral, kinds))
        return type(dispatcher).get_call_template(dispatcher, plain, named)

    dispatcher.get_call_template = get_call_template
    return dispatcher


def _cached(function: Function, options: dict[str, Any]) -> Function:
    dispatcher: Any = numba.njit(nogil=True, pipeline_class=_compiler(_Library), **options)(
        function
    )
    # With no folder to write in, or a numba whose cache is built otherwise, compile at each start.
    with suppress(RuntimeError, OSError, AttributeError):
        dispatcher._cache = _Cache(dispatcher.py_func)
    return dispatcher


class _Cache(FunctionCache):
    """numba's cache, but stale when an imported function or constant changes, too."""

    def __init__(self, function: Function):
        super().__init__(function)
        stamp = sha256(numba.__version__.encode())
        for module in sorted(_imported(function.__module__, {__name__})):
            stamp.update(_source_digest(module))
        used = {
            name: value
            for name, value in function.__globals__.items()
            if name.isupper() and isinstance(value, int | float)
        }
        stamp.update(repr(used).encode())
        # numba writes a kernel's index before its code. With the stamp in their names, a process
        # that is stopped in between cannot leave a new index that points to old code.
        name = f"{self._impl.filename_base}.{stamp.hexdigest()[:8]}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, stamp.hexdigest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first load all that it needs to compile, which takes a third of a second.
        rtsys.initialize(context)
        with suppress(OSError):
            try:
                return self._load_overload(signature, context)
            except (ImportError, AttributeError):  # An older gemdb cached a class that has moved.
                self.flush()

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk costs only the cache.
            super().save_overload(signature, compiled)


def _imported(module: str, seen: set[str]) -> set[str]:
    """`module`, and the modules whose kernels or named tuples it imports, directly or not."""
    seen.add(module)
    for value in list(vars(sys.modules[module]).values()):
        home = getattr(value, "__module__", None)
        is_record = isinstance(value, type) and issubclass(value, tuple)
        if (
            (is_record or type(value).__module__.startswith("numba."))
            and isinstance(home, str)
            and home.partition(".")[0] == module.partition(".")[0]
            and home not in seen
        ):
            _imported(home, seen)
    return seen


@cache
def _source_digest(module: str) -> bytes:
    return sha256(Path(sys.modules[module].__file__ or "").read_bytes()).digest()
