"""The Ray actor that holds one model on one GPU or core. It shares no file system with the driver."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path, PurePath, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any, cast

import ray
from PIL.Image import Image

from emospace_server.backbones.lora_spec import LoraSpec
from emospace_server.core.config import RenderConfig
from emospace_server.core.renderer import Frame, FrameEncoder, ImageLoader, RendererInfo
from emospace_server.engine.local import LocalRenderer
from emospace_server.recipe import Recipe

ImageRefs = dict[str, Any]  # Ray object references by image digest; an image is transferred only when read
RendererFactory = Callable[[RenderConfig, ImageLoader], LocalRenderer]


@dataclass(frozen=True)
class WorkerPayload:
    """A config together with the files that it names, so that a worker can load the same model."""

    config: RenderConfig  # its paths are keys of `files`
    files: dict[str, bytes]

    @classmethod
    def from_config(cls, config: RenderConfig, model_files: Sequence[Path] = ()) -> "WorkerPayload":
        """Read the files that `config` names.

        Args:
            config: The driver's model options.
            model_files: The model's own files, if it is small enough to send. Otherwise each worker downloads
                the model, or reads its file or directory at the same absolute path.
        """
        files: dict[str, bytes] = {}

        def add_file(path: Path, directory: str) -> PurePath:
            files[f"{directory}/{path.name}"] = path.read_bytes()
            return PurePosixPath(directory, path.name)  # can be unpickled on any operating system

        loras = []
        for index, lora_spec in enumerate(config.loras):
            lora = LoraSpec.parse(lora_spec)
            lora.read_weights()  # validate here, so that an error names the user's own path
            # The source's name is kept, because it can identify a panorama LoRA.
            lora_path = add_file(lora.path, f"lora{index}/{lora.source_name}".rstrip("/"))
            loras.append(f"{lora_path}:{lora.scale}:{lora.projection or ''}".removesuffix(":"))
        paths: dict[str, Any] = {
            name: add_file(path, name)
            for name in ("steering", "space", "control")
            if (path := vars(config)[name])
        }
        for path in model_files:
            add_file(path, "model")
        model_path = Path(config.model).expanduser()
        if model_path.is_file() or (model_path / "model_index.json").is_file():
            paths["model"] = str(model_path.absolute())
        if config.refine not in (None, "off"):  # the driver refines, and the workers receive its prompts
            config = replace(config, features=config.features | {"prompt"})
        return cls(replace(config, loras=tuple(loras), refine="off", ray=None, **paths), files)

    def unpack_files(self, directory: Path) -> RenderConfig:
        """Write the files below `directory`, and return the config with its paths pointing at them."""
        for name, data in self.files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(data)
        paths: dict[str, Any] = {
            name: directory / path for name, path in vars(self.config).items() if isinstance(path, PurePath)
        }
        if (directory / "model").exists():
            paths["model"] = str(directory / "model")
        loras = tuple(f"{directory}/{lora_spec}" for lora_spec in self.config.loras)
        return replace(self.config, loras=loras, **paths)


class RenderWorker:
    """Runs one render at a time. It advances only on `render_next_frame`, so an abandoned render stops."""

    _renderer: LocalRenderer
    _image_refs: ImageRefs
    _frames: Generator[Frame] | None = None

    def get_version(self) -> str:
        """Return this machine's EmoSpace version."""
        return version("emospace")

    def load_model(self, payload: WorkerPayload, create_renderer: RendererFactory) -> RendererInfo:
        """Load the model of `payload` with `create_renderer`."""
        with TemporaryDirectory(ignore_cleanup_errors=True) as directory:  # Windows locks a mapped file
            self._renderer = create_renderer(payload.unpack_files(Path(directory)), self._fetch_image)
        return self._renderer.info

    def start_render(self, recipe: Recipe, image_refs: ImageRefs) -> Frame:
        """Start the final of `recipe`, and return its first frame."""
        self._begin_request(image_refs)
        self._frames = self._renderer.render(recipe)
        return self.render_next_frame()

    def render_next_frame(self) -> Frame:
        """Advance the current render by one frame."""
        assert self._frames
        return next(self._frames)

    def render_file(
        self, recipe: Recipe, image_refs: ImageRefs, encode: FrameEncoder
    ) -> tuple[Recipe, tuple[str, ...], bytes]:
        """Render and encode the final of `recipe`. Returns its completed recipe, notes and file contents."""
        self._begin_request(image_refs)
        file = self._renderer.render_file(recipe, encode)
        return file.recipe, file.notes, file.get_bytes()

    def get_source_view(self, recipe: Recipe, image_refs: ImageRefs) -> tuple[Image, str]:
        """Return the source image of `recipe` and its note. It is cached after a final of the same scene."""
        from emospace_server.pipelines.diffusion.pipeline import DiffusionPipeline
        from emospace_server.pipelines.sources import Coverage

        self._begin_request(image_refs)
        assert isinstance(self._renderer.pipeline, DiffusionPipeline)
        source = self._renderer.pipeline.get_source(recipe)
        return source.get_view(Coverage.from_recipe(recipe)), source.note

    def _begin_request(self, image_refs: ImageRefs) -> None:
        if self._frames:
            self._frames.close()
        self._image_refs = image_refs

    def _fetch_image(self, digest: str) -> bytes:
        return cast(bytes, ray.get(self._image_refs[digest]))
