"""The same decorator under Flyte 2. Try `flyte run --local flyte_2_task.py count --n 200000`."""

# mypy: allow-untyped-decorators

import flyte

from sidelight.flyte import profiling

environment = flyte.TaskEnvironment(
    "profiled",
    # On a cluster, this records the download of the code and the imports too.
    env_vars={"_F_EXEC_WRAPPER": "sidelight run -o /tmp/sidelight --"},
)


@environment.task(report=True)
@profiling
async def count(n: int) -> int:
    return len({number * number % 9973 for number in range(n)})
