from posix.unistd cimport pause


cdef int cool_down() noexcept nogil:
    while pause():  # cool_down
        pass
    return 0


cdef class Kiln:
    def __init__(self):
        self.fire()  # Kiln.__init__

    def fire(self):
        with nogil:
            cool_down()  # Kiln.fire


def batches():
    yield from (Kiln() for _ in range(1))  # batches


def first():
    pass


def load_up():  # Its body is numbered, as in `4load_up`, which is not `up` in a scope.
    for _ in batches():  # load_up
        pass
