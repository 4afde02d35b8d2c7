"""Matching column names: with each other, and with what a user writes."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from unicodedata import normalize

from shoalwork.errors import InputError, listing, suggestion


def folded(name: str) -> str:
    """Names that differ only in letter case, spacing or the Unicode form of a letter stand for one column."""
    return " ".join((name if name.isascii() else normalize("NFKC", name)).split()).casefold()


def match_names(stored: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """Map each stored name to the known one that it spells exactly or, failing that, unambiguously."""
    exact = set(stored) & set(known)
    loose = [name for name in known if name not in exact]
    counts = Counter(folded(name) for name in (*loose, *stored) if name not in exact)
    by_folded = {folded(name): name for name in loose if counts[folded(name)] == 2}
    return {name: name if name in exact else by_folded.get(folded(name), name) for name in stored}


def matching(pattern: str, known: Collection[str]) -> list[str]:
    """What a name or glob stands for. Exact spellings win over loose ones."""
    return (
        [pattern] * (pattern in known)
        or [name for name in known if folded(name) == folded(pattern)]
        or [name for name in known if name.startswith(f"{pattern}.")]
        or [name for name in known if fnmatchcase(name, pattern)]
        or [name for name in known if fnmatchcase(folded(name), folded(pattern))]
    )


def resolve(patterns: Iterable[str], known: Collection[str], option: str) -> list[str]:
    """The columns that names and globs stand for, in the order asked."""
    chosen: dict[str, None] = {}
    for pattern in patterns:
        if not (matches := matching(pattern, known)):
            hint = suggestion(pattern, known) or f" The columns are {listing(known, 20)}."
            raise InputError(f"{option}: no column matches {pattern!r}.{hint}")
        chosen.update(dict.fromkeys(matches))
    return list(chosen)


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+|#", name)]
