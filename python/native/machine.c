/* The machine: its limits, libraries that meet them, and temporary folders. */
#include "binding.h"

static PyObject *machine_limits(PyObject *module, PyObject *unused) {
  double bytes;
  size_t cores;
  oxr_machine_limits(&bytes, &cores);
  return Py_BuildValue("(dn)", bytes, (Py_ssize_t)cores);
}

static PyObject *describe_limits(PyObject *module, PyObject *unused) {
  return PyUnicode_FromString(oxr_describe_limits().text);
}

static PyObject *address_space_is_limited(PyObject *module, PyObject *unused) {
  return PyBool_FromLong(oxr_address_space_is_limited());
}

static PyObject *tells_of_shortage(PyObject *module, PyObject *arguments) {
  const char *message;
  return PyArg_ParseTuple(arguments, "y", &message)
             ? PyBool_FromLong(oxr_tells_of_shortage(message))
             : NULL;
}

static PyObject *catch_exit(PyObject *module, PyObject *enabled) {
  return oxr_catch_exit(Py_IsTrue(enabled)) ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static const char SCRATCH[] = "onnxray.scratch";

static void free_scratch(PyObject *capsule) {
  oxr_scratch_free(PyCapsule_GetPointer(capsule, SCRATCH));
}

static PyObject *scratch(PyObject *module, PyObject *parent) {
  const char *given = Py_IsNone(parent) ? NULL : PyBytes_AsString(parent), *path;
  if (PyErr_Occurred()) return NULL;
  oxr_scratch *folder;
  oxr_error error;
  oxr_status status = oxr_scratch_new(given, &folder, &path, &error);
  return status ? binding_raise(status, &error)
                : Py_BuildValue("(Ny)", PyCapsule_New(folder, SCRATCH, free_scratch), path);
}

int binding_add_machine(PyObject *module) {
  static PyMethodDef functions[] = {
      {"machine_limits", machine_limits, METH_NOARGS, NULL},
      {"tells_of_shortage", tells_of_shortage, METH_VARARGS, NULL},
      {"describe_limits", describe_limits, METH_NOARGS, NULL},
      {"address_space_is_limited", address_space_is_limited, METH_NOARGS, NULL},
      {"catch_exit", catch_exit, METH_O, NULL},
      {"scratch", scratch, METH_O, NULL},
      {0}};
  return PyModule_AddFunctions(module, functions);
}
