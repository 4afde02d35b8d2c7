"""The errors that a user can fix, and helpers for wording their messages."""

import errno
import re
from collections.abc import Iterable
from difflib import get_close_matches

NOT_SQUARABLE = "The input contains NaN, infinity or values too large to square. Remove or scale them."


class InputError(ValueError):
    """A mistake in the input or the options. The message names the cause and the fix."""


class ClusterError(RuntimeError):
    """The cluster cannot finish the job. The message names the cause and what to change."""


class StorageError(ClusterError):
    """A disk or an object store has stayed unreachable through all retries."""

    @property
    def reason(self) -> str:
        return str(self.args[0])

    def __str__(self) -> str:
        return f"The storage stopped answering ({self.reason}). Once it is back, run the job again to resume it."


def without_credentials(text: str) -> str:
    """Drop `user:password@` and the query, which may be a signature, from every URL in `text`."""
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", re.sub(r"(?<=://)[^/\s]*@", "", text))


def one_line(error: BaseException) -> str:
    """Return another library's error message as one short line without credentials, to quote in one of ours."""
    return without_credentials(" ".join(str(error).split()))[:400].rstrip(".") or type(error).__name__


def is_disk_full(error: BaseException) -> bool:
    """Return whether `error` means a full disk. Arrow and DuckDB say so only in the message, with no `errno`."""
    message_matches = "No space left" in str(error) or "not enough space on the disk" in str(
        error
    )  # the second on Windows
    return message_matches or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return " Did you mean ...?" if one of `known` is close to `word`, else nothing."""
    by_folded = {name.casefold(): name for name in known}
    close = get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def join_names(names: Iterable[str], max_names: int = 8) -> str:
    """Join names with commas, cutting a long list short."""
    names = list(names)
    rest = f" and {len(names) - max_names:,} more" if len(names) > max_names else ""
    return ", ".join(names[:max_names]) + rest


def count_with_noun(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 row" or "2,000 rows"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"
