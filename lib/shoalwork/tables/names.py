"""Matching column names: with each other, and with what a user writes."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from unicodedata import normalize

from shoalwork.errors import InputError, join_names, suggestion


def normalize_name(name: str) -> str:
    """Normalise a name's case, spacing and Unicode form. Names that are then equal stand for one column."""
    return " ".join((name if name.isascii() else normalize("NFKC", name)).split()).casefold()


def match_names(stored: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """Map each stored name to the known name that it matches, or to itself if there is none.

    An exact match wins. One that ignores case and spacing counts only if it is unambiguous.
    """
    exact = set(stored) & set(known)
    unmatched = [name for name in known if name not in exact]
    counts = Counter(normalize_name(name) for name in (*unmatched, *stored) if name not in exact)
    by_folded = {normalize_name(name): name for name in unmatched if counts[normalize_name(name)] == 2}
    return {name: name if name in exact else by_folded.get(normalize_name(name), name) for name in stored}


def matching_names(pattern: str, known: Collection[str]) -> list[str]:
    """Return the known names that a name, a struct's name or a glob matches. Exact spellings win over loose ones."""
    return (
        [pattern] * (pattern in known)
        or [name for name in known if normalize_name(name) == normalize_name(pattern)]
        or [name for name in known if name.startswith(f"{pattern}.")]
        or [name for name in known if fnmatchcase(name, pattern)]
        or [name for name in known if fnmatchcase(normalize_name(name), normalize_name(pattern))]
    )


def resolve(patterns: Iterable[str], known: Collection[str], option: str) -> list[str]:
    """Expand names and globs to columns, in the order given. One that matches none is an error about `option`."""
    chosen: dict[str, None] = {}
    for pattern in patterns:
        if not (matches := matching_names(pattern, known)):
            hint = suggestion(pattern, known) or f" The columns are {join_names(known, 20)}."
            raise InputError(f"{option}: no column matches {pattern!r}.{hint}")
        chosen.update(dict.fromkeys(matches))
    return list(chosen)


def words_of(name: str) -> list[str]:
    """Split a column name, in camelCase, snake_case or the like, into lower-case words. Digits are dropped."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+|#", name)]
