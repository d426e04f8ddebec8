"""The recipe, which holds everything that affects an image, and the rules for editing one."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)

from emospace_server.atmosphere import OptionalOverrides, merge_overrides
from emospace_server.utils.frozen_model import FrozenModel

MAX_TEXT_LENGTH = 2000  # characters; more than any supported text encoder reads
MAX_INTENSITY = 1.5
MAX_SEED = 2**32 - 1  # exactly representable in JavaScript and C#
DEFAULT_KEEP_LAYOUT = 0.7
SCENE_LIBRARY_VERSION = 3
VERSION_1_FIELDS = {"scene", "mood", "intensity", "seed", "image", "model"}  # what release 0.1 stored
PROJECTION_FIELDS = ("projection", "fov")  # they describe the image, so changing the image resets them
LAYOUT_FIELDS = {"scene", "image", "seed", *PROJECTION_FIELDS}  # changing one generates a new source image
PROMPT_FIELDS = {"scene", "image", "mood"}  # changing one invalidates a refined or vetoed prompt

Tier = Literal["live", "final"]  # a fast approximation while a control moves, or the full render
Projection = Literal["equirect", "cylinder", "flat", "cubemap", "stereo-tb", "stereo-sbs"]
UserText = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_TEXT_LENGTH)]
PromptText = Annotated[
    str, StringConstraints(max_length=2 * MAX_TEXT_LENGTH)
]  # a scene, and what refinement adds
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
FOV_PATTERN = re.compile(r"(\d+(?:\.\d+)?)°?(?:\s*(?:[x×*]|by)\s*(\d+(?:\.\d+)?)°?)?", re.IGNORECASE)


class Point(FrozenModel):
    """A mood as a place on the valence-arousal pad."""

    valence: float = Field(ge=-1, le=1)
    arousal: float = Field(ge=-1, le=1)


def _get_mood_tag(mood: Any) -> str:
    return "text" if isinstance(mood, str) else "point"


Mood = Annotated[
    Annotated[UserText, Tag("text")] | Annotated[Point, Tag("point")], Discriminator(_get_mood_tag)
]


class Origin(FrozenModel):
    """What made a backbone's first final of a scene, which every later mood of it starts from."""

    mood: Mood
    intensity: float = Field(ge=0, le=MAX_INTENSITY)
    prompt: PromptText | None = None
    full_sphere: bool = False


class InputFov(FrozenModel):
    """Degrees that an input image spans. Without `vertical`, the image's aspect ratio determines it."""

    horizontal: float
    vertical: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _parse_shorthand(cls, value: Any) -> Any:
        """Accept "360x180", "360", (360, 180), 360 and a `FieldOfView`."""
        if isinstance(value, dict | FrozenModel):
            return dict(value)
        text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value).strip()
        if not (match := FOV_PATTERN.fullmatch(text)):
            raise ValueError(f"expected WIDTHxHEIGHT or WIDTH in degrees, such as 360x90, got {value!r:.40}")
        return {"horizontal": match[1], "vertical": match[2]}

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if not (1 <= self.horizontal <= 360 and (self.vertical is None or 1 <= self.vertical <= 180)):
            raise ValueError(f"expected 1 to 360 degrees wide and 1 to 180 degrees high, got {self}")
        return self

    @property
    def allows_sphere(self) -> bool:
        """Whether a whole sphere has these angles."""
        return self.horizontal == 360 and self.vertical in (None, 180)

    def __str__(self) -> str:
        return "x".join(f"{degrees:g}" for degrees in (self.horizontal, self.vertical) if degrees is not None)


class ProjectionOverride(FrozenModel):
    """The user's statement of how an image maps to the sphere. A field that is None is detected."""

    projection: Projection | None = None
    fov: InputFov | None = None

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if not (fov := self.fov):
            return self
        if self.projection == "cubemap" and not fov.allows_sphere:
            raise ValueError(f"projection cubemap always spans 360x180, got fov {fov}; omit fov")
        if self.projection == "flat" and max(fov.horizontal, fov.vertical or 0) >= 180:
            raise ValueError(f"projection flat spans less than 180 degrees, got fov {fov}; use cylinder")
        if self.projection == "cylinder" and fov.vertical == 180:
            raise ValueError(
                f"projection cylinder is less than 180 degrees high, got fov {fov}; use equirect"
            )
        return self


