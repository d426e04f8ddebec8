"""The evaluation protocol: each method renders each scene under the eight emotions. Does not import torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from emospace_server import ASSETS
from emospace_server.core.config import AblatedComponent, RenderConfig
from emospace_server.emotion.descriptors import PARENTS
from emospace_server.errors import InputError
from emospace_server.recipe import MAX_SEED, Recipe
from emospace_server.training.labeled_images import find_images

OPENAI_CLIP = "ViT-L-14-quickgelu:openai"
EMOTION_PROMPT_TEMPLATE = "a picture that evokes {}"
EMOTION_WORDS = {
    "amusement": ("amusement", "joy", "playfulness", "whimsy"),
    "awe": ("awe", "wonder", "reverence", "majesty"),
    "contentment": ("contentment", "serenity", "coziness", "nostalgia"),
    "excitement": ("excitement", "thrill", "anticipation", "triumph"),
    "anger": ("anger", "rage", "frustration", "resentment"),
    "disgust": ("disgust", "revulsion", "nausea", "contempt"),
    "fear": ("fear", "dread", "panic", "anxiety"),
    "sadness": ("sadness", "grief", "loneliness", "melancholy"),
}
ALL_EMOTION_WORDS = tuple(word for parent in PARENTS for word in EMOTION_WORDS[parent])
WORDS_PER_PARENT = len(ALL_EMOTION_WORDS) // len(PARENTS)
ABLATED_PARTS: dict[str, AblatedComponent] = {
    "untrained": "training",
    "static": "adaptation",
    "no-agm": "agm",
    "no-tokens": "tokens",
    "no-pooled": "pooled",
    "no-experts": "experts",
}
ABLATION_DESCRIPTIONS = {
    "no-ipr": "no refined prompt",
    "no-pcs": "the prompt alone, with no steering",
    "no-agm": "no Affect-Grounded Modulation",
    "static": "prototypes that do not adapt to the mood",
    "untrained": "untrained steering",
    "no-tokens": "no token pathway",
    "no-pooled": "no pooled pathway",
    "no-experts": "no LoRA experts",
    "no-lora": "none of the given LoRAs",
}


@dataclass(frozen=True)
class EvaluatorConfig:
    """The evaluators to load. Each field corresponds to an option of `emospace evaluate`."""

    clip: str | None = None  # a model name or "off"; None uses OpenAI's model if it loads
    lpips: bool = True
    aesthetics: Path | None = None
    aesthetics_clip: str = OPENAI_CLIP
    rated_directory: Path | None = None
    labeled_directory: Path | None = None


@dataclass(frozen=True)
class EvaluationScene:
    """A text prompt or a photo. The field names are keys in report.json."""

    title: str
    image: str | None = None  # digest of a photo; if None, the title is the prompt


@dataclass(frozen=True)
class EvaluationCase:
    """One scene under one emotion, which every method renders."""

    name: str  # file name without the suffix
    scene: EvaluationScene
    parent: str
    recipe: Recipe


@dataclass(frozen=True)
class EvaluationMethod:
    """The full method with a set of ablations applied, or another backbone that gets only its prompts."""

    ablations: tuple[str, ...] = ()
    baseline_model: str | None = None  # that backbone, as `--model` names one

    @classmethod
    def from_name(cls, name: str) -> "EvaluationMethod":
        """Parse "full", or ablation names joined by "+", ignoring case and order."""
        requested = {ablation.strip() for ablation in name.lower().split("+")} - {"full"}
        if unknown := requested - ABLATION_DESCRIPTIONS.keys():
            raise InputError(
                f"unknown --method {min(unknown)[:40]!r}; "
                f"expected full, or any of these joined by +: {', '.join(ABLATION_DESCRIPTIONS)}"
            )
        return cls(tuple(ablation for ablation in ABLATION_DESCRIPTIONS if ablation in requested))

    def without_refinement(self) -> "EvaluationMethod":
        """Return this method with the ablation "no-ipr"."""
        return replace(self, ablations=self.from_name("+".join([*self.ablations, "no-ipr"])).ablations)

    @property
    def name(self) -> str:
        if self.baseline_model:
            return Path(self.baseline_model).name + "+ipr" * self.is_refined
        return "+".join(self.ablations) or "full"

    def describe(self, has_trained_steering: bool) -> str:
        """Return the method's description in the report. The argument is about the unablated model."""
        is_untrained = self.is_steered and not has_trained_steering
        if not self.ablations:
            return f"{'untrained' if is_untrained else 'trained'} steering and a refined prompt"
        ablations = dict.fromkeys([*self.ablations, *["untrained"] * is_untrained])
        return "; ".join(ABLATION_DESCRIPTIONS[ablation] for ablation in ablations)

    @property
    def is_refined(self) -> bool:
        return "no-ipr" not in self.ablations

    @property
    def is_steered(self) -> bool:
        return "no-pcs" not in self.ablations

    def get_config(self, base_config: RenderConfig) -> RenderConfig:
        """Return `base_config` with this method's ablations applied.

        Refinement is off, because all methods receive the same refined prompts. So are lossy speedups.
        """
        if self.baseline_model:
            base_config = replace(
                base_config, model=self.baseline_model, steering=None, loras=(), control=None, guidance=None
            )
        without = base_config.without | {
            ABLATED_PARTS[ablation] for ablation in self.ablations if ablation in ABLATED_PARTS
        }
        config = replace(base_config, loras=(), control=None) if "no-lora" in self.ablations else base_config
        return replace(config.to_lossless(), without=without, refine="off")

    def get_recipe(self, case: EvaluationCase) -> Recipe:
        """Return the recipe of `case` with this method's ablations applied."""
        return case.recipe.with_changes(
            steered=self.is_steered, prompt=case.recipe.prompt if self.is_refined else ""
        )


