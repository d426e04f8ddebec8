"""Where the three steering pathways attach to each denoiser family.

To support a new family, add an entry to TARGET_FACTORIES.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from emospace_server.errors import ModelError
from emospace_server.utils.torch_compat import unwrap_compiled

HookHandles = Iterator[RemovableHandle]
ATTENTION_PROJECTIONS = ("to_q", "to_k", "to_v", "to_out.0")


@dataclass(frozen=True)
class SteeringTargets:
    """The steering targets of one unmodified denoiser, which must be called with keyword arguments."""

    blocks: list[nn.Module]
    layer_names: tuple[str, ...]  # layers with experts in each block; Eq. 17 perturbs the last one's residual
    token_width: int
    pooled_width: int
    project_text: Callable[[Tensor], Tensor]  # maps the text encoder's width to `token_width`
    register_token_hooks: Callable[[Tensor], HookHandles]  # Eq. 9: [n, TOKEN_COUNT, token_width]
    register_pooled_hooks: Callable[[Tensor], HookHandles]  # Eq. 10: [n, pooled_width]

    def iter_layers(self) -> Iterator[tuple[int, str, Any]]:
        """Yield (block index, layer name, layer) for every layer that has experts."""
        for index, block in enumerate(self.blocks):
            for name in self.layer_names:
                yield index, name, block.get_submodule(name)


def create_flux_targets(model: Any) -> SteeringTargets:
    """Return FLUX.1's targets: the image stream of the double blocks."""

    def register_pooled_hooks(offset: Tensor) -> HookHandles:
        yield register_argument_hook(model, "pooled_projections", partial(add_offset, offset))

    return SteeringTargets(
        blocks=list(model.transformer_blocks),
        layer_names=(*(f"attn.{name}" for name in ATTENTION_PROJECTIONS), "ff.net.0.proj", "ff.net.2"),
        token_width=model.inner_dim,
        pooled_width=model.config.pooled_projection_dim,
        project_text=model.context_embedder,
        register_token_hooks=partial(_register_flux_token_hooks, model),
        register_pooled_hooks=register_pooled_hooks,
    )


def create_klein_targets(model: Any) -> SteeringTargets:
    """Return klein's targets: like FLUX.1's, but the pooled offset is added to the time embedding."""

    def register_pooled_hooks(offset: Tensor) -> HookHandles:
        yield register_output_hook(model.time_guidance_embed, partial(add_offset, offset))

    return SteeringTargets(
        blocks=list(model.transformer_blocks),
        layer_names=(*(f"attn.{name}" for name in ATTENTION_PROJECTIONS), "ff.linear_in", "ff.linear_out"),
        token_width=model.inner_dim,
        pooled_width=model.inner_dim,
        project_text=model.context_embedder,
        register_token_hooks=partial(_register_flux_token_hooks, model),
        register_pooled_hooks=register_pooled_hooks,
    )


def create_sdxl_targets(model: Any) -> SteeringTargets:
    """Return SDXL's targets: the cross-attention layers, where text conditions the image."""

    def register_token_hooks(tokens: Tensor) -> HookHandles:
        yield register_argument_hook(model, "encoder_hidden_states", partial(_prepend_tokens, tokens))

    def register_pooled_hooks(offset: Tensor) -> HookHandles:
        yield register_argument_hook(
            model,
            "added_cond_kwargs",
            lambda conditioning: (
                conditioning | {"text_embeds": add_offset(offset, conditioning["text_embeds"])}
            ),
        )

    config = model.config
    return SteeringTargets(
        blocks=[module for module in model.modules() if hasattr(module, "attn2")],
        layer_names=tuple(f"attn2.{name}" for name in ATTENTION_PROJECTIONS),
        token_width=config.cross_attention_dim,
        # The remainder of this input embeds six numbers: the original size, crop offset and target size.
        pooled_width=config.projection_class_embeddings_input_dim - 6 * config.addition_time_embed_dim,
        project_text=nn.Identity(),
        register_token_hooks=register_token_hooks,
        register_pooled_hooks=register_pooled_hooks,
    )


TARGET_FACTORIES = {
    "FluxTransformer2DModel": create_flux_targets,
    "Flux2Transformer2DModel": create_klein_targets,
    "UNet2DConditionModel": create_sdxl_targets,
}


def get_steering_targets(denoiser: nn.Module) -> SteeringTargets:
    """Return the targets of `denoiser`, which may be compiled. Raises ModelError for an unsupported class."""
    model = unwrap_compiled(denoiser)
    if (class_name := type(model).__name__) not in TARGET_FACTORIES:
        raise ModelError(f"cannot steer a {class_name}: the supported denoisers are FLUX.1, FLUX.2 and SDXL")
    return TARGET_FACTORIES[class_name](model)


def register_argument_hook(module: nn.Module, name: str, transform: Callable[[Any], Any]) -> RemovableHandle:
    """Register a hook that replaces the keyword argument `name` of `module` with `transform(value)`."""
    return module.register_forward_pre_hook(partial(_transform_argument, name, transform), with_kwargs=True)


def register_output_hook(module: nn.Module, transform: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
    """Register a hook that passes the output of `module` to `transform`.

    A result of None keeps the output.
    """
    return module.register_forward_hook(partial(_transform_output, transform))


def add_offset(offset: Tensor, values: Tensor) -> Tensor:
    """Return `values + offset` in the dtype and on the device of `values`."""
    return values + offset.to(values)


def _transform_argument(
    name: str, transform: Callable[[Any], Any], _: Any, args: Any, kwargs: dict[str, Any]
) -> Any:
    return args, kwargs | {name: transform(kwargs[name])}


def _transform_output(
    transform: Callable[[Tensor], Tensor | None], _: Any, __: Any, output: Tensor
) -> Tensor | None:
    return transform(output)


def _register_flux_token_hooks(model: Any, tokens: Tensor) -> HookHandles:
    """Prepend `tokens`, all at position 0, after `context_embedder`, where text has the transformer's width.

    The inputs are padded before the embedder, because klein uses the input text length to locate the image
    tokens.
    """
    token_count = tokens.shape[1]
    for name in ("encoder_hidden_states", "txt_ids"):
        yield register_argument_hook(model, name, partial(nn.functional.pad, pad=(0, 0, token_count, 0)))
    yield register_output_hook(
        model.context_embedder, lambda text_tokens: _prepend_tokens(tokens, text_tokens[:, token_count:])
    )


def _prepend_tokens(tokens: Tensor, text_tokens: Tensor) -> Tensor:
    return torch.cat([tokens.to(text_tokens).expand(len(text_tokens), -1, -1), text_tokens], dim=1)
