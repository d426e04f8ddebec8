"""Resolution of a `--model` value to a local diffusers directory, with download from the Hugging Face Hub."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from diffusers.pipelines.pipeline_utils import DiffusionPipeline
from huggingface_hub import (
    errors,
    hf_hub_download,
    model_info,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

from emospace_server.backbones.registry import (
    FAMILY_BY_PIPELINE_CLASS,
    MODEL_INDEX_FILE,
    PRETRAINED_MODELS,
    TINY_DECODERS,
    WEIGHTS_FILE_SUFFIXES,
)
from emospace_server.errors import ModelError, format_error

# pipeline components that have weights
WEIGHT_COMPONENT_PREFIXES = ("transformer", "unet", "vae", "text_encoder")
TINY_DECODER_PATTERNS = ["config.json", "diffusion_*.safetensors", "taef2.safetensors"]
HUB_ID_PATTERN = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def resolve_model_directory(model: str) -> Path:
    """Return the directory of `model`, downloading it if it is not cached.

    Args:
        model: A registered model name, a diffusers directory or a Hub id.

    Raises:
        ModelError: `model` is none of these, or the download failed.
    """
    if model in PRETRAINED_MODELS:
        return find_cached_model(PRETRAINED_MODELS[model].repo) or download_model(
            PRETRAINED_MODELS[model].repo
        )
    path = Path(model).expanduser()
    if (path / MODEL_INDEX_FILE).is_file():
        return path
    if path.exists():
        hint = "; to run a single file in it, name that file" if path.is_dir() else ""
        raise ModelError(
            f"cannot run the model {model}: it is not a diffusers directory with a {MODEL_INDEX_FILE}{hint}"
        )
    if path.suffix.lower() in WEIGHTS_FILE_SUFFIXES:
        raise ModelError(f"cannot run the model {model}: that file does not exist")
    # A path with an existing parent is treated as a mistyped directory and is never sent to the Hub.
    if not HUB_ID_PATTERN.fullmatch(model) or path.parent.exists():
        raise ModelError(
            f"cannot run the model {model}: "
            f"expected {', '.join(PRETRAINED_MODELS)}, atmosphere, pocket, a file, a directory or a Hub id"
        )
    return find_cached_model(model) or download_model(model)


def get_display_name(model: str) -> str:
    """Return the name of the file, directory or repository in a `--model` value."""
    path = Path(model).expanduser().absolute()
    is_snapshot = path.parent.name == "snapshots"  # models--OWNER--NAME/snapshots/COMMIT
    return path.parents[1].name.rpartition("--")[2] if is_snapshot else path.name


def read_model_family(index_path: Path) -> str:
    """Return the backbone family of the pipeline class named in the model_index.json at `index_path`."""
    try:
        return FAMILY_BY_PIPELINE_CLASS[json.loads(index_path.read_bytes())["_class_name"]]
    except (ValueError, KeyError, TypeError):
        raise ModelError(
            f"{index_path} names no FLUX.1, FLUX.2 klein or SDXL text-to-image pipeline"
        ) from None


def detect_weight_variant(files: Iterable[object]) -> str | None:
    """Return "fp16" if `files` includes half-precision weights, which halve the download, else None."""
    return "fp16" if any(re.search(r"\.fp16[-\w]*\.safetensors$", str(file)) for file in files) else None


def find_cached_model(repo_id: str) -> Path | None:
    """Return the cached directory of `repo_id` if it is complete, else None. Makes no network request."""
    index_path = try_to_load_from_cache(repo_id, MODEL_INDEX_FILE)
    if not isinstance(index_path, str):
        return None
    read_model_family(Path(index_path))
    variant = detect_weight_variant(Path(index_path).parent.glob("*/*"))
    try:
        directory = Path(
            DiffusionPipeline.download(repo_id, variant=variant, use_safetensors=True, local_files_only=True)
        )
    except (OSError, ValueError):
        return None
    # diffusers accepts a download that was interrupted before its file list was cached.
    components = json.loads(Path(index_path).read_bytes())
    weight_components = [
        name for name in components if name.startswith(WEIGHT_COMPONENT_PREFIXES) and components[name][0]
    ]
    return (
        directory
        if all(any((directory / name).glob("*.safetensors")) for name in weight_components)
        else None
    )


def download_model(repo_id: str) -> Path:
    """Download a pipeline's safetensors and configuration files, and return their directory.

    Shows progress bars and resumes an interrupted download. Also fetches the family's tiny preview decoder,
    if there is one.
    """
    with _translate_hub_errors(repo_id):
        variant = detect_weight_variant(file.rfilename for file in model_info(repo_id).siblings or ())
        family = read_model_family(Path(hf_hub_download(repo_id, MODEL_INDEX_FILE)))
        directory = DiffusionPipeline.download(repo_id, variant=variant, use_safetensors=True)
    _download_tiny_decoder(family)
    return Path(directory)


def find_cached_files(repo_id: str, patterns: list[str]) -> Path | None:
    """Return the cached directory of `repo_id` if it has the files of `patterns`. Makes no request."""
    try:
        directory = Path(snapshot_download(repo_id, allow_patterns=patterns, local_files_only=True))
    except OSError:
        return None
    # The library cannot tell that files are missing if the repository's file list is not cached.
    return directory if all(any(directory.glob(pattern)) for pattern in patterns) else None


def download_files(repo_id: str, patterns: list[str], purpose: str) -> Path:
    """Download the files of a pipeline that match `patterns`, and its family's tiny preview decoder.

    Args:
        repo_id: The pipeline's Hub id.
        patterns: Glob patterns, which must include MODEL_INDEX_FILE.
        purpose: Says why the files are needed. It starts the message of any ModelError.

    Returns:
        The directory of the repository in the cache.
    """
    with _translate_hub_errors(repo_id, f"{purpose}, but "):
        model_info(repo_id)  # offline, `snapshot_download` would return an incomplete directory
        directory = Path(snapshot_download(repo_id, allow_patterns=patterns))
    _download_tiny_decoder(read_model_family(directory / MODEL_INDEX_FILE))
    return directory


def _download_tiny_decoder(family: str) -> None:
    if family in TINY_DECODERS:
        with suppress(OSError, httpx.TransportError):  # previews fall back to a linear decoder
            snapshot_download(TINY_DECODERS[family], allow_patterns=TINY_DECODER_PATTERNS)


@contextmanager
def _translate_hub_errors(repo_id: str, prefix: str = "") -> Iterator[None]:
    """Convert a failed request in the block to a ModelError that starts with `prefix` and gives a remedy."""
    try:
        yield
        return
    except errors.GatedRepoError:
        cause = f"{repo_id} is gated: accept its licence on its Hugging Face page, then run `hf auth login`"
    except errors.RepositoryNotFoundError:
        cause = f"no directory or Hub model is named {repo_id}; for a private model, run `hf auth login`"
    except (errors.OfflineModeIsEnabled, errors.LocalEntryNotFoundError, httpx.TransportError):
        cause = (
            f"{repo_id} is not cached and the Hub is unreachable; "
            "go online, or set --model to a directory or pocket"
        )
    except errors.EntryNotFoundError:
        cause = (
            f"{repo_id} is not a diffusers pipeline: it has no {MODEL_INDEX_FILE}; "
            "if it holds single files, download one and give its path"
        )
    except (OSError, ValueError) as error:
        cause = f"cannot download {repo_id}: {format_error(error)}"
    raise ModelError(prefix + cause)
