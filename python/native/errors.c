/* The library's failures as Python's exceptions. */
#include "binding.h"

static PyObject *error_type, *resource_error_type;

PyObject *binding_raise(oxr_status status, const oxr_error *error) {
  if (!PyErr_Occurred())
    PyErr_SetString(status == OXR_NO_MEMORY      ? PyExc_MemoryError
                    : status == OXR_NO_RESOURCES ? resource_error_type
                                                 : error_type,
                    error->message);
  return NULL;
}

PyObject *binding_none_or_raise(oxr_status status, const oxr_error *error) {
  return status ? binding_raise(status, error) : Py_NewRef(Py_None);
}

int binding_add_errors(PyObject *module) {
  error_type = PyErr_NewExceptionWithDoc(
      "onnxray.Error", "A job could not be done; the message names the file and the cause.", NULL,
      NULL);
  if (!error_type || PyModule_AddObjectRef(module, "Error", error_type)) return -1;
  resource_error_type = PyErr_NewExceptionWithDoc(
      "onnxray.ResourceError", "The machine has too little memory, disk or threads for the job.",
      error_type, NULL);
  if (!resource_error_type) return -1;
  return PyModule_AddObjectRef(module, "ResourceError", resource_error_type);
}
