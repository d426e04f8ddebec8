"""Line breaking: fits text to a width by wrapping, shrinking and truncating it."""

import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, islice, pairwise

import regex
from PIL.ImageFont import FreeTypeFont

from emospace_server.panels import fonts
from emospace_server.panels.fonts import Font
from emospace_server.panels.theme import MIN_FONT_SIZE, TextStyle

LINE_HEIGHT_RATIO = 1.3
ELLIPSIS = "…"

# The core of Unicode line breaking (UAX 14): break after a space or dash, or next to an ideograph;
# never after opening punctuation, nor before closing punctuation or a small kana.
LINE_BREAK_PATTERN = regex.compile(
    r"(?:(?<=[ \p{lb=ZW}\p{lb=BA}\p{lb=ID}。、，！？])|(?<=\w-)|(?=\p{lb=ID}|[「『（]))"  # noqa: RUF001
    r"(?<![\p{lb=OP}\p{lb=GL}\p{lb=ZWJ}])"
    r"(?![ \p{lb=CL}\p{lb=CP}\p{lb=EX}\p{lb=IS}\p{lb=NS}\p{lb=CJ}\p{lb=CM}\p{lb=GL}\p{lb=ZWJ}])"
)
GRAPHEME_PATTERN = regex.compile(r"\X")
RTL_PATTERN = regex.compile(r"\P{bc=L}*?[\p{bc=R}\p{bc=AL}]")
# Thai, Lao, Khmer, Burmese: word boundaries need a dictionary.
UNSPACED_SCRIPT_PATTERN = regex.compile(r"\p{lb=SA}")
BLANK_PATTERN = regex.compile(r"[ \p{Cc}\p{Cs}]+")
# No language uses more than 8 combining marks on a letter.
EXCESS_MARKS_PATTERN = regex.compile(r"(?<=\p{M}{8})\p{M}+")


@dataclass(frozen=True)
class TextBlock:
    """Wrapped text. `width` is its widest line in pixels, and `truncated` text ends in an ellipsis."""

    lines: tuple[str, ...]
    font: Font
    style: TextStyle
    width: float
    rtl: bool
    truncated: bool
    has_broken_word: bool

    @property
    def leading(self) -> int:
        """The distance between baselines, in pixels."""
        return round(self.style.size * LINE_HEIGHT_RATIO)

    @property
    def height(self) -> int:
        return self.leading * len(self.lines)


def is_rtl(text: str) -> bool:
    """Return whether the first strongly directional character of `text` is right-to-left."""
    return bool(RTL_PATTERN.match(text))


@lru_cache(maxsize=1024)
def typeset_text(text: str, font: Font, style: TextStyle, width: float, max_lines: int) -> TextBlock:
    """Fit `text` into `max_lines` lines of `width` pixels.

    The text is wrapped, then shrunk in 2-pixel steps, and at `MIN_FONT_SIZE` truncated with an ellipsis.
    """
    for size in range(style.size, MIN_FONT_SIZE - 1, -2):
        block = _create_block(text, font, replace(style, size=size), width, max_lines)
        if not (block.truncated or block.has_broken_word):
            break
    return block


def _create_block(text: str, font: Font, style: TextStyle, width: float, max_lines: int) -> TextBlock:
    measurer = TextMeasurer(font, style, width)
    wrapped = (line for paragraph in text.splitlines() for line in measurer.wrap_paragraph(paragraph))
    wrapped_lines = list(islice(wrapped, max_lines + 1))
    lines = [line for line, _ in wrapped_lines[:max_lines]]
    if truncated := len(wrapped_lines) > max_lines:
        last_line = lines[-1]
        lines[-1] = (
            last_line[
                : measurer.find_last_fitting_end(last_line, _find_grapheme_ends(last_line), ELLIPSIS)
            ].rstrip()
            + ELLIPSIS
        )
    max_width = max((_measure_width(measurer.face, line) for line in lines), default=0)
    return TextBlock(
        tuple(lines),
        font,
        style,
        max_width,
        is_rtl(text),
        truncated,
        any(breaks_word for _, breaks_word in wrapped_lines),
    )


def normalize_text(text: str) -> str:
    """Normalize `text` to NFC, collapse spaces and control characters, and drop excess combining marks."""
    text = unicodedata.normalize("NFC", EXCESS_MARKS_PATTERN.sub("", text))
    return "\n".join(BLANK_PATTERN.sub(" ", line).strip() for line in text.splitlines()).strip()


def _find_grapheme_ends(text: str) -> list[int]:
    return [match.end() for match in GRAPHEME_PATTERN.finditer(text)]


@lru_cache(maxsize=4096)
def _measure_width(face: FreeTypeFont, text: str) -> float:
    return face.getlength(text)


class TextMeasurer:
    """Measures and wraps text in one font and style against a `width` in pixels."""

    def __init__(self, font: Font, style: TextStyle, width: float) -> None:
        self.face = fonts.get_font_face(font, style.size, style.weight)
        self.width = width
        self.max_characters = int(width / style.size * 5) + 8  # bounds the cost of measuring a line

    def find_last_fitting_end(self, text: str, ends: list[int], suffix: str = "") -> int:
        """Return the last offset in `ends` at which `text[:end]` plus `suffix` fits, or 0.

        Shaping a line is slow, so the search starts from an estimate that sums the segments' widths.
        """
        segment_widths = (_measure_width(self.face, text[start:end]) for start, end in pairwise([0, *ends]))
        count = bisect_right(list(accumulate(segment_widths)), self.width) + 1
        fitting_ends = (end for end in reversed(ends[:count]) if self.fits_line(text[:end].rstrip() + suffix))
        return next(fitting_ends, 0)

    def fits_line(self, line: str) -> bool:
        """Return whether `line` fits without wrapping."""
        return len(line) <= self.max_characters and _measure_width(self.face, line) <= self.width

    def wrap_paragraph(self, text: str) -> Iterator[tuple[str, bool]]:
        """Yield each line of `text`, and whether it ends inside a word."""
        while not self.fits_line(text):
            head = text[: self.max_characters]
            end = self.find_last_fitting_end(
                head,
                [match.end() for match in LINE_BREAK_PATTERN.finditer(head) if 0 < match.end() < len(head)],
            )
            breaks_word = not end and not UNSPACED_SCRIPT_PATTERN.search(head)
            end = end or self.find_last_fitting_end(head, _find_grapheme_ends(head)) or 1
            yield text[:end].rstrip(), breaks_word
            if not (text := text[end:].lstrip()):
                return
        yield text, False
