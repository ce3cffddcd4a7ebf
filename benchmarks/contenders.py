"""One measurement in a process of its own, so that its peak memory is its own.

Imports come before the clock starts. Usage: python -m benchmarks.contenders NAME PATH
"""

import json
import sys
import time
from pathlib import Path


def opskit_live(kubeconfig):
    from opskit import connect

    return lambda: ((cluster := connect(kubeconfig)).nodes(), cluster.pods())


def bare_transfer(kubeconfig):
    """opskit's own requests, with nothing decoded but each page's token."""
    from opskit import connect
    from opskit.kube import paged_list

    page = paged_list._page
    paged_list._page = lambda record, body: (page(record, body)[0], ())
    return lambda: ((cluster := connect(kubeconfig)).nodes(), cluster.pods())


def stock_client(kubeconfig):
    from kubernetes import client, config

    def work():
        api = client.CoreV1Api(config.new_client_from_config(kubeconfig))
        return api.list_node().items, api.list_pod_for_all_namespaces().items

    return work


def lightkube(kubeconfig):
    from lightkube import Client, KubeConfig
    from lightkube.resources.core_v1 import Node, Pod

    def work():
        client = Client(KubeConfig.from_file(kubeconfig), trust_env=False)
        return list(client.list(Node, chunk_size=500)), list(
            client.list(Pod, namespace="*", chunk_size=500)
        )

    return work


def opskit_load(path):
    from opskit import load

    return lambda: ((cluster := load(path)).nodes(), cluster.pods())


def json_load(path):
    return lambda: [json.load(Path(path).open())["items"]]


if __name__ == "__main__":
    work = globals()[sys.argv[1]](sys.argv[2])
    began = time.perf_counter()
    found = work()
    seconds = time.perf_counter() - began
    # Not getrusage, whose peak is inherited from the parent.
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    print(json.dumps([seconds, int(peak) / 1024, sum(map(len, found))]))
