"""A query's forms as a graph whose edges are words, and the walk of that graph through the keyword trie.

A node is either a boundary between the query's words or a place inside a form of several words. Nodes are
numbered so that every edge leads to a higher one. `core.text.query` does the same in plain Python.
"""

from adindex.core.index.arrays import Arrays, Symbols
from adindex.core.index.jit import inner, prefetch
from adindex.core.index.layout import Bytes
from adindex.core.index.packing import BROAD, EXACT, LABEL_BITS, OPTIONAL_LABEL, PHRASE, RUN, RUN_LABEL
from adindex.core.index.structures.int_table import find_key, likely_key, prefetch_key
from adindex.core.index.structures.pair_filter import may_have_pair
from adindex.core.index.structures.sort import first_at_least, sort_distinct
from adindex.core.index.structures.symbols import find_until
from adindex.core.index.write.keyword_trie import ENDS_KEYWORD, next_optional_step, step_bit

# Bytes that UTF-8 never uses. FORM is followed by that form's stems. It stands for the query's latest
# NEXT_WORD, or for the latest STRETCH, whose start and end follow in two bytes each.
NEXT_WORD, FORM, STRETCH, SYNONYMS, END_OF_SECTION, END_OF_STRING = range(0xFA, 0x100)

# A node is the boundary at which its form ends << 17, plus its own number or, for that boundary, BOUNDARY.
_INSIDE_BITS = 17
BOUNDARY = (1 << _INSIDE_BITS) - 1
MAX_EDGES = BOUNDARY
MAX_SPANS = 1 << 18
LOW_PART = (1 << LABEL_BITS) - 1
_PREFETCHED_EDGES = 6


@inner
def read_symbol(symbols: Symbols, text: Bytes, start: int) -> tuple[int, int]:
    symbol, end = find_until(symbols, text, start, END_OF_STRING)
    return symbol, end + 1


@inner
def boundary(words_before: int) -> int:
    return words_before << _INSIDE_BITS | BOUNDARY


@inner
def is_boundary(node: int) -> bool:
    return node & BOUNDARY == BOUNDARY


@inner
def follow(arrays: Arrays, key: int, label: int) -> int:
    may_lead_on = label and arrays.key_steps[key] & step_bit(label)
    return find_key(arrays, key << LABEL_BITS | label) if may_lead_on else 0


@inner
def add_match(arrays: Arrays, key: int) -> None:
    request = arrays.request[0]
    if key:
        prefetch(arrays.posting_starts, key)
        if request["matched"] == len(arrays.matched):
            request["matched"] = sort_distinct(arrays.matched, request["matched"])
        arrays.matched[request["matched"]] = key
        request["matched"] += 1


@inner
def add_span(arrays: Arrays, source: int, target: int, label: int) -> None:
    """A span is where one of a broad keyword's labels stands in the query."""
    request = arrays.request[0]
    if request["spans"] == MAX_SPANS:
        request["overflowed"] = True
        return
    arrays.span_nodes[request["spans"]] = source << LABEL_BITS | target
    arrays.span_labels[request["spans"]] = label
    request["spans"] += 1


@inner
def _read_form(arrays: Arrays, text: Bytes, place: int, start: int, end: int, is_synonym: bool) -> int:
    """Adds its edges, unless no keyword has its words. A form of no words is an edge labelled 0."""
    count, source, label = arrays.request[0]["edges"], boundary(start), 0
    while True:
        if text[place] < NEXT_WORD:
            previous = label
            label, place = read_symbol(arrays.words, text, place)
            is_pair = previous and previous != label and not is_synonym
            if not label or (is_pair and not may_have_pair(arrays, previous, label)):
                break
        if count == MAX_EDGES:
            arrays.request[0]["overflowed"] = True
            break
        target = boundary(end) if text[place] >= NEXT_WORD else end << _INSIDE_BITS | count
        arrays.edge_nodes[count], arrays.edge_labels[count] = source << LABEL_BITS | target, label
        count, source = count + 1, target
        if is_boundary(target):
            arrays.request[0]["edges"] = count
            break
    while not NEXT_WORD <= text[place] < END_OF_STRING:
        place += 1
    return place