def get_default_methods(config: RenderConfig) -> list[EvaluationMethod]:
    """Return the methods of the paper's Table III, and static prototypes.

    "no-agm" is included only with a steering checkpoint or a LoRA, because AGM has no effect otherwise.
    """
    names = ["full", "no-ipr", "no-pcs"]
    if config.steering or config.loras:
        names.append("no-agm")
    return [EvaluationMethod.from_name(name) for name in (*names, "static")]


def load_scene_prompts() -> list[str]:
    """Return the 25 bundled scene prompts."""
    return (ASSETS / "evaluation" / "scenes.txt").read_text(encoding="utf-8").splitlines()


def create_cases(scenes: Sequence[EvaluationScene], seed: int) -> list[EvaluationCase]:
    """Return eight cases per scene, which share a seed. Each parent's words rotate from scene to scene."""
    cases = []
    for scene_index, scene in enumerate(scenes):
        for parent_index, parent in enumerate(PARENTS):
            recipe = Recipe(
                scene="" if scene.image else scene.title,
                image=scene.image,
                mood=EMOTION_WORDS[parent][(scene_index + parent_index) % WORDS_PER_PARENT],
                seed=(seed + scene_index) % (MAX_SEED + 1),
            )
            cases.append(EvaluationCase(f"{scene_index + 1:02}-{parent}", scene, parent, recipe))
    return cases


def find_baseline_files(directory: Path, cases: Sequence[EvaluationCase]) -> list[Path]:
    """Return the baseline's image for each case, matching file stems in any image format and letter case."""
    paths_by_name: dict[str, list[Path]] = {case.name: [] for case in cases}
    for path in find_images(directory):
        paths_by_name.get(path.stem.lower(), []).append(path)
    if missing := [name for name, paths in paths_by_name.items() if not paths]:
        raise InputError(
            f"{directory} lacks {len(missing)} of the {len(cases)} images, such as {missing[0]}; "
            "--prompts-only lists them"
        )
    if duplicates := [name for name, paths in paths_by_name.items() if len(paths) > 1]:
        raise InputError(f"{directory} contains more than one image named {duplicates[0]}")
    return [path for (path,) in paths_by_name.values()]
