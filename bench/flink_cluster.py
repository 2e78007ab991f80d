"""A real Flink cluster: a JobManager that runs one job, and TaskManagers. The tests use it too.

These only give the commands. Run them in a network namespace with nothing but loopback.
"""

from __future__ import annotations

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "tests/targets/flink"
JOB_MANAGER = "org.apache.flink.container.entrypoint.StandaloneApplicationClusterEntryPoint"
TASK_MANAGER = "org.apache.flink.runtime.taskexecutor.TaskManagerRunner"

Command = list[str | Path]

SETTINGS: dict[str, object] = {
    "jobmanager.rpc.address": "127.0.0.1",
    "jobmanager.bind-host": "127.0.0.1",
    "taskmanager.host": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
    "rest.address": "127.0.0.1",
    "rest.bind-address": "127.0.0.1",
    # They would ask for credentials of clouds and of Hadoop.
    "security.delegation.tokens.enabled": "false",
    # A busy machine is no reason to fail.
    "pekko.ask.timeout": "5 min",
    "heartbeat.timeout": "5 min",
    "cluster.registration.error-delay": "200 ms",
    "cluster.registration.refused-registration-delay": "200 ms",
    "state.backend.type": "rocksdb",
    # What Flink's scripts would work out, each with a JVM of its own.
    "jobmanager.memory.process.size": "1g",
    "taskmanager.cpu.cores": "2",
    "taskmanager.memory.task.heap.size": "192m",
    "taskmanager.memory.task.off-heap.size": "0b",
    "taskmanager.memory.framework.heap.size": "64m",
    "taskmanager.memory.framework.off-heap.size": "128m",
    "taskmanager.memory.network.min": "16m",
    "taskmanager.memory.network.max": "16m",
    "taskmanager.memory.managed.size": "512m",
    "taskmanager.memory.jvm-metaspace.size": "256m",
    "taskmanager.memory.jvm-overhead.min": "192m",
    "taskmanager.memory.jvm-overhead.max": "192m",
    "taskmanager.memory.segment-size": "4kb",
    "taskmanager.memory.starting-segment-size": "1kb",
}

LOGGING = """
rootLogger.level = WARN
rootLogger.appenderRef.errors.ref = errors
appender.errors.name = errors
appender.errors.type = Console
appender.errors.target = SYSTEM_ERR
appender.errors.layout.type = PatternLayout
appender.errors.layout.pattern = %p %m%n
"""


@dataclass
class Cluster:
    home: Path  # Where scripts/jvms.sh has put Flink.
    java_home: Path
    folder: Path

    def __post_init__(self) -> None:
        (self.package,) = {it.resolve() for it in self.home.glob("lib/*/site-packages/pyflink")}
        jars = [*self.package.glob("lib/*.jar"), *self.package.glob("opt/flink-python*.jar")]
        self.class_path = os.pathsep.join(map(str, [self.folder, *sorted(jars)]))

    def configure(self, parallelism: int) -> None:
        (self.folder / "log4j2.properties").write_text(LOGGING)
        settings = {
            **SETTINGS,
            "parallelism.default": parallelism,
            "taskmanager.numberOfTaskSlots": parallelism,
            "io.tmp.dirs": self.folder,
            "web.tmpdir": self.folder,
            "python.executable": self.home / "bin/python",
            "python.client.executable": self.home / "bin/python",
        }
        (self.folder / "config.yaml").write_text(
            "".join(f"{k}: {v}\n" for k, v in settings.items())
        )

    def compile(self) -> None:
        javac: Command = [self.java_home / "bin/javac", "-J-XX:TieredStopAtLevel=1", "-proc:none"]
        options: Command = ["-cp", self.class_path, "-d", self.folder]
        subprocess.run([*javac, *options, SOURCES / "Skewed.java"], check=True)

    def java(self, main: str, *options: str) -> Command:
        opens = re.findall(r"--add-opens=\S+", (self.package / "conf/config.yaml").read_text())
        own = ["-Xmx256m", "-XX:+PerfDisableSharedMem", "-Djava.net.preferIPv4Stack=true"]
        own += [f"-Djava.io.tmpdir={self.folder}", *opens, *options, "-cp", self.class_path]
        return [self.java_home / "bin/java", *own, main, "--configDir", self.folder]

    def job_manager(self, *job: str | Path) -> Command:
        quick = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        return [*self.java(JOB_MANAGER, *quick), "--job-classname", *job]

    def task_manager(self, name: str, *options: str) -> Command:
        return [*self.java(TASK_MANAGER, *options), f"-Dtaskmanager.resource-id={name}"]
