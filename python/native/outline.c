/* Making a model the outline of a program that Python computes; see oxr_model_attach. */
#include "binding.h"

static PyObject *names_to_list(const char *const *names) {
  PyObject *list = PyList_New(0);
  for (; list && *names; names++)
    if (!binding_append(list, binding_decode_name(*names))) Py_CLEAR(list);
  return list;
}

/* An oxr_compute that calls Python. The callable returns a list like a job's inputs, or a string
 * with the cause of a failure. If it raises, the exception stays set and the job ends. */
static oxr_status call_python(void *callable, const char *const *nodes,
                              const oxr_tensor_set *inputs, const char *const *outputs,
                              oxr_tensor_set *computed, oxr_error *error) {
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject *answer = PyObject_CallFunction(callable, "NNN", names_to_list(nodes),
                                           binding_set_to_list(inputs), names_to_list(outputs));
  const char *cause =
      answer && PyUnicode_Check(answer) ? PyUnicode_AsUTF8AndSize(answer, NULL) : NULL;
  if (cause) (void)snprintf(error->message, sizeof error->message, "%s", cause);
  oxr_status status = cause    ? OXR_INVALID
                      : answer ? binding_fill_set(answer, computed, error)
                               : OXR_CANCELLED;
  if (PyErr_Occurred()) status = OXR_CANCELLED;
  Py_XDECREF(answer);
  PyGILState_Release(state);
  return status;
}

static PyObject *attach(PyObject *module, PyObject *arguments) {
  PyObject *capsule, *given, *callable;
  oxr_model *model;
  const char *label;
  if (!PyArg_ParseTuple(arguments, "OyO!O", &capsule, &label, &PyList_Type, &given, &callable) ||
      !binding_to_model(capsule, &model))
    return NULL;
  oxr_tensor_set *weights;
  oxr_error error;
  PyCapsule_SetContext(capsule, Py_NewRef(callable));
  oxr_status status = binding_read_inputs(given, &weights, &error);
  if (!status) status = oxr_model_attach(model, label, weights, call_python, callable, &error);
  oxr_tensor_set_free(weights);
  return binding_none_or_raise(status, &error);
}

int binding_add_outline(PyObject *module) {
  static PyMethodDef functions[] = {{"attach", attach, METH_VARARGS, NULL}, {0}};
  return PyModule_AddFunctions(module, functions);
}