@inner
def read_forms(arrays: Arrays, text: Bytes) -> tuple[int, int, int]:
    """Gives where the next section begins, the number of words, and how many edges precede the synonyms'."""
    request = arrays.request[0]
    request["edges"] = place = words = start = end = 0
    without_synonyms = -1
    while text[place] != END_OF_SECTION:
        marker, place = text[place], place + 1
        if marker == FORM:
            place = _read_form(arrays, text, place, start, end, without_synonyms >= 0)
        elif marker == NEXT_WORD:
            start, end, words = words, words + 1, words + 1
        elif marker == STRETCH:
            start, end = 256 * text[place] + text[place + 1], 256 * text[place + 2] + text[place + 3]
            place += 4
        else:
            without_synonyms = request["edges"]
    return place + 1, words, request["edges"] if without_synonyms < 0 else without_synonyms


@inner
def _push(arrays: Arrays, size: int, node: int, key: int) -> int:
    if not key:
        return size
    if size == MAX_SPANS:
        arrays.request[0]["overflowed"] = True
        return size
    prefetch(arrays.key_steps, key)
    heap, state, place = arrays.walk_states, node << LABEL_BITS | key, size
    while place and heap[(place - 1) >> 1] > state:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = state
    return size + 1


@inner
def _drop_least(arrays: Arrays, size: int) -> int:
    heap, last, place, child = arrays.walk_states, size - 1, 0, 1
    while child < last:
        if child + 1 < last and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= heap[last]:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = heap[last]
    return last


@inner
def prefetch_steps(arrays: Arrays, edges: int) -> None:
    """A walk waits for memory at each step. This begins the usual first steps of all the walks together.

    It lists the steps in `walk_states`, each as its code and then its edge << 2 | its root.
    """
    labels, codes, count = arrays.edge_labels[: min(edges, _PREFETCHED_EDGES)], arrays.walk_states, 0
    for edge in range(len(labels)):
        for root in range(PHRASE if edge else EXACT, BROAD + 1):
            codes[count], codes[count + 1] = root << LABEL_BITS | labels[edge], edge << 2 | root
            prefetch_key(arrays, codes[count])
            count += 2
    place = 0
    while place < count:
        key, edge, root = likely_key(arrays, codes[place]), codes[place + 1] >> 2, codes[place + 1] & 3
        place += 2
        if key:
            for other in range(len(labels)):
                may_follow = labels[other] > labels[edge] if root == BROAD else other == edge + 1
                if may_follow:
                    codes[count], codes[count + 1] = key << LABEL_BITS | labels[other], other << 2 | root
                    prefetch_key(arrays, codes[count])
                    count += 2


@inner
def walk(arrays: Arrays, root: int, origin: int, last: int, edges: int) -> None:
    """Follows every path from a node or, for phrases, from every boundary up to `last`.

    A state is a node and a key. Each step raises one or the other, so when states are taken in order, two
    ways to reach the same state lie side by side and it is followed only once.
    """
    optional_words = arrays.request[0]["optional_words"]
    size, previous = _push(arrays, 0, origin, root), 0
    entered = first = after = 0
    for words_before in range(1, last >> _INSIDE_BITS if root == PHRASE else 0):
        size = _push(arrays, size, boundary(words_before), root)
    while size:
        state, size = arrays.walk_states[0], _drop_least(arrays, size)
        if state == previous:
            continue
        node, key, previous = state >> LABEL_BITS, state & LOW_PART, state
        if root == RUN:
            if key != RUN and arrays.key_codes[key] >> LABEL_BITS != RUN:
                add_span(arrays, origin, node, RUN_LABEL + key)
        elif arrays.key_steps[key] & ENDS_KEYWORD and (
            node == last or (root == PHRASE and is_boundary(node))
        ):
            add_match(arrays, key)
        if node != entered:
            entered, first = node, first_at_least(arrays.edge_nodes, after, edges, node << LABEL_BITS)
            after = first_at_least(arrays.edge_nodes, first, edges, node + 1 << LABEL_BITS)
        word = next_optional_step(arrays, key, 0)
        while word:
            child = follow(arrays, key, OPTIONAL_LABEL + word)
            size, word = _push(arrays, size, node, child), next_optional_step(arrays, key, word)
            for edge in range(first, after):
                prefetch_key(arrays, child << LABEL_BITS | arrays.edge_labels[edge])
        for edge in range(first, after):
            target, label = arrays.edge_nodes[edge] & LOW_PART, arrays.edge_labels[edge]
            if label:
                size = _push(arrays, size, target, follow(arrays, key, label))
                if label <= optional_words:
                    size = _push(arrays, size, target, follow(arrays, key, OPTIONAL_LABEL + label))
            elif key != root or root == EXACT:
                size = _push(arrays, size, target, key)
