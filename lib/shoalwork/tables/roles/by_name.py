"""Guessing a column's role from its name. Its values have the last word, in `by_values`."""

import re
from enum import Enum, auto
from functools import lru_cache

from shoalwork.tables.names import normalize_name, words_of


class NameHint(Enum):
    """The role that a column's name suggests. Each member is shown with examples of such names."""

    TARGET = auto()
    """label, class, target, cluster"""
    KEY = auto()
    """customer_id, GEOID, Account Number"""
    MAYBE_KEY = auto()
    """loyalty_number, pid, account"""
    CODE = auto()
    """payment_type, zip"""
    MAYBE_CODE = auto()
    """status, sales_channel"""
    DATE = auto()
    """order_date, created_at"""
    NONE = auto()


def _word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_DIGITS = re.compile(r"\d+")
_TARGET_NAME = re.compile(r"((true|known|ground truth|gt|class|cluster|target) )?(labels?|class|target|cluster)( id)?")
_EXPORTED_INDEX_NAME = re.compile(r"unnamed: ?\d+|level_\d+|row[ _]?(num|number|nr|no)")
_KEY_WORDS = _word_set("id uuid guid uid geoid rowid")
_LAST_KEY_WORDS = _word_set("key pk fk sk identifier ssn mrn imei isbn ean upc gtin barcode msisdn iban vin seqn")
_NUMBERING_WORDS = _word_set("number no nr nbr num ref reference #")
_PERSON_WORDS = _word_set("customer cust patient subject participant respondent employee flight")
_ENTITY_WORDS = _PERSON_WORDS | _word_set(
    "account acct client user member student emp person household invoice order receipt ticket transaction txn booking "
    "policy claim loan contract card case record serial sample item product part article store vendor supplier device "
    "phone telephone mobile tracking document doc registration licence license passport batch lot session visit index"
)
_NUMBERED_ENTITY_WORDS = _word_set("account acct card phone telephone mobile serial client user member student")
_CODE_WORDS = _word_set("type code category zip postcode postal fips sku")
_MAYBE_CODE_WORDS = _word_set(
    "cat kind status class group region zone mode method channel segment reason country state province county district "
    "department dept brand gender sex race ethnicity"
)
_DATE_WORDS = _word_set("date datetime timestamp time ts epoch dt")
_UNITS = _word_set("mm cm ns us ms sec seconds")
# With one of these, a name is that of an amount: number_of_rooms, lines_of_code, reynolds_number, price_per_sku.
_AMOUNT_WORDS = _word_set(
    "of per by in to n count total sum mean avg average max min reynolds mach froude prandtl nusselt "
    "wave atomic mass copy"
)
_MONEY_WORDS = _word_set(
    "price cost fee fare amount charge spend revenue sales balance payment salary rent income loan profit usd eur"
)
# Words that end in "id" without being one, unlike "userid" or "geonameid".
_ORDINARY_WORD = re.compile(
    r".*(aid|oid|uid|acid|valid|solid|lipid|rapid|humid|hybrid|grid|covid|madrid|pyramid|vivid|rigid|morbid|turbid|smid"
    r"|otid|ptid|atid|amid|aphid|arid|corvid|rancid|tepid|timid)|.*(heid|chlorid|cerid|oxid|sulfid)|.{0,5}bid"
    r"|[mlkv]id|eyelid"
)


def name_hint(name: str) -> NameHint:
    """Return the role that a column's name suggests."""
    # Digits are normalized so that the thousands of columns p0, p1... of a wide table share one cache entry.
    return _cached_name_hint(_DIGITS.sub("0", name))


@lru_cache(maxsize=4096)
def _cached_name_hint(name: str) -> NameHint:
    if not (words := words_of(name)):
        return NameHint.NONE
    first, last = words[0], words[-1]
    if _TARGET_NAME.fullmatch(" ".join(words)):
        return NameHint.TARGET
    if last in _UNITS and not {"epoch", "timestamp", "unix", "ts"} & set(words):
        return NameHint.NONE
    if {first, last} & _KEY_WORDS or _EXPORTED_INDEX_NAME.fullmatch(normalize_name(name)):
        return NameHint.KEY
    if last.endswith("id") and not _ORDINARY_WORD.fullmatch(last):
        return NameHint.KEY if len(last) > 4 else NameHint.MAYBE_KEY
    if set(words) & _AMOUNT_WORDS or (first in _NUMBERING_WORDS and words[1:] and last not in _ENTITY_WORDS):
        return NameHint.NONE
    if _KEY_WORDS.intersection(words):
        return NameHint.KEY
    before, last = _last_two_words(words)
    # "order_num" may count orders.
    if (
        last in _LAST_KEY_WORDS
        or (last in _NUMBERING_WORDS - {"num"} and before in _ENTITY_WORDS)
        or " ".join(words) in _PERSON_WORDS
    ):
        return NameHint.KEY
    if last in _NUMBERING_WORDS or (last in _NUMBERED_ENTITY_WORDS and not is_money_name(name)):
        return NameHint.MAYBE_KEY
    if last in _CODE_WORDS or last in _MAYBE_CODE_WORDS:
        return NameHint.CODE if last in _CODE_WORDS else NameHint.MAYBE_CODE
    return NameHint.DATE if _DATE_WORDS.intersection(words) or last == "at" else NameHint.NONE


def may_be_code(name: str) -> bool:
    """Whether digits in this column may well have leading zeros, or be mixed with letters, on purpose."""
    words = words_of(name)
    is_numbered = name_hint(name) is NameHint.MAYBE_KEY and _last_two_words(words)[1] not in _NUMBERED_ENTITY_WORDS - {
        "phone",
        "account",
        "card",
    }
    return is_numbered or name_hint(name) is NameHint.KEY or bool(re.search(r"(?i:code|zip|sku|fips)$", name))


def is_money_name(name: str) -> bool:
    """Whether the name has a word for an amount of money, such as "price"."""
    return not _MONEY_WORDS.isdisjoint(words_of(name))


def _last_two_words(words: list[str]) -> tuple[str, str]:
    """Return the last two words, splitting a compound such as "custno" or "zipcode". The first may be empty."""
    if (compound := re.fullmatch(r"(.+?)(key|number|num|no|nr)", words[-1])) and compound[1] in _ENTITY_WORDS:
        return compound[1], compound[2]
    if compound := re.fullmatch(r"(.{3,}?)(code|type)", words[-1]):
        return ("", words[-1]) if words[-1] in _LAST_KEY_WORDS else (compound[1], compound[2])
    return words[-2] if words[1:] else "", words[-1]
