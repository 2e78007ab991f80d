"""stressed.py SCENE END: does laps of one scene, and prints what each has seen, which is always the
same. After the end of its input it does one more. END is its exit status, or minus a signal."""

import os
import select
import signal
import sys
import time

SCENE, END = sys.argv[1], int(sys.argv[2])


def work(amount=20000):
    return sum(len(str(number) * 9) for number in range(amount // 8))


def forks():
    children = []
    for status in range(3):
        child = os.fork()
        if not child:
            work(8000)
            os._exit(status)
        children.append(child)
    return work(), [os.waitpid(child, 0)[1] for child in children]


def execs():
    """Each lap is a new program too; see main."""
    child = os.posix_spawn("/bin/sh", ["sh", "-c", "exec sh -c 'exit 5'"], os.environ)
    return work(), os.waitpid(child, 0)[1]


def threads():
    import threading

    results = []
    started = [threading.Thread(target=lambda: results.append(work(4000))) for _ in range(8)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()
    return results


def signals():
    """Real-time signals are queued, and the interpreter writes a byte for each."""
    reader, writer = os.pipe2(os.O_NONBLOCK)
    signal.signal(signal.SIGRTMIN, lambda *_: None)
    signal.set_wakeup_fd(writer)
    parent = os.getpid()
    child = os.fork()
    if not child:
        for _ in range(60):
            os.kill(parent, signal.SIGRTMIN)
            time.sleep(0.00005)
        os._exit(0)
    while not os.waitpid(child, os.WNOHANG)[0]:
        work(800)
    taken = len(os.read(reader, 1000))
    signal.set_wakeup_fd(-1)
    os.close(reader)
    os.close(writer)
    return taken


def calls():
    """Python makes a call again that was cut, so the C library is asked."""
    import ctypes
    import threading

    libc = ctypes.CDLL(None)
    cut = 0
    with select.epoll() as epoll:
        for _ in range(5):
            work(800)
            cut += libc.epoll_wait(epoll.fileno(), ctypes.create_string_buffer(64), 1, 1) != 0
            cut += libc.usleep(200) != 0
    reader, writer = os.pipe()
    received = []
    with open(reader, "rb") as source:
        drain = threading.Thread(target=lambda: received.append(source.read()))
        drain.start()
        rest = data = bytes(range(256)) * 2048
        while rest := rest[os.write(writer, rest) :]:
            cut += 1
        os.close(writer)
        drain.join()
    return received == [data], f"{cut} cut"


def start_anew(arguments):
    """From another thread, which then takes the id of the first."""
    import _thread

    _thread.start_new_thread(os.execv, (sys.executable, [sys.executable, "-IS", *arguments]))
    while True:
        work()


def main():
    laps = int(sys.argv[3]) if sys.argv[3:] else 0
    if not laps:
        os.write(1, b"ready\n")
    while True:
        is_last = select.select([0], [], [], 0)[0]
        os.write(1, f"{globals()[SCENE]()}\n".encode())
        laps += 1
        if is_last:
            break
        if SCENE == "execs":
            start_anew([*sys.argv[:3], str(laps)])
    os.write(1, f"{laps} laps\n".encode())
    if END < 0:
        os.kill(os.getpid(), -END)
    os._exit(END)


main()
