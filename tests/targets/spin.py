"""Spins in a function named by the argument."""

import sys

name = sys.argv[1] if len(sys.argv) > 1 else "spin"
exec(f"def {name}():\n print('ready')\n while True: pass")
globals()[name]()
