import shutil
import ssl

import httpx
import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric.rsa import generate_private_key
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from hypothesis import given
from hypothesis import strategies as st

from prefect_triage.core.sources.connectors.kubernetes_objects import Totals, workload_of
from prefect_triage.core.text.format import iso
from support.sources import NOON, program, scripted_server

POD = "cart-7d9f8b6c5d-x2x4z"


def back_off(count, last, name="cart.1"):
    return {
        "metadata": {"name": name, "namespace": "default"},
        "involvedObject": {"kind": "Pod", "name": POD, "namespace": "default"},
        "reason": "BackOff",
        "type": "Warning",
        "message": "Back-off restarting failed container",
        "count": count,
        "firstTimestamp": iso(NOON - 86400),
        "lastTimestamp": iso(last),
    }


def pod(restarts, died, state=None):
    death = {"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": iso(died)}}
    container = {"name": "app", "restartCount": restarts, "state": state or death, "lastState": death}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "cart-7d9f8b6c5d", "uid": "1"}
    return {
        "metadata": {"name": POD, "namespace": "default", "ownerReferences": [owner]},
        "spec": {"containers": [{"name": "app", "image": "cart"}]},
        "status": {"startTime": iso(NOON - 86400), "containerStatuses": [container]},
    }


@pytest.mark.parametrize(
    ("kind", "name", "workload"),
    [
        ("Pod", POD, "cart"),
        ("ReplicaSet", "cart-7d9f8b6c5d", "cart"),
        ("Pod", "log-agent-x2x4z", "log-agent"),
        ("Pod", "db-0", "db"),
        ("Pod", "backup-29012345-x2x4z", "backup"),
        ("Job", "backup-29012345", "backup"),
        ("Pod", "payment-gateway-proxy", "payment-gateway-proxy"),
        ("Node", "pool-1", "pool-1"),
    ],
)
def test_the_entity_is_the_workload(kind, name, workload):
    assert workload_of(kind, name) == workload


def test_a_count_is_a_running_total_and_its_growth_is_recent(source):
    it = source("kubernetes")
    assert it.post({"items": [back_off(100, NOON)]}).accepted == 100
    again = it.post({"items": [back_off(105, NOON + 300)]})
    assert (again.accepted, again.duplicates) == (5, 100)
    assert [event.at - NOON for event in it.events[-5:]] == [60, 120, 180, 240, 300]


def test_a_death_and_its_restart_are_one(source):
    it = source("kubernetes")
    it.post(pod(2, NOON))
    for _ in range(2):
        it.post(pod(3, NOON, {"waiting": {"reason": "CrashLoopBackOff"}}))
    assert it.count("workload", "reason") == {("cart", "OOMKilled"): 3, ("cart", "CrashLoopBackOff"): 1}


@given(st.lists(st.integers(1, 50), min_size=1, max_size=8))
def test_totals_add_up_in_any_order_of_readings(readings):
    totals = Totals({}, repeats=False)
    found = [each for total in readings for each in totals.occurrences("a", total, 0, total * 10)]
    assert [id for id, _ in found] == [f"a/{number + 1}" for number in range(max(readings))]
    assert [at for _, at in found] == sorted(at for _, at in found)


def test_real_kubectl_output(source, cases):
    it = source("kubernetes")
    assert [it.load(path).errors for path in (cases / "wire" / "kubernetes").iterdir()] == [[]] * 4
    counts = it.count("workload", "reason")
    assert counts["oom-kill-job3", "OOMKilled"] == counts["no-image-deployment", "SuccessfulCreate"] == 1
    assert counts["init-demo", "ContainerCannotRun"] == 4


