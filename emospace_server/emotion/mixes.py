"""Parsing of weighted mixes such as "awe:0.7, dread:0.3", and their detection in ordinary text."""

import math
import re
from collections.abc import Container, Sequence

from emospace_server.emotion.descriptors import get_descriptor_indices
from emospace_server.emotion.dictionaries import WORD_PATTERN, get_mood_words
from emospace_server.emotion.normalization import normalize_text, split_passages, validate_text
from emospace_server.errors import InputError
from emospace_server.recipe import MAX_TEXT_LENGTH, Point

_NUMBER = r"[-−]?(?:(?:\d+(?:[.,]\d+)?|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_WEIGHT = re.compile(
    rf"""(
      (?<!\d)[:=]\s*\+?{_NUMBER}(?:\s*%)?(?![\w%]|[:.,]\d|\s*[ap]\.?m\b)  # awe: 0.7, but no clock time
    | (?<![\w.]){_NUMBER}\s*%                                             # 70% awe
    | (?<![\w.,])[-−]?[01][.,]\d+(?![\w%]|[:.,]\d)                        # awe 0.7
    )""",
    re.IGNORECASE | re.VERBOSE,
)
# awe 70; 3 parts awe; awe 7/10
_BARE_WEIGHT = re.compile(
    r"((?:(?<= )-)?(?<![a-z\d_])\d+(?:\.\d+)?)(?: parts?|/100?)?(?![a-z\d_])", re.IGNORECASE
)
_MAX_BARE_WEIGHT = 100  # a larger number is a year or a count
_PREPOSITIONS = {"at", "by", "for", "from", "in", "of", "on", "since", "till", "to", "until"}  # sunset at 7
_NUMBER_WORDS = dict(
    enumerate(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"])
) | {
    15: "fifteen",
    **dict(
        zip(
            range(20, 100, 10),
            ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"],
            strict=True,
        )
    ),
}
_NUMBERS_BY_WORD = {word: number for number, word in _NUMBER_WORDS.items()}
_NUMBER_WORD = f"(?:{'|'.join(_NUMBERS_BY_WORD)})"
_PERCENT = r"(?:per ?cent|prozent|por ci?ento|pour cent)\b"
_PUNCTUATION = " ,;.+&/|*()[]{}\"'"
_PART_SEPARATOR = re.compile(r"\s*(?:[,;+&/]|and\b)", re.IGNORECASE)
_CONJUNCTION = re.compile(r"^(?:and|with|plus|of)\s+|\s+(?:and|with|plus)$", re.IGNORECASE)
_QUOTED_PART = re.compile(r'"[^"]*"(?=\s*[:=])')  # "100% happy": 0.5
_SPOKEN_PERCENTAGE = re.compile(
    rf"{_QUOTED_PART.pattern}|\b(\d+|{_NUMBER_WORD}(?:[ -]{_NUMBER_WORD})?) {_PERCENT}",
    re.IGNORECASE | re.ASCII,
)
_WEIGHT_CHARACTERS = "0123456789:=%"
# In a quoted part, these characters are replaced by private-use ones while the weights are located.
_MASK_CHARACTERS = "".join(chr(0xE000 + index) for index in range(len(_WEIGHT_CHARACTERS)))
_MASK = str.maketrans(_WEIGHT_CHARACTERS, _MASK_CHARACTERS)
_UNMASK = str.maketrans(_MASK_CHARACTERS, _WEIGHT_CHARACTERS)


def split_mood(text: str) -> list[tuple[list[str], float]]:
    """Return (passages, weight) for each part of a mood. Raises InputError for an invalid mood."""
    text = normalize_text(text.strip()[:MAX_TEXT_LENGTH])
    validate_text(text)
    parts = parse_mix(text, get_descriptor_indices())
    for part, _ in parts:
        validate_text(part)
    return [(split_passages(part), fraction) for part, fraction in parts]


def validate_mood(mood: str | Point) -> None:
    """Raise the InputError that `Reader.read` would raise for `mood`, without loading a model."""
    if isinstance(mood, str):
        split_mood(mood)


def parse_mix(text: str, names: Container[str]) -> list[tuple[str, float]]:
    """Parse `text` into (mood, weight) pairs whose weights sum to 1. Ordinary text is a single part.

    Two or more parts that all have weights are a mix. Other text, such as "floor: -1", is a mix only if it
    starts with one of `names`; a final part without a weight then gets the remainder of 1. Bare numbers
    are weights unless they look like counts, times or years. A part in double quotes before its weight is
    literal.

    Raises:
        InputError: A weight is missing, negative or not finite, or all weights are zero.
    """
    masked_text = _QUOTED_PART.sub(lambda match: match[0].translate(_MASK), text)
    segments = _WEIGHT.split(_SPOKEN_PERCENTAGE.sub(_format_percentage, masked_text))
    if len(segments) == 1:
        return _parse_bare_weights(text, names) or [(text, 1.0)]
    moods, weights = _separate_moods_and_weights(segments)
    starts_with_name = moods[0].partition(":")[0].strip().lower() in names if moods else False
    has_unweighted_part = len(moods) > len(weights)
    is_mix = (
        (starts_with_name and bool(_PART_SEPARATOR.match(segments[-1])))
        if has_unweighted_part
        else (starts_with_name or len(moods) > 1)
    )
    if not (is_mix and all(moods)):
        return [(text, 1.0)]
    for mood in moods:
        if starts_with_name and ":" in mood:
            raise _create_missing_weight_error(mood.partition(":")[0])
    if has_unweighted_part:
        if sum(weights) >= 1:
            raise _create_missing_weight_error(moods[-1])
        weights.append(1 - sum(weights))
    return _normalize_weights([mood.translate(_UNMASK) for mood in moods], weights)


def _parse_bare_weights(text: str, names: Container[str]) -> list[tuple[str, float]]:
    """Parse a mix such as "happy 90, sad 10" or "7 awe and 3 dread". Other text gives no parts."""
    segments = _BARE_WEIGHT.split(text)
    moods, weights = _separate_moods_and_weights(segments)
    if not len(moods) == len(weights) > 1:
        return []
    if all(mood.lower() in names for mood in moods):
        return _normalize_weights(moods, weights)
    words = [WORD_PATTERN.findall(mood.lower()) for mood in moods]
    if not (all(words) and 0 < max(weights) <= _MAX_BARE_WEIGHT):
        return []
    if any(part[-1] in _PREPOSITIONS for part in words):
        return []
    is_list = bool(segments[0].strip(_PUNCTUATION)) and all(map(_PART_SEPARATOR.match, segments[2:-1:2]))
    mood_words = get_mood_words()
    has_only_moods = all(len(part) <= 2 and part[-1] in mood_words for part in words)
    is_mood_list = is_list and (sum(weights) == 10 or any(mood_words.intersection(part) for part in words))
    is_mix = has_only_moods or (min(weights) >= 0 and (is_mood_list or sum(weights) == 100))
    return _normalize_weights(moods, weights) if is_mix else []


def _format_percentage(match: re.Match[str]) -> str:
    """Rewrite "seventy-five percent" as "75%". A quoted part is unchanged."""
    if not (number := match[1]):
        return match[0]
    if not number.isdigit():
        number = str(sum(_NUMBERS_BY_WORD[word] for word in re.split("[ -]", number.lower())))
    return f"{number}%"


def format_mix(parts: Sequence[tuple[str, float]]) -> str:
    """Format (mood, weight) pairs as text that `parse_mix` splits into the same parts.

    Raises:
        InputError: A mood consists of punctuation, or the text exceeds `MAX_TEXT_LENGTH`.
    """
    if len(parts) == 1:
        return parts[0][0]
    text = ", ".join(f"{_quote_mood(mood)}:{_format_weight(weight)}" for mood, weight in parts)
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(
            f"the blended mood has {len(text):,} characters, and the limit is {MAX_TEXT_LENGTH:,}; shorten it"
        )
    return text


def _quote_mood(mood: str) -> str:
    normalized_mood = normalize_text(mood)  # what `split_mood` parses
    if not normalized_mood.strip(_PUNCTUATION):
        raise InputError(f"the mood {mood[:40]!r} has no words, so it cannot be blended; enter another")
    mood = re.sub('["\N{FULLWIDTH QUOTATION MARK}]', "'", mood)
    return f'"{mood}"' if re.search(rf"(?i)[\d:=%]|{_PERCENT}", normalized_mood) else mood


def _format_weight(weight: float) -> str:
    """Use two decimals if they are exact, and else enough digits that repeated rescaling keeps ratios."""
    return f"{weight:.2f}" if math.isclose(weight, round(weight, 2), rel_tol=1e-4) else f"{weight:.4g}"


def _separate_moods_and_weights(segments: list[str]) -> tuple[list[str], list[float]]:
    """Split alternating text and number segments into moods and weights. Either may come first."""
    moods = [
        _CONJUNCTION.sub("", segment.strip(_PUNCTUATION)).strip(_PUNCTUATION) for segment in segments[::2]
    ]
    if not moods[0]:
        moods = moods[1:]
    elif not moods[-1]:
        moods = moods[:-1]
    return moods, _parse_weights(segments[1::2])


def _parse_weights(weight_texts: list[str]) -> list[float]:
    numbers = [float(text.strip(":=% ").replace(",", ".").replace("−", "-")) for text in weight_texts]
    pairs = list(zip(numbers, ("%" in text for text in weight_texts), strict=True))
    percent_divisor = 1 if any(number > 1 for number, is_percent in pairs if not is_percent) else 100
    return [number / percent_divisor if is_percent else number for number, is_percent in pairs]


def _create_missing_weight_error(mood: str) -> InputError:
    return InputError(f'{mood[:40]!r} needs a number as its weight, as in "awe:0.7, dread:0.3"')


def _normalize_weights(moods: list[str], weights: list[float]) -> list[tuple[str, float]]:
    for mood, weight in zip(moods, weights, strict=True):
        if not 0 <= weight < math.inf:
            raise InputError(
                f"the weight of {mood[:40]!r} must be a finite number, zero or more; got {weight:g}"
            )
    if not (largest := max(weights)):
        raise InputError("every weight in the mix is zero; at least one must be positive")
    total = sum(weight / largest for weight in weights)
    return [(mood, weight / largest / total) for mood, weight in zip(moods, weights, strict=True) if weight]
