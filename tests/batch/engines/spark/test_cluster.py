"""Builds and merges on a real standalone cluster give what local ones give. They share one session."""

import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pyarrow.parquet as pq
import pytest

from adindex.analytics.warehouse.engines import SparkEngine
from adindex.batch.engines.spark.file_transfer import SharedDiskTransfer
from adindex.batch.engines.spark.session import open_spark
from adindex.batch.engines.spark.stages import StageRunner
from adindex.core.config.builds import SparkSettings
from adindex.core.errors import InputError, UnavailableError
from adindex.core.progress import no_progress
from adindex.core.store.s3.bucket import Bucket
from adindex.core.times import DAY, SECOND
from tests.batch.engines.spark.awkward_site import AwkwardSite, change_alike
from tests.batch.engines.spark.cluster import ENVIRONMENT, SPARK_HOME, Standalone
from tests.support import random_events
from tests.support.deltas import merging
from tests.support.event_site import EventSite
from tests.support.market import FROM_LOGS, Market
from tests.support.needs import needs_programs
from tests.support.processes import eventually
from tests.support.s3 import BUCKET, variables

pytestmark = pytest.mark.timeout(600)

ON_SPARK = 'engine = "spark"'


@pytest.fixture(scope="module")
def standalone(tmp_path_factory, s3_server):
    """Starts after the S3 server, so that the executors have its address and keys."""
    cluster = Standalone(tmp_path_factory.mktemp("spark"))
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (ENVIRONMENT | variables(s3_server.address)).items():
            patch.setenv(name, value)
        try:
            with needs_programs():
                cluster.start()
            yield cluster
        finally:
            cluster.close()


@pytest.fixture(scope="module")
def spark(standalone):
    with open_spark(SparkSettings(master=standalone.url, properties=standalone.properties)) as context:
        yield context


@pytest.fixture(scope="module")
def built(standalone, spark, tmp_path_factory):
    """Two equal sites: one built locally, and one on Spark, which lost a worker meanwhile."""
    folder = tmp_path_factory.mktemp("sites")
    local, sparked = AwkwardSite(folder / "local"), AwkwardSite(folder / "spark", ON_SPARK)
    local.build()
    with ThreadPoolExecutor(1) as thread:
        building = thread.submit(sparked.build)
        eventually(lambda: standalone.stalled.exists() or building.done(), seconds=250)
        was_midway = not building.done()
        standalone.kill("doomed")
        building.result()
    assert was_midway
    return local, sparked, local.outcome(), sparked.outcome()


def test_a_build_that_loses_a_worker_equals_a_local_one(built):
    _, _, expected, found = built
    assert sum(map(bool, expected["answers"])) > 30 and len(expected["rejects"]) > 5
    assert all(expected["rows"]["keywords"])
    assert found == expected


def test_a_merge_equals_a_local_one_and_keeps_the_files_that_have_not_changed(built):
    local, sparked, before, _ = built
    change_alike(local, sparked)
    with merging(compact=False):
        assert local.merge().delta and sparked.merge().delta
    change_alike(local, sparked)
    with merging(compact=True):
        local.merge()
        merged, full = sparked.merge(), sparked.store.manifest(1)
    found = sparked.outcome()
    assert found == local.outcome() and found["answers"] != before["answers"]
    assert merged.base_rows["campaigns"] == full.base_rows["campaigns"]
    assert set(merged.index_files()) & set(full.index_files())


@pytest.mark.chaos
def test_executors_reach_a_store_and_a_snapshot_in_s3(built, tmp_path):
    url = f"s3://{BUCKET}/spark"
    local, sparked = (
        AwkwardSite(tmp_path / "local"),
        AwkwardSite(tmp_path / "s3", f'{ON_SPARK}\nstore = "{url}/store"'),
    )
    Bucket(url).upload("campaigns.parquet", local.folder / "campaigns.parquet")
    for site in (local, sparked):
        for table in site.config.tables.keys() - {"ad_groups", "ads", "keywords"}:
            site.set_table(table)
        site.set_table("campaigns", f'snapshot = "{url}/campaigns.parquet"')
        site.build()
    change_alike(local, sparked)
    local.merge()
    sparked.merge()
    assert sparked.outcome() == local.outcome()
    assert not Bucket(url).ages("store/work/")


