"""Tables as people save them: CSV, TSV, JSON Lines, Parquet and Excel. Every cell stays text, as it was typed."""

import csv
import json
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from misgiving.data.names import column_key
from misgiving.errors import DataError, MisgivingError
from misgiving.utils.extras import require

_DELIMITED, _JSON_LINES, _WORKBOOKS = (".csv", ".tsv"), (".jsonl", ".ndjson"), (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (*_DELIMITED, *_JSON_LINES, *_WORKBOOKS, ".parquet")
MAX_WORKBOOK_BYTES, MAX_CELL_CHARACTERS = 2**30, 2**24
_SEPARATORS = ",;\t|"
_ROWS_ABOVE_HEADER, _RECORDS_LOOKED_AT, _LONGEST_HEADER = 20, 1000, 100_000

Rows = Iterator[tuple[int, list[str]]]  # with their line numbers
Fit = Callable[[list[str]], int]  # how many of these column keys a reader knows; 0 if they are no header of its


@dataclass(frozen=True)
class Table:
    """`keys` are the titles in lower case, with underscores. `names` are what a Parquet column's numbers stand for."""

    path: Path
    titles: list[str]
    header_line: int
    all_rows: Callable[[], Rows]
    separator: str = ""
    names: dict[str, list[str]] | None = None

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(title) for title in self.titles]

    def class_names(self, place: int | None) -> list[str] | None:
        return None if place is None or self.names is None else self.names.get(self.keys[place])

    def further_columns(self, *used: int | None) -> dict[str, int]:
        """The place of each titled column besides the `used` ones."""
        return {key: place for place, key in enumerate(self.keys) if key and place not in used}

    def rows(self, every: bool = False) -> Rows:
        """Each as long as the header. Empty rows and repeats of the header come only if `every` one is wanted."""
        width, titles = len(self.titles), self.titles
        with _reading(self.path):
            for line, cells in self.all_rows():
                cells = [cell.strip() for cell in cells]
                is_data = bool(cells) if every else any(cells) and cells[:width] != titles
                if line > self.header_line and is_data:
                    if any(cells[width:]):
                        raise self.error(
                            line,
                            "it has more cells than the header. Each column needs a title, and a cell that holds the "
                            "separator needs quotes",
                        )
                    yield line, cells[:width] + [""] * (width - len(cells))

    def error(self, line: int, cause: object) -> DataError:
        return DataError(f"{self.path}, line {line}: {cause}.")


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except MisgivingError:
        raise
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8. Save it as CSV UTF-8.") from error
    except Exception as error:  # each library raises whatever its parser meets
        raise DataError(f"{path} is truncated or damaged: {error}") from error


def find_header(path: Path, fit: Fit) -> Table | None:
    """The table from the row that fits best, under any separator or on any sheet; None if no row does."""
    suffix = path.suffix.lower()
    with _reading(path):
        if suffix in _DELIMITED:
            candidates = _delimited_headers(path)
        elif suffix in _WORKBOOKS:
            candidates = _workbook_headers(path)
        else:
            candidates = [_json_lines(path) if suffix in _JSON_LINES else _parquet(path)]
    ranks = [(fit(table.keys), -table.header_line, sum(map(bool, table.titles))) for table in candidates]
    if not ranks or not max(ranks)[0]:
        return None
    best = candidates[ranks.index(max(ranks))]
    sheets = {table.all_rows for table, rank in zip(candidates, ranks, strict=True) if rank[0] == max(ranks)[0]}
    if suffix in _WORKBOOKS and len(sheets) > 1:
        raise DataError(f"{path} has such a table on more than one sheet. Save the one to use by itself.")
    return best


def first_row(path: Path) -> list[str]:
    table = find_header(path, lambda keys: 1)
    return table.titles if table else []


def _headers_among(path: Path, rows: Rows, all_rows: Callable[[], Rows], separator: str = "") -> list[Table]:
    top = islice((row for row in rows if any(row[1])), _ROWS_ABOVE_HEADER)
    return [Table(path, [cell.strip() for cell in cells], line, all_rows, separator) for line, cells in top]


def _delimited_headers(path: Path) -> list[Table]:
    # Loosely, so that a table in another encoding is still recognised, and then refused by name.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = [file.readline(_LONGEST_HEADER).replace("\0", "") for _ in range(5 * _ROWS_ABOVE_HEADER)]
    tables = []
    for separator in "\t,;|" if path.suffix.lower() == ".tsv" else _SEPARATORS:
        cells = (next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines)
        tables += _headers_among(path, enumerate(cells, start=1), partial(_delimited, path, separator), separator)
    return tables


def _delimited(path: Path, separator: str) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    quoting: Any = csv.QUOTE_NONE if separator == "\t" and _is_unquoted(path) else csv.QUOTE_MINIMAL
    with path.open(encoding="utf-8-sig") as file:
        reader = csv.reader(file, delimiter=separator, skipinitialspace=True, quoting=quoting, strict=True)
        last = 0
        try:
            for cells in reader:
                yield last + 1, cells
                last = reader.line_num
        except csv.Error as error:
            raise DataError(f"{path}, line {last + 1}: a quote is not closed where its cell ends ({error}).") from error


def _is_unquoted(path: Path) -> bool:
    """Many TSV files quote nothing, and a text may then begin with a quotation mark."""
    with path.open(encoding="utf-8-sig") as file:
        try:
            rows = csv.reader(file, delimiter="\t", strict=True)
            if not any("\n" in cell for cells in rows for cell in cells):
                return False
        except csv.Error:
            return True
        file.seek(0)
        return len({line.count("\t") for line in file if line.strip()}) == 1


def _as_text(value: Any) -> str:
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list) and len(value) < 2:  # labels as a list that has one entry
        return _as_text(next(iter(value), None))
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False).strip('"')


def _workbook_headers(path: Path) -> list[Table]:
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    if size > MAX_WORKBOOK_BYTES:
        raise DataError(f"{path} is over the limit of {MAX_WORKBOOK_BYTES >> 30} GiB unpacked. Save it as CSV.")

    def rows(sheet: Any) -> Rows:
        return enumerate((list(map(_as_text, cells)) for cells in sheet.iter_rows()), start=1)

    with require("python_calamine", "excel").load_workbook(path) as workbook:
        sheets = [sheet for sheet in map(workbook.get_sheet_by_name, workbook.sheet_names) if sheet.height]
    return [table for sheet in sheets for table in _headers_among(path, rows(sheet), partial(rows, sheet))]


def _json_lines(path: Path) -> Table:
    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        with path.open(encoding="utf-8-sig") as file:
            for line, text in enumerate(file, start=1):
                try:
                    record = json.loads(text, parse_float=str, parse_int=str) if text.strip() else {}
                    yield line, {column_key(key): value for key, value in record.items()}
                except (json.JSONDecodeError, AttributeError) as error:
                    raise DataError(f"{path}, line {line}: it is no JSON object ({error}).") from error

    keys = list(dict.fromkeys(chain.from_iterable(record for _, record in islice(records(), _RECORDS_LOOKED_AT))))
    return Table(
        path, keys, 0, lambda: ((line, [_as_text(record.get(key)) for key in keys]) for line, record in records())
    )


def _parquet(path: Path) -> Table:
    from misgiving.data.readers import parquet  # pyarrow is slow to import

    titles, names = parquet.plain_columns(path)

    def rows() -> Rows:
        return enumerate((list(map(_as_text, cells)) for cells in parquet.rows(path, titles)), start=1)

    return Table(path, titles, 0, rows, names={column_key(title): value for title, value in names.items()})
