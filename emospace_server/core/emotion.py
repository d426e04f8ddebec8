"""Results of mood reading and prompt refinement, as plain data."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EmotionSummary:
    """What a mood was taken to mean. The field names are `emospace explain --json`'s."""

    parent: str
    parents: dict[str, float]
    descriptors: list[str]  # by descending weight
    valence: float
    arousal: float
    dominance: float


@dataclass(frozen=True)
class RefinementRound:
    """The best prompt after one refinement round. Round 0 holds the user's own prompt."""

    prompt: str
    similarity: float  # cosine similarity to the mood's prototype


@dataclass(frozen=True)
class RefinementTrace:
    """The history of one prompt refinement. Its fields are stored as JSON keys."""

    rounds: tuple[RefinementRound, ...]
    problem: str | None = None  # the proposer's error message, if refinement ended early

    @property
    def prompt(self) -> str:
        """The refined prompt."""
        return self.rounds[-1].prompt
