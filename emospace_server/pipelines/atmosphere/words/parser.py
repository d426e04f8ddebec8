"""Binding of negations, degrees and colors to the concepts and objects among a text's terms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from emospace_server.pipelines.atmosphere.words.lexicon import load_lexicon
from emospace_server.pipelines.atmosphere.words.terms import LexiconEntry, Role, Term

STANDALONE_COLOR_ENTRY = LexiconEntry(concept="tint")


@dataclass
class Phrase:
    """A concept or an object, with the modifiers that were bound to it."""

    head: LexiconEntry
    first_index: int  # of its first term
    last_index: int
    degree: int = 0
    colors: list[str] = field(default_factory=list)  # as #rrggbb
    is_negated: bool = False

    @property
    def indices(self) -> range:
        """The indices of its terms."""
        return range(self.first_index, self.last_index + 1)


def parse_phrases(terms: Sequence[Term], *, is_scene: bool) -> list[Phrase]:
    """Return the phrases among `terms`, in order. A concept's `scene_phrases` count only if `is_scene`."""
    phrases: list[Phrase] = []
    end_index = len(terms)  # later terms belong to a phrase already
    for index, term in reversed(list(enumerate(terms))):
        entry = term.entry
        is_concept = entry.concept and (is_scene or not entry.is_scene_only)
        if index < end_index and (is_concept or entry.object_group):
            phrase = Phrase(entry, index, index)
            if is_concept:
                _bind_following_terms(phrase, terms, end_index)
            _bind_preceding_terms(phrase, terms)
            if _has_effect(phrase):
                phrases.append(phrase)
                end_index = phrase.first_index
    phrases.reverse()
    _propagate_negation(phrases, terms)
    return sorted([*phrases, *_iter_standalone_colors(terms, phrases)], key=lambda phrase: phrase.first_index)


def _has_effect(phrase: Phrase) -> bool:
    """Return False for a concept such as "sky" that has neither values, a color nor a negation."""
    if not phrase.head.concept:
        return True
    concept = load_lexicon().concepts[phrase.head.concept]
    return bool(concept.values or phrase.colors or (phrase.is_negated and concept.opposite))


def _accepts_colors(phrase: Phrase) -> bool:
    return bool(phrase.head.concept and load_lexicon().concepts[phrase.head.concept].tints)


def _ends_clause(terms: Sequence[Term], index: int, *roles: Role) -> bool:
    """Return whether the term at `index` is last, or precedes punctuation, "and" or a term with `roles`."""
    return index + 1 == len(terms) or terms[index + 1].has_role(Role.PUNCTUATION, Role.CONJUNCTION, *roles)


def _bind_following_terms(phrase: Phrase, terms: Sequence[Term], end_index: int) -> None:
    """Bind a predicate before `end_index`: "the fog is thick", "the sky turned red", "the rain stopped"."""
    degree, colors = 0, list[str]()
    for index in range(phrase.last_index + 1, end_index):
        term = terms[index]
        if term.has_role(Role.CESSATION) or (
            term.has_role(Role.FINAL_CESSATION)
            and not term.precedes_skipped_word
            and _ends_clause(terms, index)
        ):
            phrase.is_negated, phrase.last_index = True, index
            return
        if term.entry.color and _accepts_colors(phrase):
            colors.append(term.entry.color)
        elif term.entry.degree:
            degree = term.entry.degree
        elif term.has_role(Role.LINK) or (colors and term.has_role(Role.CONJUNCTION)):
            continue
        else:
            return
        # Before a noun, it modifies that noun instead: "in the fog a red barn".
        if _ends_clause(terms, index, Role.FUNCTION_WORD, Role.NEGATOR):
            phrase.degree, phrase.colors, phrase.last_index = degree, colors.copy(), index


def _bind_preceding_terms(phrase: Phrase, terms: Sequence[Term]) -> None:
    """Bind attributes and a negator: "thick green fog", "without a drop of rain"."""
    accepts_colors = _accepts_colors(phrase) and not phrase.colors
    for index in reversed(range(phrase.first_index)):
        term = terms[index]
        if term.has_role(Role.NEGATOR):
            phrase.is_negated, phrase.first_index = not phrase.is_negated, index
            return
        if term.entry.color and (accepts_colors or phrase.first_index == index + 1):
            if accepts_colors:
                phrase.colors.insert(0, term.entry.color)
            phrase.first_index = index
        elif term.entry.degree and phrase.head.concept:
            phrase.degree, phrase.first_index = phrase.degree or term.entry.degree, index
        elif term.has_role(Role.LINK):
            accepts_colors &= not term.has_role(Role.FUNCTION_WORD)  # "a rose in the rain"
        elif not (term.has_role(Role.CONJUNCTION) and accepts_colors and _joins_colors(terms, index)):
            return


def _joins_colors(terms: Sequence[Term], index: int) -> bool:
    return index > 0 and bool(terms[index - 1].entry.color and terms[index + 1].entry.color)


def _propagate_negation(phrases: list[Phrase], terms: Sequence[Term]) -> None:
    """Extend a negator over a list that ends with an alternative: "no rain, snow or fog"."""
    items: list[Phrase] = []  # the list so far, if its first item has a negator
    for previous, phrase in pairwise(phrases):
        if terms[previous.first_index].has_role(Role.NEGATOR):
            items = [previous]
        separators = terms[previous.last_index + 1 : phrase.first_index]
        # "and" continues "without rain", but often starts a new item after "no": "no clouds and sunshine".
        continues_with_and = items and terms[items[0].first_index].has_role(Role.LIST_NEGATOR)
        final_roles = (Role.ALTERNATIVE, Role.CONJUNCTION) if continues_with_and else (Role.ALTERNATIVE,)
        if not items or not all(term.has_role(Role.PUNCTUATION, *final_roles) for term in separators):
            items = []
            continue
        items.append(phrase)
        if any(term.has_role(*final_roles) for term in separators):
            for item in items:
                item.is_negated = True


def _iter_standalone_colors(terms: Sequence[Term], phrases: list[Phrase]) -> Iterator[Phrase]:
    """Yield a tint for each clause that holds only colors and their modifiers: "all in pale green"."""
    bound_indices = {index for phrase in phrases for index in phrase.indices}
    breaks = [index for index, term in enumerate(terms) if term.has_role(Role.PUNCTUATION)]
    for before, after in pairwise([-1, *breaks, len(terms)]):
        clause = terms[before + 1 : after]
        colors = [term.entry.color for term in clause if term.entry.color]
        if (
            colors
            and after - 1 not in bound_indices
            and (after + 1 >= len(terms) or before >= 0)  # not "red, rocky cliffs"
            and all(
                term.entry.color or term.entry.degree or term.has_role(Role.LINK, Role.CONJUNCTION)
                for term in clause
            )
        ):
            degree = min((term.entry.degree for term in clause), default=0)
            yield Phrase(STANDALONE_COLOR_ENTRY, before + 1, after - 1, degree, colors)
