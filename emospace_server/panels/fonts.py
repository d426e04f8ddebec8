"""Font loading, selection and glyph coverage checks."""

import unicodedata
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import fontpkg
import regex
from fontTools.ttLib import TTFont, TTLibError
from PIL import ImageFont, features

from emospace_server.errors import InputError

INVISIBLE_PATTERN = regex.compile(r"[\s\p{Default_Ignorable_Code_Point}]")
CJK_PATTERN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Hangul}ー]")
# Other scripts join, stack or run right to left, and render incorrectly without a text shaper.
SHAPED_SCRIPT_PATTERN = regex.compile(
    r"[^\p{Common}\p{Inherited}\p{Unknown}\p{Latin}\p{Greek}\p{Cyrillic}\p{Armenian}\p{Georgian}"
    r"\p{Ethiopic}\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Hangul}]"
)


@dataclass(frozen=True, eq=False)
class Font:
    """A font file with its character coverage and variation axes."""

    path: Path
    characters: frozenset[str]
    axes: tuple[tuple[str, float, float, float], ...]  # tag, minimum, default, maximum

    def find_missing_glyphs(self, text: str) -> list[str]:
        """Return the distinct visible characters of `text` that have no glyph, in order of appearance."""
        return [
            character
            for character in dict.fromkeys(text)
            if character not in self.characters and not INVISIBLE_PATTERN.match(character)
        ]

    def replace_missing_glyphs(self, text: str) -> str:
        """Return `text` with each character that has no glyph replaced by □."""
        return text.translate(dict.fromkeys(map(ord, self.find_missing_glyphs(text)), "□"))


@cache
def load_font(path: Path) -> Font:
    """Load the first face of the font file at `path`, or raise `InputError` if it is unreadable."""
    try:
        ImageFont.FreeTypeFont(path)
        with TTFont(path, fontNumber=0, lazy=True) as file:
            axes = file["fvar"].axes if "fvar" in file else []
            return Font(
                path,
                frozenset(map(chr, file.getBestCmap() or ())),
                tuple((axis.axisTag, axis.minValue, axis.defaultValue, axis.maxValue) for axis in axes),
            )
    except (OSError, TTLibError) as error:
        raise InputError(f"{path} cannot be read as a TrueType or OpenType font: {error}") from error


@cache
def load_default_font() -> Font:
    """Load the bundled Inter font."""
    return load_font(fontpkg.path("Inter"))


@lru_cache(maxsize=64)
def get_font_face(font: Font, size: int, weight: int) -> ImageFont.FreeTypeFont:
    """Return a FreeType face at `size` pixels, with `weight` clamped to the font's `wght` axis if any."""
    face = ImageFont.FreeTypeFont(font.path, size)
    if font.axes:
        face.set_variation_by_axes(
            [
                min(max(weight, minimum), maximum) if tag == "wght" else axis_default
                for tag, minimum, axis_default, maximum in font.axes
            ]
        )
    return face


def select_font(text: str, custom_font: Font | None) -> Font:
    """Return `custom_font`, unless it is None or the default font covers more of `text`."""
    return (
        min((custom_font, load_default_font()), key=lambda font: len(font.find_missing_glyphs(text)))
        if custom_font
        else load_default_font()
    )


def find_rendering_error(text: str, font: Font) -> str | None:
    """Return a message explaining why `font` cannot render `text` correctly, or None if it can."""
    if missing := font.find_missing_glyphs(text):
        character = _describe_character(missing[0])
        return f"the font {font.path.name} has no {character}; specify a font that contains this glyph"
    if (shaped_match := SHAPED_SCRIPT_PATTERN.search(text)) and not features.check("raqm"):
        character = _describe_character(shaped_match[0])
        return f"{character} needs Pillow's raqm layout; install the FriBiDi library to enable it"
    return None


def find_font_advice(text: str, font_path: Path | None) -> str | None:
    """Return a sentence that names the font or the library that the letters of `text` need, if any."""
    if text.isascii():
        return None
    font = select_font(text, load_font(font_path) if font_path else None)
    letters = "".join(filter(str.isalpha, unicodedata.normalize("NFKC", text)))
    if missing := font.find_missing_glyphs(letters):
        script = unicodedata.name(missing[0], "CJK").split()[0]  # the default is for unnamed ideographs
        family = "CJK" if CJK_PATTERN.match(missing[0]) else script.title()
        return f"To show this text, start the server with --font and the file of Noto Sans {family}."
    return find_rendering_error(letters, font)


def _describe_character(character: str) -> str:
    return f"{character!r} (U+{ord(character):04X})"
