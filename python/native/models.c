/* Models, which travel in capsules: loading, saving and printing them. */
#include "binding.h"

static const char MODEL[] = "onnxray.model";

/* The capsule's context is the callable of an outline, or NULL. */
static void free_model(PyObject *capsule) {
  Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
  oxr_model_free(PyCapsule_GetPointer(capsule, MODEL));
}

int binding_to_model(PyObject *capsule, void *model) {
  return (*(void **)model = PyCapsule_GetPointer(capsule, MODEL)) != NULL;
}

static PyObject *load(PyObject *module, PyObject *arguments) {
  const char *path;
  int only_runs = 0;
  if (!PyArg_ParseTuple(arguments, "y|p", &path, &only_runs)) return NULL;
  oxr_model *model;
  oxr_error error;
  PyThreadState *thread = PyEval_SaveThread();
  oxr_status status = (only_runs ? oxr_model_load_runnable : oxr_model_load)(path, &model, &error);
  PyEval_RestoreThread(thread);
  return status ? binding_raise(status, &error) : PyCapsule_New(model, MODEL, free_model);
}

static PyObject *parse(PyObject *module, PyObject *data) {
  Py_buffer *buffer = binding_hold_buffer(data);
  if (!buffer) return NULL;
  oxr_model *model;
  oxr_error error;
  oxr_status status = oxr_model_parse(buffer->buf, (size_t)buffer->len, binding_release_buffer,
                                      buffer, &model, &error);
  return status ? binding_raise(status, &error) : PyCapsule_New(model, MODEL, free_model);
}

static PyObject *supply_data(PyObject *module, PyObject *arguments) {
  oxr_model *model;
  const char *label;
  PyObject *data;
  if (!PyArg_ParseTuple(arguments, "O&yO", binding_to_model, &model, &label, &data)) return NULL;
  Py_buffer *buffer = binding_hold_buffer(data);
  if (!buffer) return NULL;
  oxr_error error;
  return binding_none_or_raise(oxr_model_supply_data(model, label, buffer->buf, (size_t)buffer->len,
                                                     binding_release_buffer, buffer, &error),
                               &error);
}

static PyObject *save_model(PyObject *module, PyObject *arguments) {
  oxr_model *model;
  const char *path;
  if (!PyArg_ParseTuple(arguments, "O&y", binding_to_model, &model, &path)) return NULL;
  oxr_error error;
  PyThreadState *thread = PyEval_SaveThread();
  oxr_status status = oxr_model_save(model, path, &error);
  PyEval_RestoreThread(thread);
  return binding_none_or_raise(status, &error);
}

static PyObject *move_model(PyObject *module, PyObject *arguments) {
  oxr_model *model;
  const char *path;
  int for_bug_report, as_one_file;
  if (!PyArg_ParseTuple(arguments, "O&ypp", binding_to_model, &model, &path, &for_bug_report,
                        &as_one_file))
    return NULL;
  oxr_error error;
  PyThreadState *thread = PyEval_SaveThread();
  oxr_status status = oxr_model_move(model, path, for_bug_report, as_one_file, &error);
  PyEval_RestoreThread(thread);
  return binding_none_or_raise(status, &error);
}

static PyObject *interface(PyObject *module, PyObject *arguments) {
  oxr_model *model;
  int outputs;
  PyObject *names =
      PyArg_ParseTuple(arguments, "O&p", binding_to_model, &model, &outputs) ? PyList_New(0) : NULL;
  const char *name;
  for (size_t i = 0; names && (name = (outputs ? oxr_model_output : oxr_model_input)(model, i));
       i++)
    if (!binding_append(names, binding_decode_name(name))) Py_CLEAR(names);
  return names;
}

static PyObject *print_model(PyObject *module, PyObject *arguments) {
  oxr_model *model;
  const char *format;
  PyObject *settings;
  if (!PyArg_ParseTuple(arguments, "O&sO!", binding_to_model, &model, &format, &PyList_Type,
                        &settings))
    return NULL;
  PyObject *pieces = PyList_New(0);
  if (!pieces) return NULL;
  oxr_options *options;
  oxr_error error;
  oxr_status status = binding_read_options(settings, &options, &error);
  if (!status) status = oxr_model_render(model, format, options, binding_collect, pieces, &error);
  oxr_options_free(options);
  /* Keep the listing of an invalid graph, which is complete. Python prints lone nodes this way. */
  bool listed = status == OXR_INVALID && strcmp(format, "pretty") == 0 && PyList_Size(pieces);
  return binding_pieces_or_raise(pieces, listed ? OXR_OK : status, &error);
}

int binding_add_models(PyObject *module) {
  static PyMethodDef functions[] = {{"load", load, METH_VARARGS, NULL},
                                    {"parse", parse, METH_O, NULL},
                                    {"supply_data", supply_data, METH_VARARGS, NULL},
                                    {"save_model", save_model, METH_VARARGS, NULL},
                                    {"move_model", move_model, METH_VARARGS, NULL},
                                    {"interface", interface, METH_VARARGS, NULL},
                                    {"print_model", print_model, METH_VARARGS, NULL},
                                    {0}};
  return PyModule_AddFunctions(module, functions);
}
