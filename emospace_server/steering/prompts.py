"""Prompt embeddings and token limits. A prompt that is too long loses scene text before mood text."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from emospace_server.emotion.normalization import join_phrases

# Padding must carry no meaning, because it enters the direction between two prompts. Each string maps to its
# minimum repeat count. T5 encodes " ." as two tokens, so it gets its own pad token. It also inserts a space
# token after a run of those, so every clause needs at least one.
PADDING_STRINGS = {" .": 0, "<pad>": 1}
TOKEN_COUNT_CACHE_SIZE = 4096  # every live frame pads the clauses of its descriptors again


class PromptEmbeddings(NamedTuple):
    """Text encoder outputs for a batch of prompts."""

    tokens: Tensor  # [n, length, width], padded to a common length
    pooled: Tensor  # [n, width]; width is 0 for klein, which has no pooled embedding


@dataclass(frozen=True)
class TokenLimit:
    """The tokenizer and maximum sequence length of one text encoder."""

    tokenizer: Any
    max_tokens: int  # including special tokens

    def count_tokens(self, text: str) -> int:
        """Return the number of tokens in `text`, including special tokens."""
        return _count_tokens(self.tokenizer, text)

    def truncate_scene(self, scene: str, suffix: str) -> str:
        """Return the longest prefix of `scene` that fits with `suffix`.

        The scene may always use a quarter of the limit.
        """
        return _find_longest_prefix(
            scene,
            lambda prefix: (
                self.count_tokens(join_phrases(prefix, suffix)) > self.max_tokens
                and self.count_tokens(prefix) > self.max_tokens / 4
            ),
        )

    def truncate_to_half(self, text: str) -> str:
        """Return the longest prefix of `text` that fits in half of the limit."""
        return _find_longest_prefix(text, lambda prefix: self.count_tokens(prefix) > self.max_tokens / 2)

    def count_clause_tokens(self, clause: str) -> int:
        """Count the tokens of `clause` after a comma, where its first word may be tokenized differently."""
        return self.count_tokens(f", {clause}")

    def pad_clause(self, text: str, token_count: int) -> str:
        """Pad `text` to `token_count` tokens, so that the text after it starts at a fixed token index."""
        padding = min(PADDING_STRINGS, key=lambda padding: self.count_tokens(text + 2 * padding))
        padding_tokens = self.count_tokens(text + padding) - self.count_tokens(text)
        if not padding_tokens:
            return text
        repeat_count = (token_count - self.count_clause_tokens(text)) // padding_tokens
        return text + padding * (repeat_count + PADDING_STRINGS[padding])


class PromptEncoder(Protocol):
    """The text encoders of a model, as steering uses them."""

    @property
    def token_limits(self) -> Sequence[TokenLimit]: ...

    def encode_prompts(self, prompts: Sequence[tuple[str, ...]]) -> PromptEmbeddings:
        """Encode a batch of prompts. Each prompt has one string per entry of `token_limits`."""


def truncate_scenes(
    token_limits: Sequence[TokenLimit], scene: str, suffixes: Sequence[str]
) -> tuple[list[str], tuple[str, ...]]:
    """Truncate `scene` for each text encoder, leaving room for that encoder's suffix.

    Returns:
        One scene per entry of `token_limits`, and notes that tell the user where it was truncated.
    """
    scenes = [
        token_limit.truncate_scene(scene, suffix)
        for token_limit, suffix in zip(token_limits, suffixes, strict=True)
    ]
    truncations = {
        token_limit.max_tokens: truncated
        for token_limit, truncated in zip(token_limits, scenes, strict=True)
        if truncated != scene
    }
    return scenes, tuple(
        f'The scene is long: a text encoder reads {max_tokens} tokens, and stops at "…{truncated[-30:]}".'
        for max_tokens, truncated in truncations.items()
    )


def get_overflow_notes(token_limits: Sequence[TokenLimit], prompt: Sequence[str]) -> tuple[str, ...]:
    """Return a note for the user if `prompt`, whose scene is already truncated, exceeds every token limit."""
    if any(
        token_limit.count_tokens(text) <= token_limit.max_tokens
        for token_limit, text in zip(token_limits, prompt, strict=True)
    ):
        return ()
    largest_limit = max(token_limit.max_tokens for token_limit in token_limits)
    return (f"This model reads {largest_limit} tokens, so the prompt's last phrases go unread.",)


@lru_cache(TOKEN_COUNT_CACHE_SIZE)
def _count_tokens(tokenizer: Any, text: str) -> int:
    return len(tokenizer.encode(text, verbose=False))


def _find_longest_prefix(text: str, is_too_long: Callable[[str], bool]) -> str:
    """Return the longest prefix that is not too long, ending at a word boundary if it contains a space."""
    if not is_too_long(text):
        return text
    length = bisect_right(range(1, len(text)), False, key=lambda end: is_too_long(text[:end]))
    prefix = text[:length]
    if text[length] != " ":
        prefix = prefix.rpartition(" ")[0] or prefix
    return prefix.rstrip(" ,")
