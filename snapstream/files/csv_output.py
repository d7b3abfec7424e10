"""Writing CSV that a spreadsheet cannot take for formulas."""

import pyarrow as pa
import pyarrow.compute as pc


def safe_cells(text: pa.Array) -> pa.Array:
    """Text as CSV cells. One that starts like a formula, or with an apostrophe, gains an apostrophe."""
    text = pc.if_else(
        pc.match_substring_regex(text, r"^(\s*[=+\-@＝＋－＠]|['\t\r\n])"),  # noqa: RUF001
        pc.binary_join_element_wise("'", text, ""),
        text,
    )
    # Semicolons and tabs too: where they separate cells, what follows one would start a cell.
    needs_quotes = pc.match_substring_regex(text, r'[",;\t\r\n]')
    if not pc.any(needs_quotes).as_py():
        return text
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, text)


def csv_lines(*columns: pa.Array) -> pa.Buffer:
    """Rows of CSV. Arrow's own writer quotes either all text or none."""
    cells = [safe_cells(cells) if cells.type == pa.string() else cells.cast(pa.string()) for cells in columns]
    lines = pc.binary_join_element_wise(pc.binary_join_element_wise(*cells, ","), "\n", "")
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "")[0].as_buffer()
