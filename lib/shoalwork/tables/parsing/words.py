"""How a number, and the lack of a value, are spelt."""

import re

NUMBER = re.compile(r"[-+\u2212(]?[$€£¥]? ?(\d[\d.,']*|[.,]\d+)([eE][-+]?\d+)? ?[$€£¥%)]?")
"""Loosely: enough to tell a number from a word, without saying what its marks mean."""

# "None" may be an answer and "-" a grade, so text has fewer spellings of a gap than numbers do.
MISSING_IN_TEXT = frozenset(["NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "<NA>", "\\N"])
_DASHES = ["-", "--", "\u2013", "\u2014"]
_SPREADSHEET_ERRORS = ["#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NULL!", "#NAME?"]
GAPS = MISSING_IN_TEXT.union(
    ["", "na", "N/a", "n.a.", "Null", "None", "none", "NAN", "NaT", "?", "."], _DASHES, _SPREADSHEET_ERRORS
)
