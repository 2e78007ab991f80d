"""fetch.py HOST PORT PATH FILE [TOKEN]: saves the answer and prints its status, if there is one."""

import contextlib
import http.client
import sys
from pathlib import Path

host, port, path, file, *token = sys.argv[1:]
with contextlib.suppress(ConnectionRefusedError):
    connection = http.client.HTTPConnection(host, int(port))
    connection.request(
        "GET", path, headers={"Authorization": f"Bearer {token[0]}"} if token else {}
    )
    answer = connection.getresponse()
    Path(file).write_bytes(answer.read())
    print(answer.status)
