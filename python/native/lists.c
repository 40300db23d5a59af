/* Building Python lists of names, and of the pieces of a text. */
#include "binding.h"

PyObject *binding_decode_name(const char *name) {
  return PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "replace");
}

bool binding_append(PyObject *list, PyObject *new_item) {
  bool appended = new_item && PyList_Append(list, new_item) == 0;
  Py_XDECREF(new_item);
  return appended;
}

bool binding_collect(void *pieces, const char *text, size_t size) {
  return binding_append(pieces, PyBytes_FromStringAndSize(text, (Py_ssize_t)size));
}

PyObject *binding_pieces_or_raise(PyObject *pieces, oxr_status status, const oxr_error *error) {
  if (!status) return pieces;
  Py_DECREF(pieces);
  return binding_raise(status, error);
}
