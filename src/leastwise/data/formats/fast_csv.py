"""Parsing a chunk of delimited text by our kernel, or else by Arrow.

The kernel takes the usual kind: plain numbers and labels, a row a line. It reads each byte once, where Arrow first
finds the cells and then converts them. Both decline whatever the `csv` module might read otherwise.
"""

import re
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING, Literal

import numpy as np

from ...numerics.double import add, multiply, two_sum
from ...numerics.kernels.buffers import AHEAD, address_of
from ...numerics.kernels.jit import bare_kernel, helper, python_allowance
from ...numerics.kernels.lanes import byte, peek, prefetch
from ..columns import LONG, Array, Column, Labels, is_missing
from ..convert import from_arrow
from ..meaning import Date, Meaning, Number
from .table import Plan, Request, is_empty

if TYPE_CHECKING:
    import pyarrow as pa


SKIP = 0
NUMBER = 1  # with a decimal point; an empty cell and NA are missing
LABEL = 2

_NEWLINE, _RETURN, _QUOTE, _MINUS, _PLUS, _POINT, _ZERO, _LOWER_E, _UPPER_E, _UPPER_N, _UPPER_A = b'\n\r"-+.0eENA'
_LARGEST_EXPONENT = 250
_EACH_BYTE = 0x0101010101010101
_TILE = 128  # rows


def parse_plain(text: bytes, newlines: int, delimiter: str, kinds: list[int]) -> list[Column] | None:
    """The columns that are not skipped. `kinds` has one entry for each cell of a row."""
    if not text.endswith(b"\n"):
        return parse_plain(text + b"\n", newlines + 1, delimiter, kinds)
    characters = np.frombuffer(text, np.uint8)
    numbers = np.empty((kinds.count(NUMBER), newlines))
    spans = np.empty((kinds.count(LABEL), newlines, 2), np.int64)
    work = np.empty((6, _TILE), np.int64)
    if not _parse_rows(characters, ord(delimiter), np.array(kinds), _powers_of_ten(), work, numbers, spans):
        return None
    by_kind = {NUMBER: iter(numbers), LABEL: (_labels(characters, of_column) for of_column in spans)}
    return [next(by_kind[kind]) for kind in kinds if kind != SKIP]


@cache
def _powers_of_ten() -> Array:
    """The powers of ten in double-double, from the least exponent to the largest."""
    powers = [Fraction(10) ** exponent for exponent in range(-_LARGEST_EXPONENT, _LARGEST_EXPONENT + 1)]
    return np.array([[float(power), float(power - Fraction(float(power)))] for power in powers])


@bare_kernel
def _parse_rows(
    text: Array, delimiter: int, kinds: Array, powers: Array, work: Array, numbers: Array, spans: Array
) -> bool:
    """Fill in the numbers, and where each label starts and stops. The text ends with a newline, as every row does.

    Where a cell starts depends on the one before it. So a tile of rows is read column by column, with a cursor in
    each row, which lets the processor work on many cells at once.
    """
    origin = line = address_of(text)
    end = origin + text.size
    cursors = work[0]
    for first in range(0, numbers.shape[1], _TILE):
        count = min(_TILE, numbers.shape[1] - first)
        for row in range(count):
            cursors[row] = line
            line = _next_line(line, end)
        numbers_read = labels_read = 0
        for column in range(kinds.size):
            mark = delimiter if column + 1 < kinds.size else _NEWLINE
            if kinds[column] == NUMBER:
                if not _read_numbers(work, end, mark, powers, numbers[numbers_read, first : first + count]):
                    return False
                numbers_read += 1
                continue
            for row in range(count):
                start, stop, at, sound = _read_label(cursors[row], delimiter)
                cursors[row] = _next_cell(at, mark)
                if not (sound and cursors[row]):
                    return False
                if kinds[column] == LABEL:
                    spans[labels_read, first + row, 0] = start - origin
                    spans[labels_read, first + row, 1] = stop - origin
            labels_read += kinds[column] == LABEL
    return True


