"""The words that the sample shop is made of."""

from typing import NamedTuple


class Department(NamedTuple):
    name: str
    brands: tuple[str, ...]
    products: tuple[str, ...]
    materials: tuple[str, ...]
    sizes: tuple[str, ...]
    prices: tuple[int, int]


_CLOTHES = ("xs", "s", "m", "l", "xl")

DEPARTMENTS = (
    Department(
        "womenswear",
        ("Marlow & Finch", "Juniper Lane", "Atelier Rosa", "Wren Studio"),
        ("dress", "skirt", "blouse", "cardigan", "coat", "scarf"),
        ("silk", "linen", "cotton", "wool", "velvet"),
        _CLOTHES,
        (25, 180),
    ),
    Department(
        "menswear",
        ("Harbour Supply", "Oakhurst", "Field & Forge"),
        ("shirt", "jacket", "sweater", "trousers", "tie", "blazer"),
        ("cotton", "linen", "wool", "corduroy", "flannel"),
        _CLOTHES,
        (20, 220),
    ),
    Department(
        "shoes",
        ("Stridewell", "Cobble Hill", "Northpace"),
        ("running shoes", "boots", "sandals", "loafers", "sneakers", "slippers"),
        ("leather", "suede", "canvas", "mesh"),
        ("38", "39", "40", "41", "42", "43", "44"),
        (30, 190),
    ),
    Department(
        "furniture",
        ("Alder Home", "Loft Nine", "Hearth & Hale"),
        ("sofa", "armchair", "coffee table", "desk", "bookcase", "floor lamp"),
        ("oak", "walnut", "rattan", "pine", "modern"),
        (),
        (60, 1_400),
    ),
    Department(
        "kitchen",
        ("Copper Kettle Co", "Saltbox", "Mise Kitchen"),
        ("frying pan", "kettle", "teapot", "mixing bowl", "mug", "baking dish"),
        ("ceramic", "steel", "enamel", "cast iron"),
        (),
        (8, 140),
    ),
    Department(
        "outdoors",
        ("Ridgeline", "Trail Mark", "Blue Tarn"),
        ("tent", "backpack", "sleeping bag", "rain jacket", "hammock", "camping chair"),
        ("ultralight", "waterproof", "compact", "canvas"),
        (),
        (25, 480),
    ),
)

COLOURS = ("red", "black", "white", "navy", "green", "grey", "yellow", "pink")
CITIES = ("london", "leeds", "bristol", "glasgow", "cardiff", "belfast")
UNWANTED = ("cheap", "free", "used", "second hand", "repair", "wholesale")
BANNER_SLOTS = ("300x250", "728x90", "160x600")
