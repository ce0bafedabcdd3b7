"""What is the same and what is not, with each answer written out."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adindex.core.config.tables import TextRules
from adindex.core.text.languages import LANGUAGES
from adindex.core.text.limits import count_words
from adindex.core.text.query import Lattice, forms_of
from adindex.core.text.reader import TextReader, Word

# Equals signs join the spellings of one thing. Bars and line breaks part different things.
SPELLINGS = {
    "en": """
        hoodie = hoodies | tv = TVs | shelf = shelves | tomato = tomatoes | bus = buses = busses | ski = skis
        lens = lenses | mouse = mice | cookie = cookies | battery = batteries | tie = ties | sky = skies
        size = sizes | shoe = shoes | canoe = canoes | quiche = quiches | watch = watches | box = boxes
        menu = menus | cactus = cactuses = cacti | house = houses | fuse = fuses | gas = gases
        knife = knives | bookshelf = bookshelves = book shelves | man = men = men's | child = children
        canvas = canvases | pollen = pollens | quiz = quizzes | mp3 = mp3s | slip-on = slip ons = slipons
        news | new | glasses | glass | shorts | short | running | run | iphone 6s | iphone 6
        usb-c = usb c = usbc | bar stool = barstool = bar stools = barstools | sports wear = sportswear
        sun glasses = sunglasses | AT&T = att = at t | U.S.A. = usa = u s a | all in one = allinone
        cart | carton | 10oz = 10 oz | 18x18 = 18 x 18 = 18×18 = 18*18 | galaxy s24 = galaxys24 = galaxy s 24
        1,000 = 1000 | 1,00,000 = 100,000 | .5 = 0.5 | 5 | 1/2 = ½ | 2 1/4 = 2¼ = 2-1/4 | 1 2 | 12
        olive = olives | 24/7 = 24 7
        Acme® = Acme™ = acme | c++ | c# | c | s24+ | s24 | salt+pepper = salt pepper | .net | net
        notepad++ = note pad++ | s24+ case = s24+case | iphone+15+case = iphone 15 case | cœur = coeur
        أحذية = احذيه | كتاب = كِتاب = کتاب | هاتف = هاتـــف | ٣٥ = ۳۵ = 35 | مستشفى = مستشفي
        Αθήνα = ΑΘΗΝΑ | ёлка = елка | мой | мои | りんご = リンゴ = ﾘﾝｺﾞ | りんこ | 手機 = 手机 | שָׁלוֹם = שלום
        여름 원피스 = 여름원피스 = 여름 원피스를 = 여름에 원피스가 | 고양이 | 고양 | 가을 | 가 | 30도 | 30
    """,
    "de": """
        schön = schoen = schöne | schon | bücher = buecher = buch | küche = küchen | kuchen | haus = häuser
        glas = gläser | preis = preise | auto = autos | laptop = laptops | neu = neue | straße = strasse
        schuhe für damen = schuh damen | kinder buch = kinderbücher | 1,5 = 1.5 | 1.000 = 1000
    """,
    "es": """
        año = años | ano | luz = luces | canción = canciones = cancion | mes = meses | plata | plato
        tablet = tablets | zapatos de mujer = zapato mujeres | café sin azúcar | café con azúcar
    """,
    "fr": "cheval = chevaux | bijou = bijoux | vélo = velos | porte | port | l'eau = l’eau = eau",
    "it": "scarpa = scarpe | giacca = giacche | dell'acqua = acqua | succo pera | succo",
    "pt": "coração = corações | papel = papéis | homem = homens | flor = flores | pé = pés | bolsa | bolso",
    "ru": "платье = платья = платьев | ёлка = елки | чехол для телефона = чехол телефон | стол | стул",
    "tr": "ayakkabı = AYAKKABI = ayakkabılar = ayakkabısı | elbise = elbiseler | İzmir = izmir | şiş | sis",
    "vi": "bàn = BÀN | bán | ban | hòa = hoà | đá | da | điện thoại = điệnthoại",
}


def matches(reader, keyword, query, match_type="exact"):
    return Lattice(forms_of(reader, reader.words(query))).matches(reader.words(keyword), match_type)


@pytest.mark.parametrize("language", LANGUAGES)
def test_spellings_of_one_thing_match_each_other_and_nothing_else(language):
    reader = TextReader(TextRules(language=language))
    things = [thing.split("=") for thing in SPELLINGS[language].strip().replace("\n", "|").split("|")]
    texts = [(number, text) for number, thing in enumerate(things) for text in thing]
    wrong = []
    for number, query in texts:
        lattice = Lattice(forms_of(reader, reader.words(query)))
        for other, keyword in texts:
            types = ("exact", "phrase", "broad") if number == other else ("exact",)
            wrong += [
                (keyword, query, each)
                for each in types
                if lattice.matches(reader.words(keyword), each) != (number == other)
            ]
    assert wrong == []


@pytest.mark.parametrize(
    "keyword, query",
    [
        ("stool", "barstool"),
        ("cart", "carton"),
        ("pet bed", "carpet bed"),
        ("1/2", "2 1/4"),
        ("10oz mug", "10 pack 12oz mug"),
        ("s24", "s24+ case"),
    ],
)
def test_a_part_of_a_word_or_a_scattered_run_is_no_broad_match(keyword, query):
    assert not matches(TextReader(TextRules()), keyword, query, "broad")


def test_protected_words_keep_their_ending_and_are_not_ignored():
    plain, protected = TextReader(TextRules()), TextReader(TextRules(protected_words=("Vans", "on")))
    for pair in [("vans", "van"), ("van", "vans"), ("on running", "running")]:
        assert matches(plain, *pair) and not matches(protected, *pair)
    assert matches(protected, "vans on", "VANS ON")


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(list(LANGUAGES)),
    st.lists(st.sampled_from([*"aeisl'+#./,1 0é ı를上ـ\u0301", "on", "ons", "ler", "iyor"]), max_size=8),
)
def test_any_text_matches_itself_and_its_optional_words_are_listed(language, parts):
    reader, text = TextReader(TextRules(language=language)), "".join(parts)
    words = reader.words(text)
    assert all(word.stem and (not word.optional or word.stem in reader.optional_stems) for word in words)
    assert all(stem for form in forms_of(reader, words) for stem in form.stems)
    assert all(matches(reader, text, text, each) == bool(words) for each in ("exact", "phrase", "broad"))


def test_limits_count_words_as_they_are_written():
    texts = ["a1b2c3", "여름원피스 추천", "上海 T恤", "3.5 i'm", "!?"]
    assert [count_words(text) for text in texts] == [1, 2, 1.75, 2, 0]


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_plain_stem_is_that_of_the_one_word_which_the_piece_is_read_as(language):
    reader = TextReader(TextRules(language=language, protected_words=["skis"]))
    pieces = [
        *" ".join(SPELLINGS.values()).split(),
        *reader.ignored,
        *LANGUAGES[language].elided_words.split(),
    ]
    plain = {piece: stem for piece in pieces if (stem := reader.stem_if_plain(piece))}
    assert "TVs" in plain
    for piece, stem in plain.items():
        assert reader.words_of_piece(piece) == [Word(piece.lower(), stem, joinable=True)]
