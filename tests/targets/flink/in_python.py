"""A PyFlink job whose one function keeps its Python worker busy."""

from pyflink.common import Types
from pyflink.datastream import StreamExecutionEnvironment


def score(number):
    while True:
        number = sum(range(1000))


job = StreamExecutionEnvironment.get_execution_environment()
job.from_collection([1], Types.LONG()).map(score, Types.LONG()).name("Score").print()
job.execute("in python")
