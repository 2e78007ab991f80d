"""Threads that wait, each named for its reason."""

import os
import select
import socket
import sys
import threading
import time


def start(name, function, *arguments):
    def wait():
        function(*arguments)

    threading.Thread(target=wait, name=name, daemon=True).start()


def contend():
    while True:
        pass


def alternate():
    while True:
        select.epoll().poll(0.03), time.sleep(0.03)


if sys.argv[1:] == ["gil"]:
    print("ready")
    start("other", contend)
    contend()
elif sys.argv[1:] == ["alternate"]:
    print("ready")
    alternate()
else:
    pair = socket.socketpair()
    start("futex", threading.Event().wait)
    start("recvfrom", pair[0].recv, 1)
    start("epoll", select.epoll().poll)
    start("write", os.write, os.pipe()[1], bytes(1 << 20))
    print("ready")
    sys.stdin.read()
