"""Prints, by name, the pod specifications that Flyte would register for tasks with our sidecar."""

import json
import pickle
from collections import OrderedDict
from pathlib import Path

import cloudpickle
import flyte
import flytekit
import whole_pod
from flyte._internal.runtime.task_serde import translate_task_to_wire
from flyte.models import SerializationContext
from flytekit.configuration import FastSerializationSettings, ImageConfig, SerializationSettings
from flytekit.tools.translator import get_serializable
from google.protobuf.json_format import MessageToDict
from kubernetes import client as k8s

from sidelight.flyte import sidecar


def work(n: int) -> int:
    return n


def registered(template, mapped=False, **options):
    task = flytekit.task(pod_template=template, **options)(work)
    fast = FastSerializationSettings(enabled=True)
    images = ImageConfig.from_images("team/default:1")
    settings = SerializationSettings(images, "ml", "dev", "1", fast_serialization_settings=fast)
    entity = flytekit.map_task(task) if mapped else task
    return get_serializable(OrderedDict(), settings, entity).template.k8s_pod.pod_spec


def restricted():
    context = k8s.V1SecurityContext(
        run_as_user=1000,
        run_as_group=1000,
        run_as_non_root=True,
        allow_privilege_escalation=False,
        capabilities=k8s.V1Capabilities(drop=["ALL"]),
        seccomp_profile=k8s.V1SeccompProfile(type="RuntimeDefault"),
    )
    spec = k8s.V1PodSpec(
        containers=[k8s.V1Container(name="main", security_context=context)],
        init_containers=[k8s.V1Container(name="fetch", image="fetch:2", security_context=context)],
        node_selector={"pool": "large"},
    )
    return flytekit.PodTemplate(spec, "main", labels={"team": "ml"})


def refusal(template):
    try:
        sidecar(template)
    except (TypeError, ValueError) as error:
        return str(error)


def under_flyte_2():
    template = sidecar(flyte.PodTemplate())
    task = flyte.TaskEnvironment("e", image="team/two:2", pod_template=template)
    context = SerializationContext(version="1", root_dir=Path.cwd())
    wire = translate_task_to_wire(task.task(work), context)
    return MessageToDict(wire.task_template.k8s_pod.pod_spec)


if __name__ == "__main__":
    theirs, shared = restricted(), sidecar()
    added = sidecar(theirs)
    assert theirs == restricted() and added.labels == {"team": "ml"}
    assert isinstance(added, flytekit.PodTemplate)
    assert sidecar().version_hash() == sidecar().version_hash() != added.version_hash()
    assert "once" in refusal(added) and "PodTemplate" in refusal(theirs.pod_spec)
    assert "hostPID" in refusal(flytekit.PodTemplate(k8s.V1PodSpec(containers=[], host_pid=True)))
    assert whole_pod.covered_image.entrypoint[:2] == ["sidelight", "run"]
    pods = {
        "plain": registered(shared, container_image="team/own:3", environment={"STORE": "here"}),
        "mapped": registered(shared, mapped=True),
        "pickled": registered(pickle.loads(cloudpickle.dumps(shared))),
        "restricted": registered(added),
        "ptrace": registered(sidecar(ptrace=True, image="tools:4", limits={"memory": "1Gi"})),
        "always": registered(sidecar(restricted(), always_upload=True, options=["--rate=50"])),
        "flyte 2": under_flyte_2(),
    }
    print(json.dumps(pods))
