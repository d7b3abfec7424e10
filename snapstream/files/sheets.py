"""The cells of an xlsx workbook, as the text that its CSV would hold."""

import zipfile
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from snapstream.errors import InputError
from snapstream.files.fields import field_text
from snapstream.files.layout import Row

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 50_000_000


def read_sheet(path: Path) -> list[Row]:
    """The filled rows of the one visible sheet that holds a table."""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to over 1 GiB; save it as CSV.")
        with CalamineWorkbook.from_path(path) as book:
            sheets = [
                book.get_sheet_by_name(sheet.name, load_merged_cells=False)
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
            ]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is no whole workbook ({error}); save it again as .xlsx without a password, or as CSV."
        ) from None
    filled = [sheet for sheet in sheets if sheet.height]
    # A sheet with one row or one column, beside a wider table, holds notes.
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
    if len(tables) > 1:
        names = ", ".join(repr(sheet.name) for sheet in tables)
        raise InputError(f"{path}: the sheets {names} all hold tables; save each in a file of its own.")
    if not tables:
        return []
    sheet = tables[0]
    if sheet.height * sheet.width > MAX_CELLS:
        raise InputError(f"{path} spans over {MAX_CELLS:,} cells; clear any stray ones, or save it as CSV.")
    rows = ([field_text(cell).strip() for cell in cells] for cells in sheet.to_python())
    top = sheet.start[0] if sheet.start else 0
    return [(number, number, cells) for number, cells in enumerate(rows, top + 1) if any(cells)]
