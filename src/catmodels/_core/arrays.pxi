# Strided access to NumPy arrays, with broadcasting and without the setup cost of a typed memoryview.

cdef struct ArrayView:  # up to three axes; an axis that is absent or has length 1 is broadcast
    char* data
    Py_ssize_t shape[3]
    Py_ssize_t strides[3]


cdef int initialize_view(ArrayView* view, object array, char expected_kind) except -1:
    """Point `view` at `array`, which the caller keeps alive. None gives a view whose data is NULL.

    `expected_kind` is "d" for float64 or "i" for intp.
    """
    cdef Py_buffer buffer
    cdef char actual_kind = 0
    cdef int axis
    memset(view, 0, sizeof(ArrayView))
    if array is None:
        return 0
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES | PyBUF_FORMAT)
    view.data = <char*>buffer.buf
    if buffer.ndim <= 3 and buffer.format[1] == 0:
        if buffer.format[0] == b"d":
            actual_kind = b"d"
        elif buffer.format[0] in b"ilq" and buffer.itemsize == sizeof(Py_ssize_t):
            actual_kind = b"i"
    for axis in range(3):
        view.shape[axis] = buffer.shape[axis] if axis < buffer.ndim else 1
        view.strides[axis] = buffer.strides[axis] if view.shape[axis] > 1 else 0
    PyBuffer_Release(&buffer)
    if actual_kind != expected_kind:
        expected_dtype = "float64" if expected_kind == b"d" else "intp"
        raise TypeError(f"A kernel expected an array of {expected_dtype} with at most 3 axes, not {array!r}.")
    return 0


cdef inline double* get_element(const ArrayView* view, Py_ssize_t i, Py_ssize_t j, Py_ssize_t k=0) noexcept nogil:
    return <double*>(view.data + i * view.strides[0] + j * view.strides[1] + k * view.strides[2])


cdef Py_ssize_t* get_index_pointer(object array) except? NULL:
    cdef ArrayView view
    initialize_view(&view, array, b"i")
    return <Py_ssize_t*>view.data