def _is_none(value: object) -> bool:
    return value is None


class Recipe(FrozenModel):
    """The request, the cache key, the history entry and the PNG's metadata."""

    scene: UserText = ""
    mood: Mood
    intensity: float = Field(default=1.0, ge=0, le=MAX_INTENSITY)
    seed: int = Field(default=0, ge=0, le=MAX_SEED)
    image: Digest | None = Field(default=None, description="SHA-256 of the user's own picture")
    model: str = "pocket"
    prompt: PromptText | None = Field(default=None, description="The refined prompt; empty if it was vetoed")
    steered: bool = Field(default=True, description="False for a baseline, made from the prompt alone")
    origin: Origin | None = None
    keep_layout: float = Field(default=DEFAULT_KEEP_LAYOUT, ge=0, le=1)
    full_sphere: bool = False
    sharp: bool = Field(default=False, description="At the anchor's own size, or upscaled")
    library: int = Field(
        default=SCENE_LIBRARY_VERSION,
        ge=1,
        le=SCENE_LIBRARY_VERSION,
        description="The edition of the built-in scenes",
    )
    # Not serialized when None, because batch file names and frozen studies hash a recipe's JSON.
    projection: Projection | None = Field(
        default=None, exclude_if=_is_none, description="The projection of `image`; detected if absent"
    )
    fov: InputFov | None = Field(
        default=None, exclude_if=_is_none, description="The angles that `image` spans; detected if absent"
    )
    atmosphere: OptionalOverrides = Field(
        default=None, exclude_if=_is_none, description="Parameters that the user set, which override the mood"
    )

    @model_validator(mode="before")
    @classmethod
    def _migrate_version_1(cls, fields: Any, info: ValidationInfo) -> Any:
        is_version_1 = info.mode == "json" and isinstance(fields, dict) and fields.keys() == VERSION_1_FIELDS
        return fields | {"library": 1} if is_version_1 else fields

    @field_validator("mood")
    @classmethod
    def _validate_mood(cls, mood: str | Point) -> str | Point:
        if mood == "":
            raise ValueError('it is empty; say how the place should feel, such as "quiet dread"')
        return mood

    @model_validator(mode="after")
    def _validate_projection(self) -> Self:
        for name, value in self.projection_override:
            if value and not self.image:
                raise ValueError(f"{name} {value} describes an input image, but there is none; add the image")
        return self

    @property
    def projection_override(self) -> ProjectionOverride:
        """The `projection` and `fov` of `image`."""
        return ProjectionOverride(projection=self.projection, fov=self.fov)

    @property
    def has_own_source(self) -> bool:
        """Whether it determines its source image: the user's image, or the final that `origin` describes."""
        return bool(self.image or self.origin)

    @property
    def is_at_origin(self) -> bool:
        """Whether it requests the scene's first final again."""
        origin = self.origin
        if self.image or not origin or (origin.mood, origin.intensity) != (self.mood, self.intensity):
            return False
        return self.prompt is None or self.prompt == (origin.prompt or "")

    @property
    def defines_source(self) -> bool:
        """Whether its final, on a model that generates scenes, is the scene's source image itself."""
        return not self.has_own_source or self.is_at_origin

    def get_prompt_suffix(self, mood_name: str) -> str:
        """Return what `prompt` appends to `scene`.

        If that is empty, an unsteered baseline falls back to its mood's text, or to `mood_name` for a point.
        """
        suffix = (self.prompt or "").removeprefix(self.scene).strip(" ,.")
        if suffix or self.steered:
            return suffix
        return self.mood if isinstance(self.mood, str) else mood_name

    def to_origin(self) -> Origin:
        """Return the `origin` for later recipes of the scene that this recipe generated."""
        return Origin(
            mood=self.mood, intensity=self.intensity, prompt=self.prompt, full_sphere=self.full_sphere
        )

    def with_changes(self, **changes: object) -> "Recipe":
        """Return a validated copy with `changes`.

        A new scene selects from the current scene library. A new image resets `projection` and `fov`, and a
        new `projection` resets `fov`, unless `changes` sets them.
        """
        if changes and all(vars(self).get(name, ...) is value for name, value in changes.items()):
            return self  # a live frame's edit resets several fields that are already unset
        library = {"library": SCENE_LIBRARY_VERSION} if changes.get("scene", self.scene) != self.scene else {}
        reset: dict[str, None] = {}
        if changes.get("image", self.image) != self.image:
            reset = dict.fromkeys(PROJECTION_FIELDS)
        elif changes.get("projection", self.projection) != self.projection:
            reset = {"fov": None}
        return Recipe.model_validate(dict(self) | library | reset | changes)

    def remix(self, **changes: object) -> "Recipe":
        """Edit the recipe of a rendered image, as the API and the CLI do. `changes` override the rules."""
        changes = _merge_atmosphere(self, changes)
        recipe = self.with_changes(**changes)
        changed = self.diff_fields(recipe)
        origin = _inherit_origin(self, recipe) if model_generates_scenes(self.model) else None
        prompt = None if changed & PROMPT_FIELDS else self.prompt
        return recipe.with_changes(**({"origin": origin, "prompt": prompt} | changes))

    def remove_diffusion_fields(self) -> "Recipe":
        """Return a copy without the fields that a model that renders an atmosphere does not read."""
        return self.model_copy(update={"prompt": None, "steered": True, "origin": None})

    def diff_fields(self, other: "Recipe") -> set[str]:
        """Return the names of the fields in which `other` differs."""
        return {name for name, value in self if getattr(other, name) != value}


