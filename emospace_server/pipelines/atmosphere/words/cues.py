"""Recognition of a concept from a subject and a predicate, as in "the sun has slowly sunk".

Sentence embeddings barely separate opposites, such as a rising and a setting sun, so these are matched first.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product

from emospace_server.pipelines.atmosphere.words.lexicon import load_lexicon
from emospace_server.pipelines.atmosphere.words.stems import remove_inflections
from emospace_server.pipelines.atmosphere.words.terms import LexiconEntry, Role, Term

MAX_GAP_LENGTH = 3  # terms between a subject and its predicate


def merge_cue_terms(text: str, terms: list[Term], *, is_scene: bool) -> list[Term]:
    """Return `terms`, with each pair of a cue, and the terms between the two, merged into one term."""
    stems = [remove_inflections(text[term.start : term.end]) for term in terms]
    merged, start = [], 0
    while start < len(terms):
        stop, term = next(_iter_matches(terms, stems, start, is_scene), (start + 1, terms[start]))
        merged.append(term)
        start = stop
    return merged


def _iter_matches(
    terms: list[Term], stems: list[str], start: int, is_scene: bool
) -> Iterator[tuple[int, Term]]:
    """Yield the end index and the merged term of each cue that begins at `start`, nearest first."""
    concepts = _index_cues(is_scene)
    for last in range(start + 1, min(start + MAX_GAP_LENGTH + 2, len(terms))):
        concept = concepts[stems[start]].get(stems[last]) if stems[start] in concepts else None
        # A predicate can come first: "a leaden sky", "a burst of colors", but not "climbing to the sun".
        if not concept and stems[start + 1 : last] in ([], ["of"]) and stems[last] in concepts:
            concept = concepts[stems[last]].get(stems[start])
        if concept:
            yield last + 1, Term(terms[start].start, terms[last].end, LexiconEntry(concept=concept))
        if not _can_be_in_gap(terms[last], stems[last]):
            return


def _can_be_in_gap(term: Term, stem: str) -> bool:
    entry = term.entry
    if entry.concept or entry.object_group or entry.color:
        return False
    return entry.roles <= {Role.UNKNOWN, Role.DESCRIPTOR} or stem in _get_connector_stems()


@cache
def _get_connector_stems() -> frozenset[str]:
    return frozenset(map(remove_inflections, load_lexicon().grammar.cue_connectors))


@cache
def _index_cues(is_scene: bool) -> dict[str, dict[str, str]]:
    """Map a subject's stem and a predicate's stem to their concept."""
    concepts = defaultdict[str, dict[str, str]](dict)
    for cue in load_lexicon().cues:
        if is_scene or not cue.is_scene_only:
            for subject, predicate in product(cue.subjects, cue.predicates):
                concepts[remove_inflections(subject)][remove_inflections(predicate)] = cue.concept
    return dict(concepts)
