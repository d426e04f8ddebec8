"""Iterative Prompt Refinement (Eq. 18). See docs/refinement.md."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from threading import Lock

import torch
from cachetools import LRUCache
from torch import Tensor
from torch.nn.functional import cosine_similarity

from emospace_server.core.emotion import RefinementRound, RefinementTrace
from emospace_server.emotion.adapter import load_merged_encoder
from emospace_server.emotion.encoders import TextEncoder
from emospace_server.emotion.normalization import join_phrases
from emospace_server.emotion.proposers import (
    Candidate,
    LanguageModelProposer,
    ProposalError,
    Proposer,
    propose_from_descriptors,
)
from emospace_server.emotion.reader import EmotionEmbedding, Reader
from emospace_server.errors import format_error
from emospace_server.utils.model_loading import MODEL_LOADING_LOCK

MAX_ROUNDS, MIN_SIMILARITY_GAIN = 3, 0.005
TRACE_CACHE_SIZE = 1024  # returning to a mood must not query the language model again


class PromptRefiner:
    """Extends a scene prompt to maximize its similarity to a mood's prototype."""

    def __init__(self, propose: Proposer, reader: Reader) -> None:
        self.propose = propose
        # the same descriptions recur across scenes
        self._embed_texts = lru_cache(TRACE_CACHE_SIZE)(self._compute_embeddings)
        self._reader = reader
        self._gpu_failure_note = ""
        self._traces: LRUCache[tuple[str, bytes], RefinementTrace] = LRUCache(TRACE_CACHE_SIZE)
        self._lock = Lock()  # final renders on a cluster refine from several threads

    @classmethod
    def load(cls, proposer: str, reader: Reader) -> "PromptRefiner | None":
        """Create a refiner for `proposer`, which is "offline" or "openai". Returns None for "off"."""
        if proposer == "off":
            return None
        return cls(LanguageModelProposer() if proposer == "openai" else propose_from_descriptors, reader)

    def __call__(self, scene: str, emotion: EmotionEmbedding) -> RefinementTrace:
        """Refine `scene` for `emotion`. The trace is cached unless the proposer failed."""
        key = scene, emotion.prototype.numpy().tobytes()
        with self._lock:
            trace = self._traces.get(key)
        trace = trace or self._refine_prompt(scene, emotion)
        if self._gpu_failure_note and not trace.problem:
            trace, self._gpu_failure_note = replace(trace, problem=self._gpu_failure_note), ""
        if not trace.problem:
            with self._lock:
                self._traces[key] = trace
        return trace

    def compute_similarity(self, texts: Sequence[str], emotion: EmotionEmbedding) -> Tensor:
        """Return the cosine similarity [n] of each text to the prototype of `emotion`."""
        return cosine_similarity(self._embed_texts(tuple(texts)), emotion.prototype[None])

    def _compute_embeddings(self, texts: Sequence[str]) -> Tensor:
        try:
            return self._text_embedder(texts)
        except RuntimeError as error:
            if not torch.cuda.is_initialized():
                raise
            self._gpu_failure_note = (
                f"Refinement failed on the GPU, so it uses the CPU: {format_error(error)[:200]}"
            )
            self._text_embedder = self._reader.embed_texts
            return self._text_embedder(texts)

    @cached_property
    def _text_embedder(self) -> Callable[[Sequence[str]], Tensor]:
        """`Reader.embed_texts`, on the GPU if a backbone runs there: a final waits for seven of its calls."""
        if not (torch.cuda.is_initialized() and isinstance(self._reader.model.encoder, TextEncoder)):
            return self._reader.embed_texts
        model = self._reader.model
        with MODEL_LOADING_LOCK:
            encoder = load_merged_encoder(model.encoder.name, model.adapter, "cuda")
        return lambda texts: model.space.project_text(encoder(texts))

    def _refine_prompt(self, scene: str, emotion: EmotionEmbedding) -> RefinementTrace:
        best = Candidate(description="", look="")
        rounds = [RefinementRound(scene, float(self.compute_similarity([scene], emotion)))]
        for _ in range(MAX_ROUNDS):
            try:
                candidates = self.propose(scene, emotion, best)
            except ProposalError as error:
                return RefinementTrace(tuple(rounds), str(error))
            if not candidates:
                break
            descriptions = [candidate.description for candidate in candidates]
            selected = candidates[self.compute_similarity(descriptions, emotion).argmax()]
            # appending guarantees that the scene text is kept
            prompt = join_phrases(scene, " ".join(selected.look.split()))
            similarity = float(self.compute_similarity([prompt], emotion))
            gain = similarity - rounds[-1].similarity
            if gain > 0:
                best = selected
                rounds.append(RefinementRound(prompt, similarity))
            if gain < MIN_SIMILARITY_GAIN:
                break
        return RefinementTrace(tuple(rounds))
