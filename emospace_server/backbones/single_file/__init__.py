"""Backbones from safetensors and GGUF files, laid out as in a ComfyUI models directory."""
