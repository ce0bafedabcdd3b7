"""How keywords, negatives, queries and items' text are read into words."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache
from operator import itemgetter

import msgspec
import regex

from adindex.core.config.tables import TextRules
from adindex.core.text.folding import Folder
from adindex.core.text.korean import PARTICLE_SYLLABLES, particle_length
from adindex.core.text.languages import LANGUAGES

UNSPACED_SCRIPTS = "ー〆" + "".join(
    rf"\p{{sc={name}}}" for name in ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")
)
MAX_CACHED_PIECES = 1 << 16
LONGEST_CACHED_PIECE = 24
LONGEST_JOINED = 48
MOST_INITIALS = 6

_CHARACTER = rf"[[{UNSPACED_SCRIPTS}\p{{sc=Hangul}}]&&[\p{{L}}\p{{Nl}}]]"
_LETTER = rf"[[\p{{L}}\p{{N}}]--{_CHARACTER}--\d]"
# Between two words, as in `salt+pepper`, a plus only parts them. `c++17` and `s24+case` keep theirs.
_PLUS = rf"\+\+?(?!{_LETTER}|[\d+])|(?<!\d)\+\+(?!\+)|\+(?<=^[^+]*\d\+)(?={_LETTER}[^+]*$)"
_WORD = regex.compile(
    rf"(?P<character>{_CHARACTER}\p{{M}}*)"
    rf"|(?<![\w.])\.net(?!{_LETTER})"
    rf"|(?P<letters>[a-gj]\#|(?:{_LETTER}\p{{M}}*)+(?:{_PLUS})?)"
    rf"|\d+(?:[./]\d+)*(?:{_PLUS})?",
    regex.V1,
)
_NUMBERED_PLURAL = regex.compile(r"[a-z0-9]{2,4}[0-9]s")  # `mp3s` and `1980s`, but not the model `6s`
_PROTECTED_MARK = "="


class Word(msgspec.Struct, frozen=True, gc=False):
    spelling: str
    """As written, once case, accents and the script's variants are folded."""
    stem: str
    """What is compared."""
    joinable: bool = False
    """It is made of the letters of a script that has spaces."""
    character: bool = False
    """It is one character of a script that needs no spaces."""
    starts_run: bool = True
    """A run is words that are written with nothing between them, as in `10oz` and `上海`."""
    optional: bool = False
    """It need not be matched."""
    ignored: bool = False
    """It is optional, and in a query it cannot be matched either."""


Stems = tuple[str, ...]


@cache
def _halves(cuts: int) -> Callable[[str], tuple[str, ...]]:
    """Gives what lies before and after each of a text's first cuts, in one call. New words wait for this."""
    return itemgetter(*(half for cut in range(1, cuts + 1) for half in (slice(cut), slice(cut, None))))


