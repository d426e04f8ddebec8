"""CUDA graphs of a whole denoiser call, which replace hundreds of kernel launches with one."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from emospace_server.backbones.compilation import BackgroundCompiler, describe_inputs
from emospace_server.utils import torch_compat

MAX_GRAPHS = 16


@dataclass(frozen=True)
class CapturedCall:
    """A graph, with the tensors that it reads and writes."""

    graph: torch.cuda.CUDAGraph
    inputs: Any
    outputs: Any

    def replay(self, inputs: Any) -> Any:
        """Run the graph on `inputs`, and return a copy of its outputs."""
        for target, source in zip(*map(torch_compat.list_leaves, (self.inputs, inputs)), strict=True):
            if isinstance(target, Tensor):
                target.copy_(source)
        self.graph.replay()
        return torch_compat.map_tensors(torch.clone, self.outputs)


class GraphedForward:
    """Replaces a module's `forward`. The weights must stay on the GPU, at the same addresses.

    A replay runs no Python, so a call with hooks on any inner layer takes the ordinary path.
    """

    def __init__(self, module: nn.Module, compiler: BackgroundCompiler) -> None:
        self._forward: Callable[..., Any] = module.forward
        self._layers = list(module.modules())[1:]
        self._compiler = compiler
        self._captures: dict[Hashable, CapturedCall | None] = {}  # None after the first call of a variant
        self._has_failed = False
        self._stream = torch.cuda.Stream()
        self._memory_pool = torch.cuda.graph_pool_handle()  # shared, as graphs never run concurrently

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._compiler.is_enabled and not (
            self._has_failed or torch.is_grad_enabled() or torch_compat.count_hooks(self._layers)
        ):
            variant = describe_inputs((args, kwargs))
            if variant not in self._captures:  # this call queues the compilation that the capture waits for
                if len(self._captures) < MAX_GRAPHS:
                    self._captures[variant] = None
            elif capture := self._captures[variant] or self._capture_call(variant, (args, kwargs)):
                return capture.replay((args, kwargs))
        return self._forward(*args, **kwargs)

    def _capture_call(self, variant: Hashable, inputs: Any) -> CapturedCall | None:
        """Capture the call, unless a compilation is pending: its use of the GPU would abort the capture."""
        if not self._compiler.is_idle:
            return None
        args, kwargs = inputs = torch_compat.map_tensors(torch.clone, inputs)
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        try:
            with torch.cuda.stream(self._stream):
                self._forward(*args, **kwargs)  # cuBLAS and cuDNN create their workspaces for this stream
                if not self._compiler.is_idle:
                    return None
                with torch.cuda.graph(graph, self._memory_pool, self._stream, "thread_local"):
                    outputs = self._forward(*args, **kwargs)
        except RuntimeError as error:
            self._has_failed = True
            self._compiler.report_failure("CUDA graph capture", error)
            return None
        finally:
            torch.cuda.synchronize()
        self._captures[variant] = CapturedCall(graph, inputs, outputs)
        return self._captures[variant]
