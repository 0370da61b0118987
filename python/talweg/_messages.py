"""The library's messages name the command line's options. This spells them as Python does."""

import re

_RENAMED = {"lambda": "alpha", "no-header": "header=False", "header": "header=True"}
_NAMES = (
    "backend checkpoint decimal degree delimiter device drop-outliers encoding fast-forward "
    "fold-column folds formula gradient header holdout huber-delta ignore l1-ratio lambda loss "
    "memory method missing no-header p skip start step steps stop-change stop-gradient target "
    "threads tol weights"
)
_WORDS = r"auto|cpu|cuda|gram|huber|logistic|plain|utf-16|windows-1252|[.,](?= |$)"
_OPTION = re.compile(
    rf"(?<![^ (])--(?P<name>{_NAMES.replace(' ', '|')})(?![\w'-])"
    rf"(?: (?:(?P<number>\d+(?:\.\d+)?(?:e[+-]?\d+)?)|(?P<word>{_WORDS}))(?![\w=]))?"
)


def _as_keyword(option: re.Match[str]) -> str:
    name = _RENAMED.get(option["name"], option["name"].replace("-", "_"))
    value = option["number"] or (option["word"] and repr(option["word"]))
    return f"`{name}={value}`" if value else f"`{name}`"


def reworded(message: str) -> str:
    return _OPTION.sub(_as_keyword, message)