def model_generates_scenes(model_id: str) -> bool:
    """Return `RendererInfo.generates_scenes` for a stored `Recipe.model`, without loading that model."""
    return not (is_rehearsal_model(model_id) or model_renders_atmosphere(model_id))


def model_renders_atmosphere(model_id: str) -> bool:
    """Return `RendererInfo.renders_atmosphere` for a stored `Recipe.model`, without loading that model."""
    return model_id.startswith("atmosphere") or model_uses_image_service(model_id)


def model_uses_image_service(model_id: str) -> bool:
    """Return whether a stored `Recipe.model` requested its scenes from an image API."""
    return model_id.startswith("openai:")


def is_rehearsal_model(model_id: str) -> bool:
    """Return whether a stored `Recipe.model` only substitutes for the paper's backbones in a study."""
    return model_id.startswith("pocket")


def apply_edit(
    current: Recipe, changes: dict[str, Any], tier: Tier, last_take: Recipe | None, *, generates_scenes: bool
) -> Recipe:
    """Edit the recipe of an interactive session, resetting the fields that `changes` invalidate.

    Args:
        current: The session's recipe, which may not have been rendered yet.
        changes: The fields that the author changed.
        tier: "live" while a control is moving.
        last_take: The recipe of the session's current take, if the loaded model rendered it.
        generates_scenes: `RendererInfo.generates_scenes` of the loaded model.
    """
    recipe = current.with_changes(**_merge_atmosphere(current, changes))
    if changes.get("scene"):
        recipe = recipe.with_changes(image=None)
    changed = current.diff_fields(recipe)
    if changed & PROMPT_FIELDS:
        recipe = recipe.with_changes(prompt=None)
    if changed - {"sharp"} or tier == "live":  # upscaling is slow, so it is requested for each take
        recipe = recipe.with_changes(sharp=False)
    regenerates_source = changed & LAYOUT_FIELDS or ("prompt" in changed and current.defines_source)
    if not generates_scenes or recipe.image or regenerates_source:
        return recipe.with_changes(origin=None)
    origin = recipe.origin or (_inherit_origin(last_take, recipe) if last_take else None)
    recipe = recipe.with_changes(origin=origin)
    if origin and recipe.is_at_origin and recipe.full_sphere == origin.full_sphere and tier == "final":
        return recipe.with_changes(
            origin=None, prompt=origin.prompt
        )  # identical to the first take, not a duplicate
    return recipe


def _merge_atmosphere(recipe: Recipe, changes: dict[str, Any]) -> dict[str, Any]:
    """Return `changes` with the overrides of `recipe` that its `atmosphere` does not name."""
    if "atmosphere" not in changes:
        return changes
    return changes | {"atmosphere": merge_overrides(recipe.atmosphere, changes["atmosphere"])}


def _inherit_origin(rendered: Recipe, edited: Recipe) -> Origin | None:
    """Return the origin for `edited`, if it has the same generated source image as `rendered`."""
    if rendered.image or rendered.diff_fields(edited) & LAYOUT_FIELDS:
        return None
    return rendered.origin or rendered.to_origin()
