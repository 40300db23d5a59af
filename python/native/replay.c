/* The binding of oxr_write_replay. */
#include "binding.h"

static PyObject *write_replay(PyObject *module, PyObject *arguments) {
  oxr_model *model;
  oxr_replay replay = {0};
  PyObject *feeds, *own, *theirs;
  if (!PyArg_ParseTuple(arguments, "O&sO!OOsy", binding_to_model, &model, &replay.tensor,
                        &PyList_Type, &feeds, &own, &theirs, &replay.description, &replay.folder))
    return NULL;
  oxr_tensor *result = binding_tensor_from(own);
  oxr_tensor *expected = result ? binding_tensor_from(theirs) : NULL;
  oxr_tensor_set *inputs = NULL;
  oxr_error error;
  oxr_status status = expected ? binding_read_inputs(feeds, &inputs, &error) : OXR_INVALID;
  if (!status) {
    replay.inputs = inputs;
    replay.result = result;
    replay.expected = expected;
    status = oxr_write_replay(model, &replay, &error);
  }
  oxr_tensor_set_free(inputs);
  oxr_tensor_release(expected);
  oxr_tensor_release(result);
  return binding_none_or_raise(status, &error);
}

int binding_add_replay(PyObject *module) {
  static PyMethodDef functions[] = {{"write_replay", write_replay, METH_VARARGS, NULL}, {0}};
  return PyModule_AddFunctions(module, functions);
}
