"""Two ways to see what happens before a task's first line, and after its death.

Both take effect on a cluster: `pyflyte run --remote whole_pod.py covered --n 10`.
"""

# mypy: allow-untyped-decorators

from dataclasses import replace

from flytekit import ImageSpec, Resources, task

from sidelight.flyte import profiling, sidecar

# Build the wheel with `pip wheel -w dist .` in Sidelight's folder, and put dist/ beside this file.
image = ImageSpec(
    packages=["kubernetes"], copy=["dist"], commands=["uv pip install /root/dist/sidelight-*.whl"]
)
covered_image = replace(image, entrypoint=["sidelight", "run", "-o", "/tmp/sidelight", "--"])


@task(container_image=covered_image, enable_deck=True)
@profiling
def covered(n: int) -> int:
    return sum(range(n))


@task(container_image=image, pod_template=sidecar(), limits=Resources(mem="1Gi"))
def watched(n: int) -> int:
    return len(b"x" * n)
