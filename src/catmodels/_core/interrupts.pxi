# Compiled code does not handle Ctrl-C unless it polls for it. Each long loop reports its estimated work in nanoseconds,
# and pending signals and cancellation are checked after every 30 ms of it.

cdef inline int poll_interrupt(double* elapsed_ns, double work_ns) except -1 nogil:
    elapsed_ns[0] += work_ns
    if elapsed_ns[0] > 3e7:
        elapsed_ns[0] = 0
        with gil:
            check_signals()
    return 0


cdef int check_signals() except -1:
    from catmodels._core.parallel import raise_if_cancelled

    PyErr_CheckSignals()
    raise_if_cancelled()
    return 0
