"""`opskit record` as a process, and jobs that the real Job controller fails."""

import contextlib
import re
import subprocess
import sys
from datetime import timedelta

import urllib3

import opskit
from opskit.cluster.cases import case_files
from opskit.sandbox import manifests as m
from opskit.sandbox.admin import key_of
from opskit.sandbox.process import until
from opskit.support.text import utcnow
from tests.support.incidents import INDEX, STEPS


class Recording:
    """It has only the shipped role."""

    def __init__(self, bed, folder, **context):
        self.bed, self.folder, self.process = bed, folder, None
        self.environment = {
            "KUBECONFIG": str(bed.user("recorder")),
            "OPSKIT_CONFIG": str(bed.config(context, watch=2)),
        }
        self.log = bed.folder / "recorder.log"

    def command(self, *flags):
        return [sys.executable, "-m", "opskit", "record", str(self.folder), *flags]

    def start(self, *flags):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command(*flags),
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        said = re.search(r"http://\S+(?=/readyz)", self.process.stdout.readline())
        assert said, self.log.read_text()
        self.url = said[0]
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def get(self, path):
        response = urllib3.request("GET", self.url + path, retries=False)
        return response.status, response.data.decode()

    def metric(self, name):
        return float(
            re.search(rf"(?m)^opskit_recorder_{re.escape(name)} (\S+)", self.get("/metrics")[1])[1]
        )

    def files(self, job):
        """Other tests' events outlive them, so there may be files of other namespaces."""
        names = (self.bed.namespace, job)
        return [f.path for f in case_files(self.folder) if (f.name.namespace, f.name.job) == names]

    def why(self, job, verdict):
        """From the latest file alone, once that gives this verdict."""

        def given():
            for path in self.files(job)[-1:]:
                found = opskit.investigate(opskit.load(path), self.bed.namespace, job)
                return found if found.verdict == verdict else None
            return None

        return until(given, f"a case of {job} whose verdict is {verdict}")

    def head_start(self):
        """Meanwhile a deleted pod stays Terminating, as one does whose containers are slow to stop.

        A simulated kubelet needs only milliseconds, so who wins would depend on the machine's load.
        """
        return self.bed.without("Kubelets")


@contextlib.contextmanager
def recording(bed, folder, **context):
    made = Recording(bed, folder, **context)
    try:
        yield made
    finally:
        made.kill()
    assert "Traceback" not in made.log.read_text()


class RealJob:
    """Its containers restart in place, so at its limit the controller deletes every pod."""

    def __init__(self, bed, name, nodes, **spec):
        self.bed, self.name, self.nodes = bed, name, nodes
        self.key, self.began = f"{bed.namespace}/{name}", utcnow() - timedelta(hours=1)
        pod = m.pod_spec(1, restartPolicy="OnFailure", schedulerName="nobody")
        pod["containers"][0]["env"] = [{"name": "HF_TOKEN", "value": "in-the-env"}]
        template = {"metadata": {"annotations": {m.SCRIPTED: "true", m.LOG: STEPS}}, "spec": pod}
        size = {"completions": len(nodes), "parallelism": len(nodes), "completionMode": "Indexed"}
        spec = size | {"backoffLimit": 0, "template": template} | spec
        bed.admin.create({"kind": "Job", "metadata": m.metadata(self.key), "spec": spec})

    def run(self):
        until(lambda: len(self.present()) == len(self.nodes), "the Job controller to make pods")
        self.pods = self.present()
        for index, key in self.pods.items():
            self.bed.admin.bind(key, self.nodes[index])
            self.bed.admin.set_status("Pod", key, m.running(self.began))
        return self

    def present(self):
        pods = self.bed.admin.items("Pod", self.bed.namespace, f"job-name={self.name}")
        return {int(pod["metadata"]["labels"][INDEX]): key_of(pod) for pod in pods}

    def crash(self, index, error, restarts=1):
        """As a kubelet tells it, once it has started the container again."""
        admin, status = self.bed.admin, m.running(self.began)
        logs = {m.PREVIOUS_LOG: f"{error}\n", m.LOG: ""}
        admin.patch("Pod", self.pods[index], {"metadata": {"annotations": logs}})
        ended = m.exited(1, "", self.began)["containerStatuses"][0]["state"]
        status["containerStatuses"][0] |= {"lastState": ended, "restartCount": restarts}
        admin.set_status("Pod", self.pods[index], status)
        return self

    def is_cleaned_up(self):
        return not self.present()
