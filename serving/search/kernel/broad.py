"""Finds the broad keywords that a query matches."""

from adindex.core.index.arrays import Arrays
from adindex.core.index.jit import inner
from adindex.core.index.packing import BROAD, LABEL_BITS, OPTIONAL_LABEL, RUN
from adindex.core.index.structures.int_table import likely_key, prefetch_key
from adindex.core.index.structures.sort import sort_distinct
from adindex.core.index.write.keyword_trie import ENDS_KEYWORD, next_optional_step, step_bit
from adindex.serving.search.kernel.lattice import (
    BOUNDARY,
    LOW_PART,
    add_match,
    add_span,
    follow,
    is_boundary,
    walk,
)


@inner
def _find_spans(arrays: Arrays, edges: int) -> None:
    """Lists the query's words, and those runs of them that some broad keyword has, by where they start."""
    arrays.request[0]["spans"] = walked = 0
    for edge in range(edges):
        source, label = arrays.edge_nodes[edge] >> LABEL_BITS, arrays.edge_labels[edge]
        if label:
            add_span(arrays, source, arrays.edge_nodes[edge] & LOW_PART, label)
            if source != walked and follow(arrays, RUN, label):
                walk(arrays, RUN, source, 0, edges)
                walked = source


@inner
def _sort_labels(arrays: Arrays) -> int:
    """Each distinct label << 1, plus 1 if it is found only as a part of some form."""
    labels, spans = arrays.query_labels, arrays.request[0]["spans"]
    for span in range(spans):
        nodes = arrays.span_nodes[span]
        labels[span] = arrays.span_labels[span] << 1 | (not is_boundary(nodes & nodes >> LABEL_BITS))
    size = 0
    for place in range(sort_distinct(labels, spans)):
        if not size or labels[place] >> 1 != labels[size - 1] >> 1:
            labels[size] = labels[place]
            size += 1
    return size


@inner
def _has_label(arrays: Arrays, key: int, label: int) -> bool:
    while key != BROAD and arrays.key_codes[key] & (OPTIONAL_LABEL - 1) != label:
        key = arrays.key_codes[key] >> LABEL_BITS
    return key != BROAD


@inner
def _is_marked(arrays: Arrays, node: int, side: int) -> bool:
    return is_boundary(node) or arrays.node_marks[2 * (node & BOUNDARY) + side] == arrays.request[0]["mark"]


@inner
def _uses_whole_forms(arrays: Arrays, key: int) -> bool:
    """Whether each of the key's labels lies on a path between boundaries that has no other labels."""
    request = arrays.request[0]
    request["mark"] += 1
    spans, nodes = request["spans"], arrays.span_nodes
    for side in range(2):  # Marks the nodes that such paths reach from the left, and then from the right.
        for turn in range(spans):
            span = spans - 1 - turn if side else turn
            source, target = nodes[span] >> LABEL_BITS, nodes[span] & LOW_PART
            near, far = (target, source) if side else (source, target)
            reaches = not is_boundary(far) and _is_marked(arrays, near, side)
            if reaches and _has_label(arrays, key, arrays.span_labels[span]):
                arrays.node_marks[2 * (far & BOUNDARY) + side] = request["mark"]
    while key != BROAD:
        label, key, span = arrays.key_codes[key] & LOW_PART, arrays.key_codes[key] >> LABEL_BITS, 0
        while span < spans and not (
            arrays.span_labels[span] == label
            and _is_marked(arrays, nodes[span] >> LABEL_BITS, 0)
            and _is_marked(arrays, nodes[span] & LOW_PART, 1)
        ):
            span += 1
        if span == spans and label < OPTIONAL_LABEL:
            return False
    return True


@inner
def _list_likely_steps(arrays: Arrays, key: int, first: int, last: int, start: int) -> int:
    """Lists from `start` the places of the labels that may lead on. Their probes wait for memory together."""
    labels, listed, end = arrays.query_labels, arrays.next_labels, start
    for place in range(first, last):
        listed[end] = place
        end += arrays.key_steps[key] & step_bit(labels[place] >> 1) != 0
    places, end = listed[start:end], start
    for place in places:
        prefetch_key(arrays, key << LABEL_BITS | labels[place] >> 1)
    for place in places:
        listed[end] = place
        end += likely_key(arrays, key << LABEL_BITS | labels[place] >> 1) != 0
    return end


@inner
def match_broad(arrays: Arrays, edges: int) -> None:
    """Walks the broad trie. A waiting key is stored << 32, plus its first untried label << 1, plus 1 if
    its path has a label that is only a part of a form."""
    _find_spans(arrays, edges)
    labels, size = arrays.query_labels, _sort_labels(arrays)
    waiting, count = arrays.next_labels, 1
    waiting[0] = BROAD << 32
    while count:
        count -= 1
        key, first, partial = waiting[count] >> 32, (waiting[count] & LOW_PART) >> 1, waiting[count] & 1
        steps = arrays.key_steps[key]
        if steps & ENDS_KEYWORD and (not partial or _uses_whole_forms(arrays, key)):
            add_match(arrays, key)
        untried = size if steps & ~ENDS_KEYWORD else 0
        for place in waiting[count : _list_likely_steps(arrays, key, first, untried, count)]:
            child = follow(arrays, key, labels[place] >> 1)
            if child:
                waiting[count] = child << 32 | (place + 1) << 1 | partial | labels[place] & 1
                count += 1
        word = next_optional_step(arrays, key, 0)
        while word:
            child = follow(arrays, key, OPTIONAL_LABEL + word)
            if child:
                waiting[count] = child << 32 | size << 1 | partial
                count += 1
            word = next_optional_step(arrays, key, word)
