"""Open Images: a table of boxes in fractions, and another that names its class codes."""

from collections.abc import Iterator

from boxwood.data.folder import Folder, name_of
from boxwood.data.formats.common import whole_file
from boxwood.data.formats.table import read_table, rows_in
from boxwood.data.formats.table_header import find_tables
from boxwood.data.labels import Labels


def read(folder: Folder, labels: Labels) -> None:
    tables = [table for table in find_tables(folder) if table.is_open_images]
    names = dict(_descriptions(folder)) if tables else {}
    for table in tables:
        read_table(table, folder, labels, names)


def _descriptions(folder: Folder) -> Iterator[tuple[str, str]]:
    for file in [*folder.files(".csv"), *folder.files_above("metadata")]:
        if "class" in name_of(file).lower():
            with whole_file(file, "class descriptions"):
                yield from ((row[0], row[1]) for _, row in rows_in(file, ",") if len(row) == 2)
