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

static int make_memory_type(void) {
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
  PyObject *shape, *data, *keys = NULL;
  if (!PyArg_ParseTuple(triple, "iO!O|O!", &dtype, &PyTuple_Type, &shape, &data, &PyTuple_Type,
                        &keys))
    return NULL;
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
  if (status || !keys) return tensor;
  oxr_tensor *own_keys = binding_tensor_from(keys), *map = NULL;
  status = own_keys ? oxr_tensor_map(own_keys, tensor, &map, &error) : OXR_OK;
  if (status) binding_raise(status, &error);
  oxr_tensor_release(own_keys);
  oxr_tensor_release(tensor);
  return map;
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
  if (oxr_tensor_keys(tensor))
    return Py_BuildValue("(iNNN)", (int)oxr_tensor_dtype(tensor), list, data,
                         binding_tensor_to(oxr_tensor_keys(tensor)));
  return Py_BuildValue("(iNN)", (int)oxr_tensor_dtype(tensor), list, data);
}

oxr_status binding_fill_set(PyObject *list, oxr_tensor_set *inputs, oxr_error *error) {
  oxr_status status = OXR_OK;
  for (Py_ssize_t i = 0; !status && i < PyList_Size(list); i++) {
    const char *name;
    PyObject *source;
    if (!PyArg_ParseTuple(PyList_GetItem(list, i), "sO", &name, &source)) return OXR_INVALID;
    if (PyBytes_Check(source)) {
      status = oxr_tensor_set_load(inputs, PyBytes_AsString(source), NULL, error);
    } else {
      oxr_tensor *tensor = binding_tensor_from(source);
      status = tensor ? oxr_tensor_set_add(inputs, name, tensor, error) : OXR_INVALID;
      oxr_tensor_release(tensor);
    }
  }
  return status;
}

oxr_status binding_read_inputs(PyObject *list, oxr_tensor_set **inputs, oxr_error *error) {
  oxr_status status = oxr_tensor_set_new(inputs, error);
  return status ? status : binding_fill_set(list, *inputs, error);
}

PyObject *binding_set_to_list(const oxr_tensor_set *set) {
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list && i < oxr_tensor_set_count(set); i++)
    if (!binding_append(list,
                        Py_BuildValue("(NN)", binding_decode_name(oxr_tensor_set_name(set, i)),
                                      binding_tensor_to(oxr_tensor_set_tensor(set, i)))))
      Py_CLEAR(list);
  return list;
}

static PyObject *max_diff(PyObject *module, PyObject *arguments) {
  PyObject *left, *right, *result = NULL;
  if (!PyArg_ParseTuple(arguments, "O!O!", &PyTuple_Type, &left, &PyTuple_Type, &right))
    return NULL;
  oxr_tensor *expected = binding_tensor_from(left),
             *got = expected ? binding_tensor_from(right) : NULL;
  if (got) {
    PyThreadState *thread = PyEval_SaveThread();
    oxr_difference difference = oxr_max_diff(expected, got);
    PyEval_RestoreThread(thread);
    result = Py_BuildValue("(dddKK)", difference.absolute, difference.relative, difference.sum,
                           (unsigned long long)difference.count,
                           (unsigned long long)difference.nan_mismatches);
  }
  oxr_tensor_release(expected);
  oxr_tensor_release(got);
  return result;
}

static PyObject *dtype_names(PyObject *module, PyObject *unused) {
  PyObject *names = PyList_New(0);
  for (int dtype = 0; names && (!dtype || strcmp(oxr_dtype_name((oxr_dtype)dtype), "unknown") != 0);
       dtype++)
    if (!binding_append(names, binding_decode_name(oxr_dtype_name((oxr_dtype)dtype))))
      Py_CLEAR(names);
  return names;
}

int binding_add_tensors(PyObject *module) {
  static PyMethodDef functions[] = {{"max_diff", max_diff, METH_VARARGS, NULL},
                                    {"dtype_names", dtype_names, METH_NOARGS, NULL},
                                    {0}};
  if (make_memory_type()) return -1;
  return PyModule_AddFunctions(module, functions);
}