class TextReader:
    """Safe to share between threads."""

    def __init__(self, rules: TextRules) -> None:
        self.rules = rules
        language = LANGUAGES[rules.language]
        self._fold = Folder(language).fold
        self._language_stem = language.stem if rules.plurals else str
        self._english_plurals = rules.plurals and rules.language == "en"
        self._elided = frozenset(language.elided_words.split())
        self._protected = self._spellings(rules.protected_words)
        listed = language.ignored_words.split() if rules.ignored_words is None else rules.ignored_words
        self.ignored = self._spellings(listed) - self._protected
        self.stem = self._stem_unless_protected if self._protected else self._language_stem
        endings = language.changed_endings if rules.plurals else frozenset()
        self.changed_endings = None if endings is None else endings | self._protected
        """A word that ends in none of these is its own stem. None if the stemmer may change any word."""
        self._stem_of_letter = cache(self.stem)
        # `slip ons` is `slip on`, but the Italian `pera` is not `per`.
        self._ignored_stems = set(map(self.stem, self.ignored if self._english_plurals else ()))
        optional = {*self.ignored, *self._elided, "s", *PARTICLE_SYLLABLES}
        self._optional_stems = set(map(self.stem, optional))
        self.optional_stems = sorted(self._optional_stems)
        """Every stem that an optional word can have."""
        self._cached_words = lru_cache(MAX_CACHED_PIECES)(self.words_of_piece)

    def words(self, text: str) -> list[Word]:
        """If every word could be optional, none is."""
        words = self.words_as_written(text)
        for word in words:
            if not word.optional:
                return words
        return [msgspec.structs.replace(word, optional=False, ignored=False) for word in words]

    def words_as_written(self, text: str) -> list[Word]:
        cached, afresh = self._cached_words, self.words_of_piece
        words: list[Word] = []
        for piece in text.split():
            words += (cached if len(piece) <= LONGEST_CACHED_PIECE else afresh)(piece)
        return words

    def words_of_piece(self, piece: str) -> list[Word]:
        """Reads text that holds no space. Pieces are read alone, so a build reads each only once."""
        if piece.isascii() and piece.isalpha():
            return [self._word(piece.lower(), True, False, True, False)]
        if self._elided:
            first, _, rest = piece.replace("’", "'").partition("'")
            if first.lower() in self._elided and rest[:1].isalpha():
                elided = self._word(first.lower(), True, False, True, True)
                return [elided, *self._read(self._fold(rest))]
        return self._read(self._fold(piece))

    def stem_if_plain(self, piece: str) -> str:
        """Empty unless the piece is one word, of ASCII letters, that is not optional."""
        is_word = piece.isascii() and piece.isalpha()
        return stem if is_word and (stem := self.stem(piece.lower())) not in self._optional_stems else ""

    def joins(self, words: Sequence[Word]) -> list[tuple[int, int, str]]:
        """Where neighbours that could be written as one word start and end, and that word's stem."""
        joins, left = [], ""
        for end, word in enumerate(words, 1):
            right = word.spelling if word.joinable else ""
            if left and right and len(joined := left + right) <= LONGEST_JOINED:
                joins.append((end - 2, end, self.stem(joined)))
                if len(joined) == 2 or left in self.ignored:
                    joins += self._longer_joins(words, end, joined)
            left = right
        return joins

    def partings(self, word: Word) -> list[Stems]:
        """The stems of all the neighbours that `joins` would make this word of."""
        text, stem = word.spelling, self.stem
        if not word.joinable or len(text) > LONGEST_JOINED:
            return []
        cuts = range(1, len(text.rstrip("+#")))
        halves = map(stem, _halves(len(cuts))(text)) if cuts else iter(())
        partings: list[Stems] = list(zip(halves, halves, strict=True))
        for middle in self.ignored:
            if middle in text:
                partings += [
                    (stem(text[:cut]), stem(middle), stem(text[cut + len(middle) :]))
                    for cut in cuts
                    if text.startswith(middle, cut) and cut + len(middle) in cuts
                ]
        if 2 < len(text) <= MOST_INITIALS:
            partings.append(tuple(map(self._stem_of_letter, text)))
        return partings

    def _longer_joins(self, words: Sequence[Word], end: int, joined: str) -> Iterator[tuple[int, int, str]]:
        for start in reversed(range(max(end - MOST_INITIALS, 0), end - 2)):
            joined = words[start].spelling + joined
            if not words[start].joinable or len(joined) > LONGEST_JOINED:
                return
            if len(joined) == end - start or (start == end - 3 and words[end - 2].spelling in self.ignored):
                yield start, end, self.stem(joined)

    def _read(self, folded: str) -> list[Word]:
        runs: list[list[regex.Match[str]]] = []
        for found in _WORD.finditer(folded):
            if not runs or runs[-1][-1].end() < found.start():
                runs.append([])
            runs[-1].append(found)
        words = []
        for run in runs:
            text = folded[run[0].start() : run[-1].end()]
            is_plural = self._english_plurals and _NUMBERED_PLURAL.fullmatch(text)
            required = len(run) - (1 if is_plural else particle_length(text))
            for place, found in enumerate(run):
                kind = found.lastgroup
                words.append(
                    self._word(found[0], kind == "letters", kind == "character", not place, place >= required)
                )
        return words

    def _word(self, spelling: str, joinable: bool, character: bool, starts_run: bool, optional: bool) -> Word:
        stem = self.stem(spelling)
        ignored = spelling in self.ignored or stem in self._ignored_stems
        optional = ignored or (optional and spelling not in self._protected)
        return Word(spelling, stem, joinable, character, starts_run, optional, ignored)

    def _spellings(self, texts: Iterable[str]) -> set[str]:
        return {found[0] for text in texts for found in _WORD.finditer(self._fold(text))}

    def _stem_unless_protected(self, spelling: str) -> str:
        # The mark keeps the word apart from others whose stem it is.
        return spelling + _PROTECTED_MARK if spelling in self._protected else self._language_stem(spelling)
