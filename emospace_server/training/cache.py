"""Content-addressed disk cache for the outputs of frozen models.

An entry is named by the digest of its input, and its directory by the digest of the model's weights and
settings. Entries are never invalidated: a changed input or model maps to a different path.
"""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from emospace_server.errors import InputError
from emospace_server.training.loop import create_training_progress_bar, get_distributed_state, print_status
from emospace_server.utils.files import compute_digest, write_file_atomic

InputT = TypeVar("InputT")
TensorDict = dict[str, Tensor]
RESERVED_DISK_BYTES = 2 * 10**9  # kept free for checkpoints
IGNORED_CONFIG_KEYS = ("_name_or_path", "transformers_version", "_diffusers_version", "_use_default_values")


def compute_signature(cache_key_parts: Iterable[object]) -> str:
    """Return a 24-character digest of modules (layers, config and weights) and plain values (their repr)."""
    hasher = hashlib.sha256()
    for part in cache_key_parts:
        if isinstance(part, nn.Module):
            config = getattr(part, "config", {})
            settings = config if isinstance(config, Mapping) else config.to_dict()
            relevant = {key: value for key, value in settings.items() if key not in IGNORED_CONFIG_KEYS}
            hasher.update(compute_signature([relevant]).encode())
            for tensor in part.state_dict().values():
                hasher.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        hasher.update(repr(sorted(part.items()) if isinstance(part, Mapping) else part).encode())
    return hasher.hexdigest()[:24]


def compute_text_key(text: str) -> str:
    """Return the cache key of `text`: the digest of its UTF-8 encoding."""
    return compute_digest(text.encode())


def serialize_tensors(tensors: Mapping[str, Tensor]) -> bytes:
    """Return `tensors` in the safetensors format."""
    return save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})


class EncodingCache:
    """The cached outputs of one model configuration, stored in `cache_directory/KIND-SIGNATURE/`.

    Args:
        cache_directory: Root directory of all caches.
        kind: Plural noun for the entries, such as "latents". Also used in messages.
        cache_key_parts: The modules and settings that determine the outputs.
    """

    def __init__(self, cache_directory: Path, kind: str, cache_key_parts: Iterable[object]) -> None:
        self.kind, self.signature = kind, compute_signature(cache_key_parts)
        self.directory = cache_directory / f"{kind}-{self.signature}"

    def _get_path(self, key: str) -> Path:
        return self.directory / key[:2] / key

    def __getitem__(self, key: str) -> bytes:
        return self._get_path(key).read_bytes()

    def load_tensors(self, key: str) -> TensorDict:
        """Load an entry that was written with `serialize_tensors`."""
        tensors: TensorDict = load(self[key])
        return tensors

    def fill(
        self,
        inputs: Mapping[str, InputT],
        encode_batch: Callable[[list[InputT]], Iterable[bytes]],
        batch_size: int,
    ) -> None:
        """Compute and store the entries that are missing. Every process must call this.

        The keys are first sharded across the processes. Each machine's main process then computes those that
        it still lacks, in case the machines do not share the cache directory.

        Args:
            inputs: The input for each cache key.
            encode_batch: Returns one serialized entry for each input in a batch.
            batch_size: Maximum number of inputs per call of `encode_batch`.
        """
        state, keys = get_distributed_state(), list(inputs)
        shard = keys[state.process_index :: state.num_processes]
        local_keys = keys if state.is_local_main_process else []
        for assigned_keys in (shard, local_keys):
            self._write_entries(
                [key for key in assigned_keys if not self._get_path(key).exists()],
                inputs,
                encode_batch,
                batch_size,
            )
            state.wait_for_everyone()

    @torch.no_grad()
    def _write_entries(
        self,
        keys: Sequence[str],
        inputs: Mapping[str, InputT],
        encode_batch: Callable[[list[InputT]], Iterable[bytes]],
        batch_size: int,
    ) -> None:
        if not keys:
            return
        with create_training_progress_bar() as progress:
            task = progress.add_task(self.kind, total=len(keys))
            for start in range(0, len(keys), batch_size):
                batch_keys = keys[start : start + batch_size]
                for key, data in zip(
                    batch_keys, encode_batch([inputs[key] for key in batch_keys]), strict=True
                ):
                    self._get_path(key).parent.mkdir(parents=True, exist_ok=True)
                    if key == keys[0]:
                        self._check_disk_space(len(data) * len(keys) * get_distributed_state().num_processes)
                    write_file_atomic(self._get_path(key), data)
                progress.advance(task, len(batch_keys))

    def _check_disk_space(self, required_bytes: int) -> None:
        free_bytes = shutil.disk_usage(self.directory).free
        if required_bytes + min(required_bytes, RESERVED_DISK_BYTES) > free_bytes:
            raise InputError(
                f"the {self.kind} need {required_bytes / 1e9:.1f} GB in {self.directory.parent}, which has "
                f"{free_bytes / 1e9:.1f} GB free; choose another directory with --cache, "
                "or see --limit and --no-cache"
            )
        print_status(f"Caching {self.kind}: about {required_bytes / 1e6:,.1f} MB in {self.directory}")
