/* Tensors between Python and the library, through the buffer protocol and without copies. */
#include "binding.h"

#include <stdlib.h>

enum { MOST_DIMS = 64 };

typedef struct memory {
  PyObject head;
  oxr_tensor *tensor;
} memory;

static PyObject *memory_type;

static int lend_memory(PyObject *self, Py_buffer *view, int flags) {
  size_t size;
  const void *data = oxr_tensor_data(((memory *)self)->tensor, &size);
  return PyBuffer_FillInfo(view, self, (void *)data, (Py_ssize_t)size, 1, flags);
}

static void free_memory(PyObject *self) {
  oxr_tensor_release(((memory *)self)->tensor);
  PyObject_Free(self);
  Py_DECREF(memory_type);
}

int binding_add_memory_type(void) {
  static PyType_Slot slots[] = {{Py_bf_getbuffer, lend_memory}, {Py_tp_dealloc, free_memory}, {0}};
  static PyType_Spec spec = {"onnxray._native.Memory", sizeof(memory), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  memory_type = PyType_FromSpec(&spec);
  return memory_type ? 0 : -1;
}

Py_buffer *binding_hold_buffer(PyObject *object) {
  Py_buffer *buffer = malloc(sizeof *buffer);
  if (!buffer) return (Py_buffer *)PyErr_NoMemory();
  if (PyObject_GetBuffer(object, buffer, PyBUF_SIMPLE) == 0) return buffer;
  free(buffer);
  return NULL;
}

void binding_release_buffer(void *buffer) {
  PyGILState_STATE state = PyGILState_Ensure();
  PyBuffer_Release(buffer);
  PyGILState_Release(state);
  free(buffer);
}

oxr_tensor *binding_tensor_from(PyObject *triple) {
  int dtype;
  PyObject *shape, *data;
  if (!PyArg_ParseTuple(triple, "iO!O", &dtype, &PyTuple_Type, &shape, &data)) return NULL;
  int64_t dims[MOST_DIMS];
  Py_ssize_t rank = PyTuple_Size(shape);
  if (rank > MOST_DIMS)
    return (oxr_tensor *)PyErr_Format(PyExc_ValueError, "a tensor has more than %d dimensions",
                                      MOST_DIMS);
  for (Py_ssize_t i = 0; i < rank; i++) dims[i] = PyLong_AsLongLong(PyTuple_GetItem(shape, i));
  Py_buffer *buffer = PyErr_Occurred() ? NULL : binding_hold_buffer(data);
  if (!buffer) return NULL;
  oxr_tensor *tensor;
  oxr_error error;
  oxr_status status =
      oxr_tensor_wrap((oxr_dtype)dtype, (size_t)rank, dims, buffer->buf, (size_t)buffer->len,
                      binding_release_buffer, buffer, &tensor, &error);
  if (status) binding_raise(status, &error);
  return tensor;
}

PyObject *binding_tensor_to(const oxr_tensor *tensor) {
  const int64_t *dims = oxr_tensor_dims(tensor);
  bool sequence = oxr_tensor_dtype(tensor) == OXR_UNDEFINED;
  Py_ssize_t count = sequence ? (Py_ssize_t)dims[0] : (Py_ssize_t)oxr_tensor_rank(tensor);
  PyObject *list = PyList_New(count);
  for (Py_ssize_t i = 0; list && i < count; i++) {
    PyObject *item = sequence ? binding_tensor_to(oxr_tensor_item(tensor, (size_t)i))
                              : PyLong_FromLongLong(dims[i]);
    if (!item || PyList_SetItem(list, i, item)) Py_CLEAR(list);
  }
  if (sequence || !list) return list;
  memory *data = PyObject_New(memory, (PyTypeObject *)memory_type);
  if (data) data->tensor = oxr_tensor_retain(tensor);
  return Py_BuildValue("(iNN)", (int)oxr_tensor_dtype(tensor), list, data);
}
