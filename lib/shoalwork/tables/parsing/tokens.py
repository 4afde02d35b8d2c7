"""How numbers and missing values are spelt in text."""

import re

NUMBER = re.compile(r"[-+\u2212(]?[$€£¥]? ?(\d[\d.,']*|[.,]\d+)([eE][-+]?\d+)? ?[$€£¥%)]?")
"""A loose pattern: enough to tell a number from a word, without deciding what its points and commas mean."""

# "None" may be an answer and "-" a grade, so text has fewer tokens for a missing value than numbers do.
MISSING_TOKENS_IN_TEXT = frozenset(["NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "<NA>", "\\N"])
_DASHES = ["-", "--", "\u2013", "\u2014"]
_SPREADSHEET_ERRORS = ["#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NULL!", "#NAME?"]
MISSING_TOKENS = MISSING_TOKENS_IN_TEXT.union(
    ["", "na", "N/a", "n.a.", "Null", "None", "none", "NAN", "NaT", "?", "."], _DASHES, _SPREADSHEET_ERRORS
)
"""The tokens for a missing value in a column of any type but text."""