@helper
def _read_numbers(work: Array, end: int, mark: int, powers: Array, values: Array) -> bool:
    """Read a number at each cursor, and move it on. `work` has the cursors, and room for lengths and four words."""
    cursors, lengths, words = work[0], work[1], work[2:]
    one = powers.ctypes.data + 16 * _LARGEST_EXPONENT
    for row in range(len(values)):
        for i in range(4):
            words[i, row] = _word(cursors[row] + 8 * i) if cursors[row] + 32 <= end else np.uint64(0)
    declined = 0
    for row in range(len(values)):
        values[row], lengths[row] = _read_decimal(words, row, mark, powers, False)
        declined += not lengths[row]
    for row in range(len(values) if declined > len(values) // 4 else 0):
        values[row], lengths[row] = _read_decimal(words, row, mark, powers, True)
    for row in range(len(values)):
        cursors[row] += lengths[row]
        if not lengths[row]:
            values[row], at, sound = _read_number(cursors[row], one)
            cursors[row] = _next_cell(at, mark)
            if not (sound and cursors[row]):
                return False
    return True


@helper
def _word(at: int) -> np.uint64:
    """Eight bytes, of which the first is the lowest."""
    return np.float64(peek(at)).view(np.uint64)


@helper
def _next_line(at: int, end: int) -> int:
    while at + 8 <= end:
        others = _word(at) ^ np.uint64(_NEWLINE * _EACH_BYTE)
        if (others - np.uint64(_EACH_BYTE)) & ~others & np.uint64(128 * _EACH_BYTE):  # some byte is 0
            break
        at += 8
    while byte(at) != _NEWLINE:
        at += 1
    return at + 1


@helper
def _next_cell(at: int, mark: int) -> int:
    """The address after the mark that ends a cell, or 0 if that is not there."""
    at += byte(at) == _RETURN
    return at + 1 if byte(at) == mark else 0


@helper
def _leading_digits(word: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The values of the digits with which a word starts, a byte each, and how many bits they take."""
    word ^= np.uint64(_ZERO * _EACH_BYTE)
    above_nine = ((word + np.uint64(118 * _EACH_BYTE)) | word) >> np.uint64(7) & np.uint64(_EACH_BYTE)
    leading = (above_nine - np.uint64(1)) & ~above_nine
    return word & leading, (leading & np.uint64(_EACH_BYTE)) * np.uint64(_EACH_BYTE) >> np.uint64(53)


@helper
def _eight_digits(word: np.uint64) -> float:
    """Join neighbours: digits into pairs, pairs into fours, and fours into the number."""
    word = word * np.uint64(10 << 8 | 1) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    word = word * np.uint64(100 << 16 | 1) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    return float(np.int64(word * np.uint64(10_000 << 32 | 1) >> np.uint64(32)))


@helper
def _read_decimal(words: Array, row: int, mark: int, powers: Array, long: bool) -> tuple[float, int]:
    """The double nearest a cell such as -12.345, and the cell's length with its mark; 0 if it is not of that kind.

    The point must be among the first 7 bytes, before up to 7 decimals or, if `long`, 23. No branch depends on the
    cell, so a loop over rows vectorises.
    """
    low_byte, eight, word_bits, in_word = np.uint64(255), np.uint64(8), np.uint64(64), np.uint64(63)
    head = np.uint64(words[0, row])
    negative = head & low_byte == np.uint64(_MINUS)
    used = eight if negative else np.uint64(0)
    whole, bits = _leading_digits(head >> used)
    value = _eight_digits(whole << eight << (np.uint64(56) - bits & in_word))
    used += bits
    used += eight if head >> (used & in_word) & low_byte == np.uint64(_POINT) else np.uint64(0)
    sound = (bits > np.uint64(0)) & (used < word_bits)
    offset = used if sound else eight
    low = 0.0
    after = np.uint64(0)
    going = True
    for i in range(3 if long else 1):
        word = np.uint64(words[i, row]) >> offset | np.uint64(words[i + 1, row]) << (word_bits - offset)
        decimals, bits = _leading_digits(word if going else np.uint64(0))
        used += bits
        after = word >> (bits & in_word) & low_byte if going else after
        going = bits == word_bits
        if long:
            power = _LARGEST_EXPONENT - 8 * (i + 1)
            part, part_low = multiply(_eight_digits(decimals), 0.0, powers[power, 0], powers[power, 1])
            value, low = add(value, low, part, part_low)
        else:  # only the quotient is rounded
            value = (value * 1e8 + _eight_digits(decimals)) / 1e8
    value, certain = _rounded(value, low)
    sound &= certain & (after == np.uint64(mark))
    return -value if negative else value, int(np.int64(used)) // 8 + 1 if sound else 0


@helper
def _read_label(at: int, delimiter: int) -> tuple[int, int, int, bool]:
    """The addresses where its text starts and stops, the one after the cell, and whether it is free of stray quotes."""
    quoted = byte(at) == _QUOTE
    start = stop = at + quoted
    end = _QUOTE if quoted else delimiter
    while byte(stop) != end and byte(stop) != _NEWLINE and byte(stop) != _RETURN and byte(stop) != _QUOTE:
        stop += 1
    return start, stop, stop + quoted, (byte(stop) == _QUOTE) == quoted


@helper
def _read_digits(at: int, digits: np.uint64) -> tuple[np.uint64, int]:
    """Append digits to a whole number, and give the address after them. It stops at a twentieth."""
    while np.uint64(byte(at) - _ZERO) < np.uint64(10) and digits < np.uint64(10**18):
        digits = np.uint64(10) * digits + np.uint64(byte(at) - _ZERO)
        at += 1
    return digits, at


@helper
def _read_number(at: int, one: int) -> tuple[float, int, bool]:
    """The nearest double, the address after what was read, and whether the value is certain."""
    negative = byte(at) == _MINUS
    start = at + negative
    digits, at = _read_digits(start, np.uint64(0))
    if at == start:
        is_na = byte(at) == _UPPER_N and byte(at + 1) == _UPPER_A
        return np.nan, at + 2 * is_na, not negative
    exponent = 0
    if byte(at) == _POINT:
        start = at + 1
        digits, at = _read_digits(start, digits)
        exponent = start - at
    if byte(at) == _LOWER_E or byte(at) == _UPPER_E:
        downward = byte(at + 1) == _MINUS
        start = at + 1 + (downward or byte(at + 1) == _PLUS)
        written, at = _read_digits(start, np.uint64(0))
        if at == start or written > np.uint64(1_000):
            return np.nan, at, False
        exponent += int(np.int64(written)) * (-1 if downward else 1)
    value, certain = _nearest_double(digits, exponent, one)
    return value * (1 - 2 * negative), at, certain


@helper
def _nearest_double(digits: np.uint64, exponent: int, one: int) -> tuple[float, bool]:
    """The double nearest digits·10^exponent, and whether it is safely far from a tie. `one` is the address of 1."""
    if digits < np.uint64(2**53) and -22 <= exponent <= 0:  # both are doubles, so only the quotient is rounded
        return np.int64(digits) / peek(one - 16 * exponent), True
    if not -_LARGEST_EXPONENT <= exponent <= _LARGEST_EXPONENT:
        return np.nan, False
    high = np.float64(digits)
    low = np.float64(np.int64(digits - np.uint64(high)))
    high, low = multiply(high, low, peek(one + 16 * exponent), peek(one + 16 * exponent + 8))
    return _rounded(high, low)


@helper
def _rounded(high: float, low: float) -> tuple[float, bool]:
    """The double nearest a double-double, and whether it is safely far from a tie."""
    high, low = two_sum(high, low)
    return high, high + low * (1 + 1e-12) == high


def _labels(characters: Array, spans: Array) -> Labels:
    codes = np.empty(len(spans), np.int32)
    first_rows = np.empty(len(spans), np.int64)
    slots = np.full(2 ** (len(spans).bit_length() + 1), -1, np.int32)
    count = _number_labels(characters, spans, slots, codes, first_rows)
    text = characters.data
    return Labels(codes, tuple(str(text[start:stop], "utf-8") for start, stop in spans[first_rows[:count]].tolist()))


@bare_kernel
def _number_labels(text: Array, spans: Array, slots: Array, codes: Array, first_rows: Array) -> int:
    """Give the labels codes in order of appearance, by a hash table of codes, and count them."""
    origin = address_of(text)
    count = 0
    for row in range(len(spans)):
        prefetch(origin + spans[min(row + AHEAD, len(spans) - 1), 0])
        start = origin + spans[row, 0]
        length = spans[row, 1] - spans[row, 0]
        bits = np.uint64(1)
        for at in range(start, start + length):
            bits = (bits ^ np.uint64(byte(at))) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(bits >> np.uint64(40)) & (slots.size - 1)
        while slots[slot] >= 0:
            other = first_rows[slots[slot]]
            if spans[other, 1] - spans[other, 0] == length and _same_bytes(start, origin + spans[other, 0], length):
                break
            slot = (slot + 1) & (slots.size - 1)
        if slots[slot] < 0:
            slots[slot] = count
            first_rows[count] = row
            count += 1
        codes[row] = slots[slot]
    return count


@helper
def _same_bytes(first: int, second: int, length: int) -> bool:
    alike = 0
    while alike < length and byte(first + alike) == byte(second + alike):
        alike += 1
    return alike == length


Form = Literal["double", "integer", "instant", "text"]
_KINDS: dict[Form, int] = {"double": NUMBER, "text": LABEL}


def parse_quickly(text: bytes, newlines: int, delimiter: str, names: list[str], plan: Plan) -> dict[str, Column] | None:
    if not plan or len(names) == 1:
        return None
    columns = _by_kernel(text, newlines, delimiter, names, plan) or _by_arrow(text, delimiter, names, plan)
    if columns is None or _may_have_blank_rows(columns):
        return None
    exact = {  # the first rows did not show that these whole numbers can be too long for a double
        name: Request(role, replace(meaning, long=True))
        for name, (role, meaning) in plan.items()
        if isinstance(meaning, Number) and meaning.whole and not meaning.long and _has_long(columns[name])
    }
    padded = {
        name: Request(role)
        for name, (role, meaning) in plan.items()
        if isinstance(meaning, Number) and _may_be_padded(columns[name], meaning.digits, text)
    }
    return parse_quickly(text, newlines, delimiter, names, {**plan, **exact, **padded}) if exact or padded else columns


def _may_be_padded(column: Column, digits: int, text: bytes) -> bool:
    """Whether the least number is short of the usual digits, and the text has it with zeros in their place."""
    if digits < 2 or not isinstance(column, np.ndarray):
        return False
    least = np.fmin.reduce(column)
    return bool(0 <= least < 10.0 ** (digits - 1)) and f"{int(least):0{digits}}".encode() in text


def _has_long(column: Column) -> bool:
    return isinstance(column, np.ndarray) and bool((np.abs(column) >= LONG).any())


def _by_kernel(text: bytes, newlines: int, delimiter: str, names: list[str], plan: Plan) -> dict[str, Column] | None:
    decimal = _decimal_mark(plan)
    forms = {name: _form(request.meaning, decimal, delimiter) for name, request in plan.items()}
    if decimal != "." or delimiter not in ",;\t|" or not _KINDS.keys() >= set(forms.values()):
        return None
    if python_allowance.covers(5e-9 * len(text)):  # a small file is not worth loading Numba for
        return None
    positions = {name: i for i, name in enumerate(names)}  # names may repeat
    in_order = sorted(plan, key=positions.__getitem__)
    kinds = [SKIP] * len(names)
    for name in plan:
        kinds[positions[name]] = _KINDS[forms[name]]
    columns = parse_plain(text, newlines, delimiter, kinds)
    return None if columns is None else dict(zip(in_order, columns))


def _by_arrow(text: bytes, delimiter: str, names: list[str], plan: Plan) -> dict[str, Column] | None:
    table = None if _has_spaces_to_skip(text, delimiter) else _read(text.replace(b"\r", b""), delimiter, names, plan)
    if table is None:
        return None
    columns = {name: from_arrow(values, name) for name, values in zip(plan, table.columns)}
    for values, column in zip(table.columns, columns.values()):
        # Arrow has more spellings of NaN than we have of a missing value.
        if isinstance(column, np.ndarray) and np.count_nonzero(np.isnan(column)) > values.null_count:
            return None
    return columns


def _has_spaces_to_skip(text: bytes, delimiter: str) -> bool:
    """Arrow takes a quote after a space for text, and two spaces for an empty cell."""
    if delimiter == " ":
        return b"  " in text
    if b'"' not in text or b' "' not in text:
        return False
    return re.search(rf'(?:^|{re.escape(delimiter)}) +"'.encode(), text, re.MULTILINE) is not None


def _read(text: bytes, delimiter: str, names: list[str], plan: Plan) -> "pa.Table | None":
    import pyarrow as pa
    from pyarrow import csv

    meanings = [request.meaning for request in plan.values() if request.meaning]
    decimal = _decimal_mark(plan)
    of_form = {
        "double": pa.float64(),
        "integer": pa.int64(),
        "instant": pa.timestamp("us"),
        "text": pa.dictionary(pa.int32(), pa.string()),
    }
    keys = {name: str(i) for i, name in enumerate(names)}  # names may repeat
    types = {keys[name]: of_form[_form(request.meaning, decimal, delimiter)] for name, request in plan.items()}
    if pa.int64() in types.values() and any(x in text and b"0" + x in text for x in (b"x", b"X")):
        types = {key: of_form["text"] if t == pa.int64() else t for key, t in types.items()}  # Arrow reads 0x10 as 16
    try:
        return csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(
                use_threads=False,
                block_size=max(1 << 19, 2048 * len(names)),  # small enough to stay in cache
                column_names=[str(i) for i in range(len(names))],
            ),
            csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in text),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                include_columns=list(types),
                null_values=list(next((m.missing for m in meanings if isinstance(m, Number | Date)), [""])),
                decimal_point=decimal,
            ),
            pa.system_memory_pool(),  # the default one reserves 1 GB of address space
        )
    except pa.ArrowInvalid:
        return None


def _decimal_mark(plan: Plan) -> str:
    meanings = (request.meaning for request in plan.values())
    return next((meaning.decimal for meaning in meanings if isinstance(meaning, Number) and meaning.decimal), ".")


def _form(meaning: Meaning | None, decimal: str, delimiter: str) -> Form:
    """What a parser can be left to make of a column's cells."""
    if isinstance(meaning, Number) and meaning.plain and meaning.decimal in (decimal, None):
        fractions_are_plain = meaning.decimal or (decimal == "." and delimiter == ",")
        return "double" if fractions_are_plain and not meaning.long else "integer"
    if isinstance(meaning, Date) and meaning.plain:
        return "instant"
    return "text"


def _may_have_blank_rows(columns: dict[str, Column]) -> bool:
    """Only the columns that were not parsed can tell a blank row from one with missing values."""
    empty: Array = np.ones(len(next(iter(columns.values()))), bool)
    for column in columns.values():
        if isinstance(column, Labels):
            empty &= column.lookup([is_empty(name) for name in column.names], True)
        else:
            empty &= is_missing(column)
        if not empty.any():
            return False
    return True
