"""Joining hosts. JAX's own detection runs against stand-ins for Slurm and Kubernetes, and no service is contacted."""

import os
import socket
import subprocess
import sys
from importlib.machinery import ModuleSpec
from types import SimpleNamespace as Fields
from unittest import mock

import jax
import pytest
import yaml
from jax._src import clusters
from jax._src.clusters.k8s_cluster import K8sCluster
from jax._src.clusters.slurm_cluster import SlurmCluster

from cgjax.errors import InputError, LaunchError
from cgjax.execution import cluster
from cgjax.planning.options import Options
from cgjax.store.writer import StoreWriter
from tests.support.paths import ROOT
from tests.support.studies import free_address


@pytest.fixture
def join(tmp_path, monkeypatch):
    """Returns what JAX makes of this environment: the coordinator, the hosts, this one's number, and its GPUs."""
    found, worker = [], StoreWriter(tmp_path).worker

    def initialize(coordinator, local_device_ids, initialization_timeout=300):
        detect = clusters.ClusterEnv.auto_detect_unset_distributed_params
        found[:] = detect(None, None, None, local_device_ids, None, initialization_timeout)
        if found[0] is None:
            raise ValueError("coordinator_address should be defined.")

    def join(**environment):
        with mock.patch.dict(os.environ, environment), cluster.joined(Options(), None, worker):
            return found

    monkeypatch.setattr(clusters.ClusterEnv, "_cluster_types", [SlurmCluster, K8sCluster])
    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setattr(jax.distributed, "shutdown", lambda: None)
    monkeypatch.setattr(cluster, "_configure", lambda **_: None)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    return join


