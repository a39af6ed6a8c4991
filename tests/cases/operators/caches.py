"""A kopf operator whose children have no owner reference. Each names its Cache in a label."""
import json
import subprocess

import kopf


@kopf.on.startup()
def configure(settings, **_):
    settings.posting.enabled = False


@kopf.on.resume("kopf.test", "caches")
@kopf.on.create("kopf.test", "caches")
def reconcile(name, namespace, logger, **_):
    metadata = {"name": f"{name}-cache", "namespace": namespace, "labels": {"kopf.test/cache": name}}
    pod = {"metadata": {"labels": {"app": "cache"}}, "spec": {"containers": [{"name": "c", "image": "img"}]}}
    spec = {"selector": {"matchLabels": {"app": "cache"}}, "template": pod}
    children = [
        {"apiVersion": "v1", "kind": "Secret", "metadata": metadata},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec},
    ]
    manifest = json.dumps({"apiVersion": "v1", "kind": "List", "items": children})
    subprocess.run(["kubectl", "apply", "--server-side", "-f", "-"], input=manifest, text=True, check=True)
    logger.info("reconciled")
