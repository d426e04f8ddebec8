"""Each family's pipeline at full size, with random weights and the tiny tokenizers."""

import diffusers
import transformers

from emospace_server.bench import random_models
from tests import tiny


def create_sdxl_components():
    def create_clip_config(width, layer_count):
        return transformers.CLIPTextConfig(
            hidden_size=width,
            projection_dim=width,
            intermediate_size=4 * width,
            num_attention_heads=width // 64,
            num_hidden_layers=layer_count,
        )

    full_size_config = {
        "down_block_types": ("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        "up_block_types": ("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        "block_out_channels": (320, 640, 1280),
        "transformer_layers_per_block": (1, 2, 10),
        "attention_head_dim": (5, 10, 20),
        "layers_per_block": 2,
        "norm_num_groups": 32,
        "cross_attention_dim": 2048,
        "addition_time_embed_dim": 256,
        "projection_class_embeddings_input_dim": 6 * 256 + 1280,
    }
    return {
        "text_encoder": transformers.CLIPTextModel(create_clip_config(768, 12)),
        "text_encoder_2": transformers.CLIPTextModelWithProjection(create_clip_config(1280, 32)),
        "unet": diffusers.UNet2DConditionModel.from_config(
            tiny.get_shared_backbone("sdxl").denoiser.config, **full_size_config
        ),
        "vae": diffusers.AutoencoderKL(**random_models.VAE_CONFIG),
    }


def create_pipeline(model, dtype, device):
    """Create the full-size pipeline of `model`, with weights of `dtype` initialized on `device`."""
    tiny_backbone = tiny.get_shared_backbone(model)
    with random_models.use_device_and_dtype(device, dtype):
        components = {
            "flux": lambda: random_models.create_flux_pipeline().components,
            "klein": lambda: random_models.create_klein_pipeline().components,
            "sdxl": create_sdxl_components,
        }[tiny_backbone.family]()
    models = {
        name: part.eval().requires_grad_(False) for name, part in components.items() if hasattr(part, "eval")
    }
    return type(tiny_backbone.pipe).from_pretrained(tiny.get_model_directory(model), **models)
