"""The FLUX.1 backbone: dev, which has a guidance embedding, and schnell, which is distilled to 4 steps."""

from collections.abc import Sequence
from typing import Any

import torch
from diffusers.pipelines.flux.pipeline_flux import FluxPipeline, calculate_shift
from torch import Tensor

from emospace_server.backbones.base import Backbone, compute_clean_latents, compute_flow_sigmas, to_tokens
from emospace_server.steering.prompts import PromptEmbeddings, TokenLimit

DEFAULT_GUIDANCE_SCALE = 3.5
CONTROL_GUIDANCE_SCALE = 10.0  # control LoRAs are distilled for 10 (depth) to 30 (edges)
WRAPPED_COLUMN_COUNT = 1  # on each side, in `predict_wrapped`


class FluxBackbone(Backbone):
    """FLUX.1-dev, FLUX.1-schnell or a fine-tune of either."""

    family = "flux"
    pipeline_class = FluxPipeline
    patch_size = 2
    embedded_guidance = DEFAULT_GUIDANCE_SCALE  # an input of dev; it is not classifier-free guidance

    def __init__(self, pipe: Any) -> None:
        super().__init__(pipe)
        self.is_dev: bool = self.denoiser.config.guidance_embeds
        self.kind, self.steps, max_tokens = ("flux-dev", 28, 512) if self.is_dev else ("flux-schnell", 4, 256)
        self.token_limits = (
            TokenLimit(pipe.tokenizer, pipe.tokenizer_max_length),
            TokenLimit(pipe.tokenizer_2, max_tokens),
        )

    def _encode_prompt(self, *prompts: list[str]) -> PromptEmbeddings:
        tokens, pooled, _ = self.pipe.encode_prompt(
            *prompts, max_sequence_length=self.token_limits[1].max_tokens
        )
        return PromptEmbeddings(tokens, pooled)

    def compute_sigmas(self, steps: int, cell_count: int) -> list[float]:
        config = self.pipe.scheduler.config
        shift_params = (
            config.base_image_seq_len,
            config.max_image_seq_len,
            config.base_shift,
            config.max_shift,
        )
        return compute_flow_sigmas(self.pipe.scheduler, steps, calculate_shift(cell_count, *shift_params))

    def predict(
        self,
        noisy_latents: Tensor,
        sigma: Tensor,
        prompt_embeddings: PromptEmbeddings,
        control_latents: Sequence[Tensor] = (),
    ) -> Tensor:
        columns = torch.arange(noisy_latents.shape[3])
        return self._predict_at_columns(columns, noisy_latents, sigma, prompt_embeddings, control_latents)

    def predict_wrapped(
        self,
        noisy_latents: Tensor,
        sigma: Tensor,
        prompt_embeddings: PromptEmbeddings,
        control_latents: Sequence[Tensor] = (),
    ) -> Tensor:
        """Like `predict`, for a sphere, as DiT360 is trained.

        The last token column is repeated before the first and the first after the last, with their own
        position ids.
        """
        width = noisy_latents.shape[3]
        columns = torch.arange(-WRAPPED_COLUMN_COUNT, width + WRAPPED_COLUMN_COUNT) % width
        padded, *controls = (latents[..., columns] for latents in (noisy_latents, *control_latents))
        clean = self._predict_at_columns(columns, padded, sigma, prompt_embeddings, controls)
        return clean[..., WRAPPED_COLUMN_COUNT:-WRAPPED_COLUMN_COUNT]

    def _predict_at_columns(
        self,
        columns: Tensor,
        noisy_latents: Tensor,
        sigma: Tensor,
        prompt_embeddings: PromptEmbeddings,
        control_latents: Sequence[Tensor],
    ) -> Tensor:
        sigma, dtype = sigma.to(noisy_latents.device), self.dtype
        position_ids = torch.cartesian_prod(torch.arange(1), torch.arange(noisy_latents.shape[2]), columns)
        guidance = torch.full_like(sigma, self.embedded_guidance)
        (velocity,) = self.denoiser(
            hidden_states=to_tokens(torch.cat([noisy_latents, *control_latents], dim=1)).to(dtype),
            encoder_hidden_states=prompt_embeddings.tokens.to(dtype),
            pooled_projections=prompt_embeddings.pooled.to(dtype),
            timestep=sigma,
            guidance=guidance if self.is_dev else None,
            img_ids=position_ids.to(noisy_latents),
            txt_ids=noisy_latents.new_zeros(prompt_embeddings.tokens.shape[1], 3),
            return_dict=False,
        )
        return compute_clean_latents(noisy_latents, sigma, velocity)
