"""Builds a code search index of Python's own standard library: a real job to profile.

    sidelight run -o out -- python3 examples/index_library.py

It takes a few seconds and needs no other package. Its phases look different in a profile: parsing
and comparing run Python on one thread, compressing runs C on several without the GIL, and the
search server's threads mostly wait for each other.
"""

from __future__ import annotations

import ast
import difflib
import io
import json
import lzma
import math
import queue
import re
import sysconfig
import threading
import time
import tokenize
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

WORD = re.compile(r"[A-Z]?[a-z]{2,}")
QUERIES = ("parse command line", "copy a directory tree", "read a zip file", "close the socket")


@dataclass
class Function:
    """A function of the library, and the words that it is made of."""

    name: str
    source: str
    words: Counter[str]


class Index:
    """Ranks functions by the words that they share with a query, rare words counting most."""

    def __init__(self, functions: list[Function]) -> None:
        self.functions = functions
        self.postings: dict[str, list[int]] = defaultdict(list)
        for number, function in enumerate(functions):
            for word in function.words:
                self.postings[word].append(number)

    def score(self, function: Function, word: str) -> float:
        """Return how much `word` says about `function`."""
        rarity = math.log(len(self.functions) / len(self.postings[word]))
        return rarity * function.words[word] / (function.words[word] + 1.2)

    def search(self, query: str) -> str:
        """Return the name of the best match."""
        scores: dict[int, float] = defaultdict(float)
        for word in split_words(query):
            for number in self.postings.get(word, ()):
                scores[number] += self.score(self.functions[number], word)
        return self.functions[max(scores, key=scores.__getitem__)].name if scores else "nothing"


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Say how long the block took."""
    start = time.perf_counter()
    yield
    print(f"{name:<44}{time.perf_counter() - start:4.1f} s", flush=True)


def split_words(text: str) -> list[str]:
    """Split prose, snake_case and camelCase alike."""
    return [word.lower() for word in WORD.findall(text)]


def count_words(source: str) -> Counter[str]:
    """Count the words in the names, strings and comments of `source`."""
    words: Counter[str] = Counter()
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type in (tokenize.NAME, tokenize.STRING, tokenize.COMMENT):
            words.update(split_words(token.string))
    return words


def parse_module(path: Path) -> Iterator[Function]:
    """Find the functions and methods of one module."""
    with tokenize.open(path) as file:
        lines = file.readlines()
    for node in ast.walk(ast.parse("".join(lines))):
        if isinstance(node, ast.FunctionDef):
            source = "".join(lines[node.lineno - 1 : node.end_lineno])
            yield Function(f"{path.stem}.{node.name}", source, count_words(source))


def similarity(one: Function, other: Function) -> float:
    """Return the share of two functions' text that is the same."""
    return difflib.SequenceMatcher(None, one.source.split(), other.source.split()).ratio()


def find_duplicates(functions: list[Function]) -> list[tuple[str, str]]:
    """Compare each longer function with those that are nearest to it in length."""
    longer = sorted(
        (it for it in functions if 400 < len(it.source) < 4000), key=lambda it: len(it.source)
    )
    return [
        (one.name, other.name)
        for place, one in enumerate(longer)
        for other in longer[place + 1 : place + 4]
        if similarity(one, other) > 0.8
    ]


def compress_shard(functions: list[Function]) -> bytes:
    """Return the functions as they would be stored."""
    return lzma.compress(json.dumps([vars(it) for it in functions]).encode(), preset=3)


def serve(index: Index, requests: queue.Queue[str | None], answers: dict[str, str]) -> None:
    """Answer queries until None comes."""
    while (query := requests.get()) is not None:
        answers[query] = index.search(query)


def answer_queries(index: Index, queries: list[str]) -> dict[str, str]:
    """Feed the queries to two server threads."""
    requests: queue.Queue[str | None] = queue.Queue(maxsize=8)
    answers: dict[str, str] = {}
    servers = [
        threading.Thread(target=serve, args=(index, requests, answers), name=f"search-{number}")
        for number in range(2)
    ]
    for server in servers:
        server.start()
    for query in [*queries, *(None for _ in servers)]:
        requests.put(query)
    for server in servers:
        server.join()
    return answers


def main() -> None:
    """Run the phases in turn."""
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    with phase(f"Parsed {len(modules)} modules"):
        functions = [function for path in modules for function in parse_module(path)]
    with phase(f"Indexed and compared {len(functions)} functions"):
        index = Index(functions)
        duplicates = find_duplicates(functions)
    with phase("Compressed 12 shards on 3 threads"), ThreadPoolExecutor(3, "compress") as pool:
        shards = list(pool.map(compress_shard, (functions[start::12] for start in range(12))))
    queries = [*QUERIES, *(function.name for function in functions[::2])]
    with phase(f"Answered {len(queries)} queries on 2 threads"):
        answers = answer_queries(index, queries)

    print(f"{len(duplicates)} pairs of near copies; {sum(map(len, shards)) // 1024} KiB stored")
    for query in QUERIES:
        print(f"  {query}: {answers[query]}")


if __name__ == "__main__":
    main()