def test_the_steps_before_training_give_the_model_that_local_ones_give(built, tmp_path, monkeypatch):
    market, run, stages = Market(tmp_path, FROM_LOGS), SparkEngine.run, []
    market.build()
    market.log(1_500)
    local = market.train()
    for name in ("derived", "models"):
        shutil.rmtree(market.config.store_path / name)
    monkeypatch.setattr(SparkEngine, "run", lambda *given: stages.append(given[1]) or run(*given))
    sparked = market.configure(f"{ON_SPARK}\n[events]\n[click_model]\n{FROM_LOGS}").train()
    assert stages == ["join", "extract", "sample"]
    assert local.file and sparked.file == local.file and sparked.logloss == pytest.approx(local.logloss)


def test_a_refresh_equals_a_local_one_and_hot_keys_are_shared_among_tasks(built, tmp_path, monkeypatch):
    settings = f'{random_events.SETTINGS}[events]\nticket_keys = ["the same for both sites"]'
    local = EventSite(tmp_path / "local", settings)
    on_spark = f"{ON_SPARK}\n{settings}\n[spark]\nrows_per_task = 700"
    sparked = EventSite(tmp_path / "spark", on_spark, f"s3://{BUCKET}/warehouse-on-spark")
    now, run, shares = random_events.NOW, SparkEngine.run, {}
    events = random_events.RandomEvents(local, random.Random(0)).more(1_100)
    events = [event for event in events if event["at"] > now - DAY][:400]
    hot = {"ad_id": "a1", "user_id": "u1", "ip": "81.2.69.1", "price_micros": 5}
    events += [
        hot | {"id": f"hot{n}", "type": ("impression", "click")[n % 2], "at": now - n * SECOND}
        for n in range(4 * len(events))
    ]

    def run_and_count(engine, stage, tasks):
        paths = run(engine, stage, tasks)
        shares[stage] = [pq.read_metadata(path).num_rows for path in paths]
        return paths

    monkeypatch.setattr(SparkEngine, "run", run_and_count)
    for site in (local, sparked):
        site.time = now
        site.build()
        site.send(*events)
        site.refresh()
    for table in ("raw", "events", "impressions", "conversions", "spend", "rollups", "site_rollups"):
        assert sparked.rows_in(table) == local.rows_in(table) != []
    for stage in ("events: clicks", "events", "impressions"):
        assert max(shares[stage]) < 0.4 * sum(shares[stage])


def test_a_broken_file_gets_the_message_of_a_local_build(built, tmp_path):
    site = AwkwardSite(tmp_path / "site")
    (site.folder / "history/a.csv").write_text("id,text\n1,one,too many\n")
    messages = []
    for engine in ("local", "spark"):
        site.config = msgspec.structs.replace(site.config, engine=engine)
        with pytest.raises(InputError, match="line 2 has more cells") as raised:
            site.build()
        messages.append(str(raised.value))
    assert messages[0] == messages[1]


def test_an_executor_that_cannot_reach_the_store_gives_one_message(built, spark, tmp_path):
    with pytest.raises(UnavailableError) as raised:
        StageRunner(spark, SharedDiskTransfer(), no_progress).run(
            "index", tmp_path / "not mounted", None, [1], max
        )
    assert str(raised.value).startswith(f"Spark cannot reach {tmp_path / 'not mounted'} from ")
    assert "Mount the store" in str(raised.value) and "\n" not in str(raised.value)


@pytest.mark.chaos
def test_spark_submit_chooses_the_master(standalone, tmp_path):
    local, sparked = (
        AwkwardSite(tmp_path / "local"),
        AwkwardSite(tmp_path / "spark", spark='master = "local[nonsense]"'),
    )
    local.build()
    sparked.build()
    change_alike(local, sparked)
    local.merge()
    script = tmp_path / "run_adindex.py"
    script.write_text("from adindex.cli.main import main; main()")
    command = [SPARK_HOME / "bin/spark-submit", "--master", "local[1]", "--conf", "spark.ui.enabled=false"]
    command += [script, "merge", "--engine", "spark", "--config", sparked.file]
    done = subprocess.run(command, capture_output=True, text=True, timeout=280)
    log = done.stdout + done.stderr
    assert done.returncode == 0 and "Finished task" in log, log
    assert sparked.outcome() == local.outcome()
