"""The record of finished work, from which the tables are made.

Each run appends to a file of its own, so shards share a folder without locks, and a run that is
killed loses at most its last line.
"""

import contextlib
import json
import time
import uuid
from pathlib import Path

from mpxjax.dataset.manifest import COLUMNS, KEYS, TableRow
from mpxjax.formats.tables import write_table

Tables = dict[str, dict[tuple[object, ...], TableRow]]


class Journal:
    def __init__(self, out: Path) -> None:
        self._out, self._folder = out, out / "journal"
        self._own = self._folder / f"{uuid.uuid4().hex}.jsonl"

    def put(self, table: str, row: TableRow) -> None:
        """Adds a row, or replaces the one with the same key. A row of its key alone removes it."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with self._own.open("a", encoding="utf-8") as stream:
            stream.write(json.dumps({"time_ns": time.time_ns(), "table": table, "row": row}) + "\n")

    def read(self) -> Tables:
        """Every table's current rows by key, over all runs."""
        records = []
        for path in self._folder.glob("*.jsonl"):
            for line in path.read_bytes().splitlines():
                with contextlib.suppress(
                    ValueError
                ):  # The line is still being written, or was cut.
                    records.append(json.loads(line))
        tables: Tables = {table: {} for table in KEYS}
        for record in sorted(records, key=lambda record: record["time_ns"]):
            table, row = record["table"], record["row"]
            key = tuple(row[column] for column in KEYS[table])
            tables[table][key] = row
            if len(row) == len(key):
                del tables[table][key]
        tables["manifest"] = {
            key: row
            for key, row in tables["manifest"].items()
            if row["source_version"] == tables["sources"].get((row["clip"],), {}).get("version")
        }
        return tables

    def write_tables(self) -> None:
        """Rewrites the CSV files until no other shard has added anything in the meantime.

        Whichever shard writes last has therefore seen the rows of every shard that ended before.
        """
        written, sizes = None, self._sizes()
        while sizes != written:
            tables = self.read()
            for table, columns in COLUMNS.items():
                ordered = (row for _, row in sorted(tables[table].items()))
                write_table(self._out / f"{table}.csv", columns, ordered)
            written, sizes = sizes, self._sizes()

    def _sizes(self) -> dict[Path, int]:
        return {path: path.stat().st_size for path in self._folder.glob("*.jsonl")}
