"""Runs llama.cpp's server with SmolLM2 on the loopback interface."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

from tests.executables import require_executable

SMOLLM_REPO_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_gguf(model_directory, path):
    config = json.loads((model_directory / "config.json").read_text(encoding="utf-8"))
    tokenizer_config = json.loads((model_directory / "tokenizer.json").read_text(encoding="utf-8"))
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary = sorted(tokenizer_config["model"]["vocab"], key=tokenizer_config["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer_config["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(vocabulary)
    writer.add_token_types(
        [gguf.TokenType["CONTROL" if token in special else "NORMAL"] for token in vocabulary]
    )
    gguf.SpecialVocab(model_directory, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    half_head = config["hidden_size"] // config["num_attention_heads"] // 2
    for name, weight in load_file(model_directory / "model.safetensors").items():
        # llama.cpp's RoPE pairs adjacent channels instead of the two halves
        if "q_proj" in name or "k_proj" in name:
            weight = weight.unflatten(0, (-1, 2, half_head)).transpose(1, 2).flatten(0, 2)
        quantization = gguf.GGMLQuantizationType["Q8_0" if weight.ndim == 2 else "F32"]
        values = gguf.quantize(weight.float().numpy(), quantization)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values, raw_dtype=quantization)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def run_server(work_directory):
    """Start the server and yield its base URL."""
    executable, gguf_path = require_executable("llama-server"), work_directory / "smollm.gguf"
    write_gguf(
        Path(snapshot_download(SMOLLM_REPO_ID, allow_patterns=["*.json", "model.safetensors"])), gguf_path
    )
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --threads 1 --ctx-size 4096 --temp 0.3 --repeat-penalty 1.2"
    with subprocess.Popen([executable, "--model", gguf_path, *options.split()]) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
