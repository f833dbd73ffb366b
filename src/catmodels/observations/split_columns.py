"""Several features coded in one cell, such as 011, 011.png or red-circle."""

import re
from collections.abc import Sequence

from catmodels.exceptions import InputError
from catmodels.io.cell_parsing import format_value_list
from catmodels.messages import format_option

FILE_NAME = re.compile(r"(?:.*[/\\])?(.+)\.(?:png|jpe?g|bmp|gif|tiff?|svg|webp|wav|mp3|ogg|mp4|avi|mov)", re.IGNORECASE)


def split_codes(name: str, codes: Sequence[str], separator: str) -> list[list[str]]:
    """Return each code's parts: those between the separators, or else its characters. A file name gives its stem."""
    stems = [match[1] if (match := FILE_NAME.fullmatch(code)) else code for code in codes]
    parts = [stem.split(separator) if separator else list(stem) for stem in stems]
    option = format_option("split_column", name)
    if not parts:
        raise InputError(f"{option}: the column is empty.")
    for code, code_parts in zip(codes, parts, strict=True):
        if len(code_parts) != len(parts[0]):
            message = f"{option}: {codes[0]} has {len(parts[0])} parts, but {code} has {len(code_parts)}."
            hint = f" Keep any leading zeros, or give a separator: {_format_separator_option(name)}."
            raise InputError(message if separator else message + hint)
    return parts


def _format_separator_option(name: str) -> str:
    return format_option("split_column", f"{name}=SEPARATOR")


def check_not_coded(name: str, values: Sequence[str]) -> None:
    """Raise if the distinct values of a dimension look like codes for several features."""
    is_digit_code = all(value.isdecimal() and len(value) == len(values[0]) > 1 for value in values)
    if is_digit_code and any(value.startswith("0") for value in values):
        kind = "digit strings with leading zeros"
        alternative = "If they are numbers, remove the leading zeros."
    elif values and all(FILE_NAME.fullmatch(value) for value in values):
        kind = "file names"
        alternative = f"Or join a table of their coordinates with {format_option('stimuli')} and {format_option('on')}."
    else:
        return
    raise InputError(
        f"The dimension {name} holds {kind}: {format_value_list(values, 3)}. To read each character or part as a "
        f"feature, add {format_option('split_column', name)} or {_format_separator_option(name)}. {alternative}"
    )