def test_listings_are_paged_and_an_odd_object_is_only_rejected(source):
    def answer(path, params, _):
        if path == "/api/v1/namespaces/shop/pods":
            return {"metadata": {}, "items": None}
        if "continue" not in params:
            return {"metadata": {"continue": "next"}, "items": [back_off(2, NOON), back_off("many", NOON, "odd")]}
        return {"metadata": {}, "items": [back_off(3, NOON, "cart.2")]}

    with scripted_server(answer) as url:
        it = source("kubernetes", url=url, namespaces="shop")
        assert it.pull() is None
    assert (len(it.events), [each.text for each in it.rejections]) == (5, ["odd"])


@pytest.fixture(scope="module")
def cluster(free_port, tmp_path_factory):
    """A real API server with no nodes. Debian has no package of it, so it is optional everywhere."""
    if not all(map(shutil.which, ("etcd", "kube-apiserver", "kubectl"))):
        pytest.skip("etcd, kube-apiserver and kubectl are not installed")
    folder, store, peer, port = tmp_path_factory.mktemp("cluster"), free_port(), free_port(), free_port()
    key = generate_private_key(65537, 2048).private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (folder / "key").write_bytes(key)
    (folder / "tokens").write_text("test-token,admin,1,system:masters\n")
    etcd, url, token = f"http://127.0.0.1:{store}", f"https://127.0.0.1:{port}", {"Authorization": "Bearer test-token"}
    etcd_command = ["etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
    etcd_command += [f"--listen-peer-urls=http://127.0.0.1:{peer}", "--unsafe-no-fsync"]
    server = f"""kube-apiserver --etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
        --endpoint-reconciler-type=none --secure-port={port} --cert-dir=. --token-auth-file=tokens
        --service-account-issuer=test --service-account-key-file=key --service-account-signing-key-file=key
        --disable-admission-plugins=ServiceAccount --service-cluster-ip-range=10.0.0.0/24""".split()
    with (
        program(etcd_command, folder / "etcd.log", f"{etcd}/health"),
        program(server, folder / "server.log", f"{url}/api/v1/namespaces/default", verify=False, headers=token),
    ):
        authority = str(folder / "apiserver.crt")
        kubeconfig = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
            "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": authority}}],
            "users": [{"name": "admin", "user": {"token": "test-token"}}],
        }
        (folder / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
        verify = ssl.create_default_context(cafile=authority)
        with httpx.Client(
            base_url=f"{url}/api/v1/namespaces/default", headers=token, verify=verify, trust_env=False
        ) as api:
            api.ways_in = [
                {"url": url, "ca_file": authority, "bearer_token": "test-token"},
                {"kubeconfig": str(folder / "kubeconfig")},
            ]
            yield api


def test_a_real_api_server_directly_and_through_kubectl(source, cluster, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))  # kubectl keeps a cache there
    merge = {"Content-Type": "application/merge-patch+json"}
    cluster.post("/pods", json=pod(0, NOON)).raise_for_status()
    for number in range(260):
        cluster.post("/events", json=back_off(1, NOON, f"cart.{number}")).raise_for_status()
    for reading, config in enumerate(cluster.ways_in, 1):
        cluster.patch(
            "/events/cart.0", json=back_off(10 * reading, NOON + reading, "cart.0"), headers=merge
        ).raise_for_status()
        status = {"status": pod(2 * reading, NOON + reading, {"running": {}})["status"]}
        cluster.patch(f"/pods/{POD}/status", json=status, headers=merge).raise_for_status()
        it = source("kubernetes", **config)
        assert it.pull() is it.pull() is None
        assert it.count("workload", "reason") == {
            ("cart", "BackOff"): 259 + 10 * reading,
            ("cart", "OOMKilled"): 2 * reading,
        }
    assert "CERTIFICATE_VERIFY_FAILED" in source("kubernetes", url=cluster.ways_in[0]["url"]).pull()


def test_labels_can_point_anywhere_in_a_pod(source):
    it = source("kubernetes", labels=[{"name": "image", "field": "spec.containers.0.image"}])
    it.post(pod(0, NOON))
    assert it.count("image") == {"cart": 1}
