"""Against a real OpenSearch, which the Wazuh indexer is, and which stands in for Elasticsearch."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from demur.siem import search
from demur.siem.interface import Ground, SiemError, Status
from tests.siem import test_contract as contract
from tests.siem import test_products as products
from tests.siem.servers import Elastic, Wazuh4, Wazuh5
from tests.siem.sites import MINUTE, START, WHY, WHY_NOT, ids

pytestmark = [pytest.mark.extra, pytest.mark.slow]

DATES = {"match_pattern": "regex", "match": ".*(timestamp|_at|last_detected)", "mapping": {"type": "date"}}
KEYWORDS = {"match_mapping_type": "string", "mapping": {"type": "keyword"}}
TEMPLATE = {
    "settings": {"number_of_shards": 2, "number_of_replicas": 0},
    "mappings": {"dynamic_templates": [{"dates": DATES}, {"keywords": KEYWORDS}]},
}
REFRESH = {"refresh": "true"}


@pytest.fixture(scope="module")
def opensearch():
    if not (program := shutil.which("opensearch")):
        pytest.skip("needs opensearch on the PATH")
    java = shutil.which("java", path=Path(program).parent) or shutil.which("java")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="demur-opensearch-") as folder:
        # It writes in its own folder, and will not run as root.
        home, user = Path(folder, "home"), "nobody" if os.geteuid() == 0 else None
        shutil.copytree(Path(program).resolve().parents[1], home)
        for path in [folder, *Path(folder).rglob("*")] if user else []:
            shutil.chown(path, user)
        options = [
            *(
                "discovery.type=single-node",
                "network.host=127.0.0.1",
                f"http.port={port}",
                "transport.port=0",
            ),
            "cluster.routing.allocation.disk.threshold_enabled=false",
        ]
        environment = {
            "PATH": os.environ["PATH"],
            "OPENSEARCH_JAVA_HOME": str(Path(java).resolve().parents[1]),
            "OPENSEARCH_JAVA_OPTS": "-Xms256m -Xmx256m -XX:TieredStopAtLevel=1",
            "OPENSEARCH_TMPDIR": folder,
        }
        command, log = [home / "bin/opensearch", *(f"-E{each}" for each in options)], home / "output"
        with (
            log.open("w") as output,
            subprocess.Popen(
                command, env=environment, cwd=home, user=user, stdout=output, stderr=output
            ) as server,
            httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120) as client,
        ):
            try:
                deadline = time.monotonic() + 240
                while not is_ready(client):
                    assert server.poll() is None, log.read_text()
                    assert time.monotonic() < deadline, log.read_text()
                    time.sleep(0.5)
                yield client
            finally:
                server.kill()


def is_ready(client):
    with suppress(httpx2.TransportError):
        return client.get("/_cluster/health", params={"wait_for_status": "green"}).is_success


@pytest.fixture
def cluster(opensearch):
    yield opensearch
    opensearch.delete("/_data_stream/*").raise_for_status()
    opensearch.delete("/*").raise_for_status()


def store(cluster, index, sources, action="index"):
    lines = [line for name, source in sources.items() for line in ({action: {"_id": name}}, source)]
    content, kind = (
        "".join(f"{json.dumps(line)}\n" for line in lines),
        {"Content-Type": "application/x-ndjson"},
    )
    reply = cluster.post(f"/{index}/_bulk", params=REFRESH, content=content, headers=kind).json()
    assert not reply["errors"], reply


def mirrored(kind, cluster):
    """A loopback server whose searches are answered by the real one. Its own answer must be the same."""
    stored = {}
    cluster.put("/mirror", json=TEMPLATE).raise_for_status()

    class Mirrored(kind):
        def answer(self, request):
            if changed := {
                name: self.records[name]
                for name, fields in self.index.items()
                if stored.get(name) is not fields
            }:
                store(cluster, "mirror", changed)
            for name in stored.keys() - self.index.keys():
                cluster.delete(f"/mirror/_doc/{name}", params=REFRESH)
            stored.clear()
            stored.update(self.index)
            status, ours = super().answer(request)
            if request.steps[-1] in ("search", "_search"):
                real = cluster.post("/mirror/_search", json=request.json).raise_for_status().json()
                assert [hit.get("sort") for hit in real["hits"]["hits"]] == [
                    hit.get("sort") for hit in ours["hits"]["hits"]
                ]
                for hit, own in zip(real["hits"]["hits"], ours["hits"]["hits"], strict=True):
                    hit["_index"] = own["_index"]
                return status, real
            if request.steps[-1] == "status":  # As Kibana passes it on.
                body = {"query": {"bool": {"filter": request.json["query"]}}, "conflicts": "proceed"}
                real = (
                    cluster.post("/mirror/_update_by_query", params=REFRESH, json=body)
                    .raise_for_status()
                    .json()
                )
                assert real["updated"] == ours["updated"]
                return status, real
            return status, ours

    return Mirrored


@pytest.mark.parametrize(
    "promise",
    [
        contract.test_pages_are_oldest_first_from_the_given_time,
        contract.test_none_of_one_instant_is_passed_over_while_pages_are_closed,
        contract.test_a_grown_alert_is_listed_again_whether_open_or_closed,
        contract.test_it_closes_and_reopens_with_one_comment_each_time,
        contract.test_what_changed_since_it_was_read_is_not_closed,
    ],
)
def test_the_elastic_connectors_queries(site_of, cluster, promise):
    promise(site_of(mirrored(Elastic, cluster)()))


def test_tiebreaks_that_repeat_or_are_missing(site_of, cluster):
    products.test_wazuh_alerts_whose_own_ids_repeat_or_are_missing_are_all_listed(
        mirrored(Wazuh4, cluster), site_of
    )


def test_the_wazuh_connector_against_the_server_itself(site_of, cluster, monkeypatch):
    monkeypatch.setattr(search, "PAGE", 500)
    address = {"siem": f"wazuh:{cluster.base_url}"}
    old, new = site_of(Wazuh4(), **address), site_of(Wazuh5(), **address)  # These only make the documents.
    connector = new.connector
    with pytest.raises(SiemError, match="no index named"):
        new.open()
    stream = {"index_patterns": ["wazuh-findings-v5-*"], "data_stream": {}, "template": TEMPLATE}
    cluster.put("/_index_template/findings", json=stream).raise_for_status()
    cluster.put(f"/{Wazuh4.index_name}", json=TEMPLATE).raise_for_status()
    old.add(*contract.names(3000), time=START + MINUTE)
    new.add("a", "b/ c")
    store(cluster, Wazuh4.index_name, old.server.records)
    store(cluster, "wazuh-findings-v5-security", new.server.records, "create")
    assert ids(new.open()) == new.keys("a", "b/ c") + old.keys(*contract.names(3000))
    assert ids(connector.read(["wazuh-alerts-gone/x", *new.keys("x", "a")])) == new.keys("a")

    stale = new.get("b/ c")
    assert [new.close("b/ c"), connector.close(stale, Ground.ROUTINE, WHY)] == [True, False]
    cluster.post("/_refresh")
    assert [(each.id, each.closed_by_demur, each.revision) for each in new.closed(START + MINUTE)] == [
        (stale.id, True, stale.revision)
    ]
    assert new.reopen("b/ c")
    held = new.get("b/ c")
    case = held.handle["_source"]["wazuh"]["case"]
    assert (held.status, case["tags"], [each["comment"] for each in case["comments"]]) == (
        Status.TAKEN,
        [],
        [WHY, WHY_NOT],
    )
