"""The pod template that puts `sidelight watch` beside a task."""

# ruff: noqa: PLC0415 - these packages are extras.

from __future__ import annotations

import copy
import dataclasses
import functools
import os
import sys
from typing import Any, Mapping, Sequence

from sidelight import _yama
from sidelight._watcher import Sampling

CONTAINER = "sidelight"
SIDECAR_VARIABLE = "SIDELIGHT_SIDECAR"

_SCRATCH = "/var/run/sidelight"
_REQUESTS = {"cpu": "50m", "memory": "64Mi"}
# Uploading imports Flyte, and a sidecar that is killed for its memory fails the task.
_LIMITS = {"cpu": "1", "memory": "512Mi"}


def _named(items: Sequence[Any] | None, name: str) -> Any:
    return next((it for it in items or () if it.name == name), None)


class _FollowsTask:
    """Flyte gives the primary container the task's image and variables when it serializes a copy
    of the template, and leaves init containers alone. So each reading passes them on."""

    primary_container_name: str
    _has_own_image = False

    @property
    def pod_spec(self) -> Any:
        spec = self._spec
        primary = spec and _named(spec.containers, self.primary_container_name)
        ours = spec and _named(spec.init_containers, CONTAINER)
        if primary and ours:
            if not self._has_own_image and isinstance(primary.image, str):
                ours.image = primary.image
            # They may say where the blob store is, and how to get in.
            shared = [it for it in primary.env or () if it.name not in (SIDECAR_VARIABLE, "TMPDIR")]
            names = {it.name for it in shared}
            ours.env = shared + [it for it in ours.env or () if it.name not in names]
            ours.env_from = primary.env_from
        return spec

    @pod_spec.setter
    def pod_spec(self, spec: Any) -> None:
        self._spec = spec


@functools.lru_cache(maxsize=None)
def _following(base: type) -> type:
    is_one = issubclass(base, _FollowsTask)
    return base if is_one else type(base.__name__, (_FollowsTask, base), {})


def _empty_template() -> Any:
    if "flyte" in sys.modules and "flytekit" not in sys.modules:
        return sys.modules["flyte"].PodTemplate()
    from flytekit import PodTemplate

    return PodTemplate()


def _security(k8s: Any, spec: Any, primary: Any, ptrace: bool) -> Any:
    """Only a process of the same user and group, with no fewer capabilities, may read the task."""
    theirs = primary.security_context or k8s.V1SecurityContext()
    ours = k8s.V1SecurityContext(
        allow_privilege_escalation=False,
        read_only_root_filesystem=True,
        capabilities=k8s.V1Capabilities(drop=["ALL"]),
        seccomp_profile=theirs.seccomp_profile,
        se_linux_options=theirs.se_linux_options,
    )
    if ptrace:
        ours.run_as_user, ours.run_as_non_root = 0, False
        ours.capabilities.add = ["SYS_PTRACE", "DAC_READ_SEARCH"]
        return ours
    pod = spec.security_context or k8s.V1PodSecurityContext()
    for name in ("run_as_user", "run_as_group", "run_as_non_root"):
        setattr(ours, name, getattr(theirs, name))
    user = pod.run_as_user if theirs.run_as_user is None else theirs.run_as_user
    not_root = pod.run_as_non_root if theirs.run_as_non_root is None else theirs.run_as_non_root
    if not user and not not_root:
        ours.capabilities = copy.deepcopy(theirs.capabilities)
    return ours


def sidecar(
    pod_template: Any = None,
    *,
    image: str | None = None,
    ptrace: bool = False,
    always_upload: bool = False,
    requests: Mapping[str, str] | None = None,
    limits: Mapping[str, str] | None = None,
    options: Sequence[str] = (),
) -> Any:
    """Return a pod template in which a sidecar records the task, and outlives an OOM kill of it.

    Args:
        pod_template: flytekit's or Flyte 2's, to add to. It is not changed.
        image: One that has this package and Flyte. By default, the task's own.
        ptrace: Run as root with SYS_PTRACE, to read every process of the task despite Yama.
        always_upload: Upload the report after a task that ends well, too.
        requests: The sidecar's resources, in place of 50m of CPU and 64Mi of memory.
        limits: In place of 1 CPU and 512Mi.
        options: More arguments for `sidelight watch`.
    """
    # The task's module is imported in its pod too, which is where this has its effect.
    if os.environ.get(SIDECAR_VARIABLE) == "1":
        _yama.open_to_same_user()

    try:
        from kubernetes import client as k8s
    except ImportError as error:
        raise ImportError("a pod template needs the package kubernetes; install it") from error

    given = _empty_template() if pod_template is None else copy.deepcopy(pod_template)
    if not dataclasses.is_dataclass(given) or not hasattr(given, "pod_spec"):
        raise TypeError(f"pod_template must be Flyte's PodTemplate, not {type(given).__name__}")
    fields = {it.name: getattr(given, it.name) for it in dataclasses.fields(given)}
    spec = fields["pod_spec"] = fields["pod_spec"] or k8s.V1PodSpec(containers=[])
    if spec.host_pid:
        raise ValueError("a pod with hostPID cannot share a process namespace; use @profiling")
    if _named([*spec.containers, *(spec.init_containers or ())], CONTAINER):
        raise ValueError(f"the pod already has a container named {CONTAINER}; call sidecar() once")

    name = fields["primary_container_name"]
    if not _named(spec.containers, name):
        spec.containers = [k8s.V1Container(name=name), *spec.containers]
    primary = _named(spec.containers, name)
    primary.env = [*(primary.env or ()), k8s.V1EnvVar(name=SIDECAR_VARIABLE, value="1")]

    arguments = ["watch", "--flyte", "--wait", "-o", f"{_SCRATCH}/profile"]
    container = k8s.V1Container(
        name=CONTAINER,
        image=image,
        image_pull_policy=None if image else primary.image_pull_policy,
        command=["python", "-m", "sidelight.flyte", *["--always-upload"] * always_upload],
        args=[*arguments, *Sampling(options=options).arguments()],
        env=[k8s.V1EnvVar(name="TMPDIR", value=_SCRATCH)],
        restart_policy="Always",  # This makes it a sidecar, for which the pod does not wait.
        resources=k8s.V1ResourceRequirements(
            requests={**_REQUESTS, **(requests or {})}, limits={**_LIMITS, **(limits or {})}
        ),
        security_context=_security(k8s, spec, primary, ptrace),
        volume_mounts=[k8s.V1VolumeMount(name=CONTAINER, mount_path=_SCRATCH)],
    )
    spec.share_process_namespace = True
    spec.init_containers = [*(spec.init_containers or ()), container]
    scratch = k8s.V1Volume(name=CONTAINER, empty_dir=k8s.V1EmptyDirVolumeSource())
    spec.volumes = [*(spec.volumes or ()), scratch]

    base: type = type(given)
    template = _following(base)(**fields)
    template._has_own_image = image is not None
    return template
