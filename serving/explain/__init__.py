"""Why an ad is or is not shown, worked out from its rows."""

from adindex.serving.explain.reasons import examine

__all__ = ["examine"]
