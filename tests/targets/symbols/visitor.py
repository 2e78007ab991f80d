"""Sleeps inside libraries, in a thread for each. Any line on stdin starts the next round.

Usage: visitor.py FUNCTION[,FUNCTION...] LIBRARY...
"""

import ctypes
import sys
import threading

libraries = [ctypes.CDLL(path) for path in sys.argv[2:]]
for name in sys.argv[1].split(","):
    for library in libraries:
        threading.Thread(target=library[name], daemon=True).start()
    print("started")
    sys.stdin.readline()
