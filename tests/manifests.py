"""The objects in deploy/*.yaml."""

import yaml

from interpreters import ROOT

DEPLOY = ROOT / "deploy"


def objects_in(name):
    return list(yaml.safe_load_all((DEPLOY / f"{name}.yaml").read_text()))


def pod_in(name):
    """The pod that a controller would make. Pod Security refuses that, and not its template."""
    (owner,) = (it for it in objects_in(name) if "template" in it.get("spec", {}))
    template = owner["spec"]["template"]
    metadata = {**template.get("metadata", {}), "name": owner["metadata"]["name"]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def containers_of(pod):
    spec = pod["spec"]
    return {it["name"]: it for it in [*spec.get("initContainers", []), *spec["containers"]]}
