"""Bodies as Alertmanager posts them."""

import json


def alert(name="KubeJobFailed", status="firing", began="0001-01-01T00:00:00Z", **labels):
    return {
        "status": status,
        "labels": {"alertname": name, "severity": "page", **labels},
        "annotations": {"summary": "It failed"},
        "startsAt": began,
        "endsAt": "0001-01-01T00:00:00Z",
        "generatorURL": "http://prometheus.invalid/graph",
        "fingerprint": "0123456789abcdef",
    }


def body(*alerts, **more):
    group = {"version": "4", "groupKey": "{}:{}", "status": "firing", "receiver": "opskit"}
    return json.dumps({**group, "groupLabels": {}, "truncatedAlerts": 0, "alerts": alerts, **more})