@pytest.mark.parametrize(
    ("tasks", "visible", "more", "expected"),
    [
        (1, 8, {}, [list(range(8))]),
        (2, 4, {}, [[0, 1], [2, 3]]),
        (4, 4, {}, [[0], [1], [2], [3]]),
        (2, 1, {}, [[0], [0]]),
        (2, 2, {"SLURM_GPUS_PER_TASK": "2"}, [[0, 1], [0, 1]]),
        (2, 1, {"SLURM_GPUS_ON_NODE": "2"}, [[0], [0]]),
    ],
)
def test_slurms_tasks_use_all_of_a_nodes_gpus(join, tasks, visible, more, expected):
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_NODELIST": "node[1-3]", "SLURM_NTASKS": str(2 * tasks + 3)}
    step |= {"SLURM_STEP_TASKS_PER_NODE": f"3,{tasks}(x2)", "SLURM_NODEID": "2", "SLURM_PROCID": "4", **more}
    step["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(visible)))
    assert [join(**step, SLURM_LOCALID=str(task))[3] or list(range(visible)) for task in range(tasks)] == expected


class Forbidden(Exception):
    status, reason = 403, "Forbidden"


def kubernetes(objects):
    """A client of a cluster that has these objects. It serves only what the pod's account has been allowed."""
    job, role, binding = objects["Job"], objects["Role"], objects.get("RoleBinding")
    spec, name = job["spec"]["template"]["spec"], job["metadata"]["name"]
    account = {"kind": "ServiceAccount", "name": spec["serviceAccountName"]}
    bound = binding and account in binding["subjects"] and binding["roleRef"]["name"] == role["metadata"]["name"]

    def serving(verb, resource, answer):
        def serve(*_, **__):
            if not (bound and any(verb in rule["verbs"] and resource in rule["resources"] for rule in role["rules"])):
                raise Forbidden
            return answer

        return serve

    service = objects.get("Service", {"spec": {}})
    named = service["spec"].get("clusterIP") == "None" and service["spec"]["selector"] == {"job-name": name}
    metadata = Fields(name=name, labels={"job-name": name}, owner_references=[Fields(controller=True, kind="Job")])
    subdomain = spec["subdomain"] if named and spec["subdomain"] == service["metadata"]["name"] else None
    api = Fields(
        list_namespaced_pod=serving(
            "list", "pods", Fields(items=[Fields(metadata=metadata, spec=Fields(subdomain=subdomain))])
        ),
        list_namespaced_service=serving("list", "services", Fields(items=[])),
        read_namespaced_job=serving("get", "jobs", Fields(metadata=metadata, spec=Fields(**job["spec"]))),
    )
    client = Fields(CoreV1Api=lambda: api, BatchV1Api=lambda: api, exceptions=Fields(ApiException=Forbidden))
    return Fields(client=client, config=mock.Mock(), __spec__=ModuleSpec("kubernetes", None))


def enter_pod(monkeypatch, missing=None):
    """Return the environment of a pod in the template's Job, in a cluster that has all but the missing object."""
    documents = yaml.safe_load_all((ROOT / "launch" / "kubernetes-joined.yaml").read_text())
    objects = {each["kind"]: each for each in documents if each["kind"] != missing}
    monkeypatch.setitem(sys.modules, "kubernetes", None if missing == "package" else kubernetes(objects))
    monkeypatch.setattr(K8sCluster, "_namespace", lambda: "default")
    monkeypatch.setattr(socket, "gethostbyname", lambda _: "127.0.0.1")
    monkeypatch.setattr("jax._src.clusters.k8s_cluster.time", mock.Mock())
    for remembered in (K8sCluster._pod, K8sCluster._job, K8sCluster._headless_svc, K8sCluster._controller):
        remembered.cache_clear()
    return {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "HOSTNAME": "cgjax-e5-2", "JOB_COMPLETION_INDEX": "2"}


def test_pods_wait_for_a_first_pod_that_starts_late_but_not_for_ever(join, monkeypatch):
    pod, failures = enter_pod(monkeypatch), list(range(50))

    def resolve(name):
        if name.startswith("cgjax-e5-0.") and failures:
            raise socket.gaierror(failures.pop())
        return "127.0.0.1"

    monkeypatch.setattr(socket, "gethostbyname", resolve)
    with mock.patch.object(cluster, "KUBERNETES_JOIN_SECONDS", 1e-9), pytest.raises(LaunchError, match="first pod"):
        join(**pod)
    assert (join(**pod)[1:3], failures) == ([4, 2], [])


@pytest.mark.filterwarnings("ignore:Kubernetes environment")
@pytest.mark.parametrize(
    ("missing", "cause"),
    [(None, None), ("package", "is not installed"), ("RoleBinding", "403"), ("Service", "need a headless service")],
)
def test_the_kubernetes_template_joins_and_what_it_lacks_is_named(join, monkeypatch, missing, cause):
    pod = enter_pod(monkeypatch, missing)
    if not missing:
        address, *place = join(**pod)
        assert (address.partition(":")[0], place) == ("cgjax-e5-0.cgjax-hosts", [4, 2, None])
    else:
        with pytest.raises(InputError, match=f"{cause}.*kubernetes-joined.yaml"):
            join(**pod)


HOST = """
import sys, time, jax
from cgjax.execution import cluster
from cgjax.planning.options import Options
from cgjax.store import claims
from cgjax.store.writer import StoreWriter

folder, address, host, kind = sys.argv[1:]
claims.HEARTBEAT_SECONDS, claims.LEASE_SECONDS = 0.1, 2
jax.process_index = lambda: 1 - int(host)
cluster.find_spec = lambda name: kind == "tpu"
store = StoreWriter(folder)
with store.writing(), cluster.joined(Options(hosts=2, host=int(host)), address, store.worker):
    assert jax.config.values.get("jax_enable_recoverability", kind != "tpu") == (kind != "tpu")
    time.sleep(4 * int(host))
    print(time.time())
print(time.time())
"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["gpu", "tpu"])
def test_the_coordinator_outlasts_a_host_that_is_silent_past_its_lease_whatever_their_indices(tmp_path, kind):
    command = [sys.executable, "-c", HOST, tmp_path, free_address()]
    hosts = [subprocess.Popen([*command, host, kind], stdout=subprocess.PIPE, text=True) for host in "01"]
    try:
        coordinator, other = (
            [float(line) for line in host.communicate(timeout=120)[0].splitlines()[-2:]] for host in hosts
        )
    finally:
        for host in hosts:
            host.kill()
    assert [host.returncode for host in hosts] == [0, 0]
    assert coordinator[1] > other[0]


FAILING_HOST = """
import time
from cganalysis.commands.shared.app import new_app, run_app
from cgjax.errors import InputError
from cgjax.execution import cluster
from cgjax.planning.options import Options
from cgjax.store.writer import StoreWriter

cluster.GRACE_SECONDS = 0

def main(folder: str, address: str, host: int, kind: str, failing: int):
    cluster.find_spec = lambda name: kind == "tpu"
    store = StoreWriter(folder)
    with store.writing(), cluster.joined(Options(hosts=2, host=host), address, store.worker):
        time.sleep(1 if host == failing else 600)
        raise (InputError if kind == "tpu" else ZeroDivisionError)("the cause")

(app := new_app()).command()(main)
run_app(app, "host")
"""


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "failing", "status"), [("gpu", 0, 1), ("gpu", 1, 1), ("tpu", 0, 2), ("tpu", 1, 2)])
def test_a_host_that_fails_prints_its_error_and_exits_while_the_other_works(tmp_path, kind, failing, status):
    command = [sys.executable, "-c", FAILING_HOST, tmp_path, free_address()]
    hosts = [subprocess.Popen([*command, host, kind, str(failing)], stderr=subprocess.PIPE, text=True) for host in "01"]
    try:
        printed = hosts[failing].communicate(timeout=120)[1]
    finally:
        for host in hosts:
            host.kill()
            host.communicate()
    assert (hosts[failing].returncode, "the cause" in printed) == (status, True)
