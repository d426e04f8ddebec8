"""Hook lifetime management, and checks for configurations that would silently bypass the steering hooks."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from emospace_server.errors import ModelError
from emospace_server.utils.torch_compat import enable_compile_hook_guards


@contextmanager
def manage_hooks(handles: Iterable[RemovableHandle]) -> Iterator[None]:
    """Consume `handles`, which registers the hooks, and remove the hooks on exit.

    Short-lived hooks cannot leak into the next job, and they attach to the layers that peft has currently
    installed.
    """
    enable_compile_hook_guards()
    with ExitStack() as stack:
        for handle in handles:
            stack.enter_context(handle)
        yield


def validate_unfused_projections(blocks: Iterable[nn.Module]) -> None:
    """Raise ModelError if any of `blocks` has fused QKV projections, which bypass the hooked layers."""
    if any(getattr(child, "fused_projections", False) for block in blocks for child in block.children()):
        raise ModelError("fused projections would bypass the steering: call unfuse_qkv_projections()")


@contextmanager
def require_backward_in_context(denoiser: Any) -> Iterator[None]:
    """With gradient checkpointing, raise ModelError from a backward pass that runs after this context exits.

    Checkpointing reruns the blocks during `backward`, so the same hooks must still be registered.
    """
    if not (torch.is_grad_enabled() and denoiser.is_gradient_checkpointing):
        yield
        return
    is_active = True

    def validate_context_active(_: Tensor) -> None:
        if not is_active:
            raise ModelError("with gradient checkpointing, call backward inside `steering.applied`")

    def register_gradient_check(_: Any, __: Any, output: Any) -> None:
        if output[0].requires_grad:
            output[0].register_hook(validate_context_active)

    try:
        with denoiser.register_forward_hook(register_gradient_check):
            yield
    finally:
        is_active = False
