"""A deployment with awkward snapshots, and all that two engines must agree on."""

import csv
import gzip
import json
import random
from collections import Counter

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from adindex.core.store.table_rows import rows_of
from adindex.core.times import now
from tests.support.events import event
from tests.support.random_world import RandomWorld
from tests.support.random_world.rows import for_reference
from tests.support.site import Site, ads_of

_SETTINGS = "max_rejected = 0.5\nshards = 2\n"
_HISTORY = """
source = "history"
snapshot = "history"
latest_by = "revision"
where = "state <> 'gone'"
columns = { bid_micros = "price * 1000000" }
"""
_LISTS = """
source = "lists"
snapshot = "lists.csv"
latest_by = "revision"
split = "string_split(words, ' ')"
columns = { text = "element", match_type = "dimension('kinds', kind, 'name')" }
"""
_KINDS = '[dimensions.kinds]\nsnapshot = "kinds.csv"\nkey = "kind"'


class AwkwardSite(Site):
    def __init__(self, folder, settings="", spark=""):
        super().__init__(folder, f"{_SETTINGS}{settings}\n{_KINDS}\n[spark]\nrows_per_task = 150\n{spark}")
        self.world = RandomWorld(random.Random(7), scale=3)
        self._snapshot = self.world.tables()
        ads = self._snapshot["ads"]
        ads += [ads[0], ads[1] | {"title": "another"}, ads[2] | {"id": None}]
        self.model_snapshots(self._snapshot)
        pq.write_table(
            pq.read_table(folder / "keywords.parquet"), folder / "keywords.parquet", row_group_size=50
        )
        _write_history(folder / "history")
        (folder / "kinds.csv").write_text("kind,name\n1,broad\n")
        lists = (f"list{row % 20},{row},1,1,w{row} silk\n" for row in range(60))
        (folder / "lists.csv").write_text("id,revision,kind,ad_group_id,words\n" + "".join(lists))
        (folder / "scores").mkdir()
        pq.write_table(
            pa.table({"id": pa.array([1, 2], pa.int8()), "quality": [2.0, 0.5]}), folder / "scores/a.parquet"
        )
        pq.write_table(
            pa.table({"quality": [3.0], "ID": [2**40], "note": ["x"]}), folder / "scores/b.parquet"
        )
        self.set_table("keywords", 'snapshot = "keywords.parquet"', _HISTORY, 'source = "live_only"', _LISTS)
        self.set_table("scores", 'snapshot = "scores"')

    def change_at_random(self, moment):
        """Moves rows between shards, among other things."""
        present = {table: {row["id"]: row for row in rows} for table, rows in self._snapshot.items()}
        events = [
            event(table, row_id, row, moment)
            for table, row_id, row in (self.world.change(present) for _ in range(80))
            if table in ("ads", "keywords", "holds") and not (row and for_reference(table, row)["rejected"])
        ]
        self.post(*events)

    def outcome(self):
        store = self.store
        manifest, report = store.current(), None
        with store.hold(manifest.version), store.folder.scratch() as folder:
            store.verify_all(manifest.files().values())
            rows = {
                table: [
                    Counter(map(json.dumps, pq.read_table(part).to_pylist())) for part in each.files(folder)
                ]
                for table, each in rows_of(store, manifest).items()
            }
        if manifest.report:
            report = msgspec.to_builtins(manifest.report)
            report["tables"] = {table: counts | {"seconds": 0} for table, counts in report["tables"].items()}
        lookups = RandomWorld(random.Random(8), scale=3)
        with self.open_index() as index:
            answers = [ads_of(index.lookup(**lookups.lookup())) for _ in range(300)]
        return {
            "mapping": manifest.mapping,
            "rows": rows,
            "rejects": Counter((each.table, each.id, each.reason) for each in self.rejects(limit=999)),
            "measures": msgspec.structs.replace(manifest.measures, measured_at=0),
            "report": report,
            "answers": answers,
        }


def change_alike(*sites):
    moment = now()
    for site in sites:
        site.change_at_random(moment)


def _write_history(folder):
    """Only the first file tells that 1,250 has a decimal comma, and an id's revisions lie in both."""
    files = {
        "phrase": [
            ["007", 1, "on", "red", "0,5"],
            ["h1", 10, "on", "silk", "2"],
            ["h2", 1, "on", "red", "1"],
        ],
        "broad": [
            ["007", 2, "on", "silk", "1,250"],
            ["h1", 9, "on", "red", "3"],
            ["h2", 2, "gone", "red", "1"],
        ],
        "exact": [
            ["h3", 1, "on", "red", "1"],
            ["h3", 1, "on", "silk", "1"],
            ["5", 1, "on", "shared id", "9"],
            *([f"list{number}:silk", 1, "on", "an element's id", "9"] for number in range(8)),
        ],
    }
    for match_type, rows in files.items():
        path = folder / f"match_type={match_type}/part.csv.gz"
        path.parent.mkdir(parents=True)
        with gzip.open(path, "wt", newline="") as file:
            header = ["id", "revision", "state", "text", "price", "ad_group_id"]
            csv.writer(file, delimiter=";").writerows([header, *([*row, "1"] for row in rows)])
