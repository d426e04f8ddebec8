"""`torch.compile` on background threads. A module runs eagerly until its compiled code exists."""

import copy
from collections.abc import Callable, Hashable
from functools import partial
from threading import Lock, RLock, Thread, main_thread
from typing import Any

import torch
from torch import Tensor, nn

from emospace_server.errors import format_error, is_out_of_memory
from emospace_server.utils import torch_compat

MAX_VARIANTS = 128  # combinations of module structure and input shapes; any further ones run eagerly
CompilerBackend = Callable[[torch.fx.GraphModule, list[Any]], Callable[..., Any]]


class BackgroundCompiler:
    """Compiles each variant of its modules once, and never on the thread that calls them.

    A variant is a module structure with its hook count and input shapes, so equal blocks share their code.
    Steering passes its values to the hooks as tensors, so a new mood is not a new variant.

    Attributes:
        is_enabled: Whether new variants are compiled. It starts as False.
    """

    def __init__(self, backend: CompilerBackend = torch_compat.compile_with_inductor) -> None:
        self.is_enabled = False
        self._notes: list[str] = []
        self._backend = backend
        self._threads: dict[Hashable, Thread] = {}
        self._compiled_variants: set[Hashable] = set()
        self._compile_lock = Lock()
        # Compiling ends with a real call. It must not overlap another call, which would double peak memory.
        self._execution_lock = RLock()
        torch_compat.enable_compile_hook_guards()
        self._compile_and_call = torch.compile(
            _call_function, backend=self._compile_graph, fullgraph=True, dynamic=False
        )
        self._call_compiled = torch_compat.use_compiled_code_only(_call_function)

    @property
    def is_idle(self) -> bool:
        """Whether no compilation is queued or running."""
        return not any(thread.is_alive() for thread in self._threads.values())

    def wait_until_idle(self) -> None:
        """Block until every queued compilation has ended."""
        for thread in list(self._threads.values()):
            thread.join()

    def report_failure(self, operation: str, error: Exception) -> None:
        """Record a note for the user that `operation` raised `error`."""
        self._notes.append(f"{operation} failed, so the model runs slower: {format_error(error)[:200]}")

    def pop_notes(self) -> tuple[str, ...]:
        """Return the distinct notes that were recorded since the last call."""
        notes, self._notes = self._notes, []
        return tuple(dict.fromkeys(notes))

    def register_module(self, module: nn.Module) -> None:
        """Route the calls of `module` through this compiler. Its layers must not be replaced afterwards."""
        weights = tuple((name, weight.shape) for name, weight in module.named_parameters())
        layers = list(module.modules())[1:]  # the module's own hooks run outside `forward`
        module.forward = partial(self._dispatch_call, module, layers, hash((type(module), weights)))

    def _dispatch_call(
        self, module: nn.Module, layers: list[nn.Module], structure: int, /, *args: Any, **kwargs: Any
    ) -> Any:
        forward = type(module).forward
        if not self.is_enabled or torch.is_grad_enabled():
            return forward(module, *args, **kwargs)
        inputs, thread_count = (args, kwargs), torch.get_num_threads()  # torch guards on the thread count
        variant = structure, torch_compat.count_hooks(layers), describe_inputs(inputs), thread_count
        with self._execution_lock:
            if variant in self._compiled_variants:
                try:
                    return self._call_compiled(forward, module, _reset_strides(inputs))
                except Exception as error:
                    if is_out_of_memory(error):
                        raise
                    self._compiled_variants.discard(variant)
                    self.report_failure("Compiled code", error)
            if variant not in self._threads and len(self._threads) < MAX_VARIANTS:
                replica = copy_module(module, self)  # steering changes the hooks of `module` at every step
                self._threads[variant] = Thread(
                    target=self._compile_variant, args=(variant, thread_count, replica, inputs)
                )
                self._threads[variant].start()
            return forward(module, *args, **kwargs)

    @torch.no_grad()
    def _compile_variant(self, variant: Hashable, thread_count: int, module: nn.Module, inputs: Any) -> None:
        with self._compile_lock, torch_compat.allow_recompilations(MAX_VARIANTS):
            if not main_thread().is_alive():  # the process is waiting to exit
                return
            torch.set_num_threads(thread_count)
            try:
                self._compile_and_call(type(module).forward, module, _reset_strides(inputs))
                self._compiled_variants.add(variant)
            except Exception as error:  # the compiler, Triton and the driver share no base class
                self.report_failure("Compilation", error)

    def _compile_graph(self, graph: torch.fx.GraphModule, example_inputs: list[Any]) -> Callable[..., Any]:
        compiled_graph = self._backend(graph, example_inputs)

        def call_exclusively(*inputs: Any) -> Any:
            with self._execution_lock:
                return compiled_graph(*inputs)

        return call_exclusively


def copy_module(module: nn.Module, *shared_objects: object) -> Any:
    """Copy the layers and hooks of `module`. The copy shares its weights' memory, and `shared_objects`."""
    memo: dict[int, object] = {id(shared): shared for shared in (*module.buffers(), *shared_objects)}
    for weight in module.parameters():  # a new Parameter stays on its device if the original is offloaded
        is_plain = type(weight) is nn.Parameter
        memo[id(weight)] = nn.Parameter(weight.data, weight.requires_grad) if is_plain else weight
    return copy.deepcopy(module, memo)


def describe_inputs(inputs: Any) -> Hashable:
    """Return the shape and dtype of each tensor in the nested `inputs`, and every other value itself."""
    return tuple(
        (leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf
        for leaf in torch_compat.list_leaves(inputs)
    )


def _call_function(function: Callable[..., Any], module: nn.Module, inputs: Any) -> Any:
    args, kwargs = inputs
    return function(module, *args, **kwargs)


def _reset_strides(inputs: Any) -> Any:
    """Give each tensor its default strides. `contiguous` alone keeps any stride of a dimension of size 1."""
    return torch_compat.map_tensors(lambda tensor: tensor.contiguous().view(-1).view(tensor.shape), inputs)
