/* The module, with its functions for models and reports. Handles travel in capsules. */
#include "binding.h"

static const char MODEL[] = "onnxray.model", REPORT[] = "onnxray.report";

static PyObject *error_type, *resource_error_type;

PyObject *binding_raise(oxr_status status, const oxr_error *error) {
  if (!PyErr_Occurred())
    PyErr_SetString(status == OXR_NO_MEMORY      ? PyExc_MemoryError
                    : status == OXR_NO_RESOURCES ? resource_error_type
                                                 : error_type,
                    error->message);
  return NULL;
}

static PyObject *none_or_raise(oxr_status status, const oxr_error *error) {
  return status ? binding_raise(status, error) : Py_NewRef(Py_None);
}

static void free_handle(PyObject *capsule) {
  const char *name = PyCapsule_GetName(capsule);
  void *handle = PyCapsule_GetPointer(capsule, name);
  Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
  if (name == MODEL)
    oxr_model_free(handle);
  else
    oxr_report_free(handle);
}

/* Converters for PyArg_ParseTuple. */
int binding_to_model(PyObject *capsule, void *model) {
  return (*(void **)model = PyCapsule_GetPointer(capsule, MODEL)) != NULL;
}
int binding_to_report(PyObject *capsule, void *report) {
  return (*(void **)report = PyCapsule_GetPointer(capsule, REPORT)) != NULL;
}

static PyObject *decode_name(const char *name) {
  return PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "replace");
}

static bool append(PyObject *list, PyObject *new_item) {
  bool appended = new_item && PyList_Append(list, new_item) == 0;
  Py_XDECREF(new_item);
  return appended;
}

static bool collect(void *pieces, const char *text, size_t size) {
  return append(pieces, PyBytes_FromStringAndSize(text, (Py_ssize_t)size));
}

static PyObject *pieces_or_raise(PyObject *pieces, oxr_status status, const oxr_error *error) {
  if (!status) return pieces;
  Py_DECREF(pieces);
  return binding_raise(status, error);
}

static PyObject *load(PyObject *module, PyObject *arguments) {
  const char *path;
  if (!PyArg_ParseTuple(arguments, "y", &path)) return NULL;
  oxr_model *model;
  oxr_error error;
  PyThreadState *thread = PyEval_SaveThread();
  oxr_status status = oxr_model_load(path, &model, &error);
  PyEval_RestoreThread(thread);
  return status ? binding_raise(status, &error) : PyCapsule_New(model, MODEL, free_handle);
}

static PyObject *parse(PyObject *module, PyObject *data) {
  Py_buffer *buffer = binding_hold_buffer(data);
  if (!buffer) return NULL;
  oxr_model *model;
  oxr_error error;
  oxr_status status = oxr_model_parse(buffer->buf, (size_t)buffer->len, binding_release_buffer,
                                      buffer, &model, &error);
  return status ? binding_raise(status, &error) : PyCapsule_New(model, MODEL, free_handle);
}

static PyObject *supply_data(PyObject *module, PyObject *arguments) {
  oxr_model *model;
  const char *label;
  PyObject *data;
  if (!PyArg_ParseTuple(arguments, "O&yO", binding_to_model, &model, &label, &data)) return NULL;
  Py_buffer *buffer = binding_hold_buffer(data);
  if (!buffer) return NULL;
  oxr_error error;
  return none_or_raise(oxr_model_supply_data(model, label, buffer->buf, (size_t)buffer->len,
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
  return none_or_raise(status, &error);
}

static PyObject *move_model(PyObject *module, PyObject *arguments) {
  oxr_model *model;
  const char *path;
  int for_bug_report;
  if (!PyArg_ParseTuple(arguments, "O&yp", binding_to_model, &model, &path, &for_bug_report))
    return NULL;
  oxr_error error;
  PyThreadState *thread = PyEval_SaveThread();
  oxr_status status = oxr_model_move(model, path, for_bug_report, &error);
  PyEval_RestoreThread(thread);
  return none_or_raise(status, &error);
}

static PyObject *interface(PyObject *module, PyObject *arguments) {
  oxr_model *model;
  int outputs;
  PyObject *names =
      PyArg_ParseTuple(arguments, "O&p", binding_to_model, &model, &outputs) ? PyList_New(0) : NULL;
  const char *name;
  for (size_t i = 0; names && (name = (outputs ? oxr_model_output : oxr_model_input)(model, i));
       i++)
    if (!append(names, decode_name(name))) Py_CLEAR(names);
  return names;
}

/* An oxr_progress that lets Ctrl-C end a job. */
static bool check_signals(void *context, const char *stage, size_t done, size_t total) {
  PyGILState_STATE state = PyGILState_Ensure();
  bool keep_going = PyErr_CheckSignals() == 0;
  PyGILState_Release(state);
  return keep_going;
}

static oxr_status add_inputs(PyObject *list, oxr_tensor_set *inputs, oxr_error *error) {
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
  return status ? status : add_inputs(list, *inputs, error);
}

PyObject *binding_from_report(oxr_report *report) {
  return PyCapsule_New(report, REPORT, free_handle);
}

oxr_status binding_read_options(PyObject *list, oxr_options **options, oxr_error *error) {
  oxr_status status = oxr_options_new(options, error);
  for (Py_ssize_t i = 0; !status && i < PyList_Size(list); i++) {
    const char *name, *value;
    status = PyArg_ParseTuple(PyList_GetItem(list, i), "sy", &name, &value)
                 ? oxr_options_set(*options, name, value, error)
                 : OXR_INVALID;
  }
  if (!status) oxr_options_set_progress(*options, check_signals, NULL);
  return status;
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
  if (!status) status = oxr_model_render(model, format, options, collect, pieces, &error);
  oxr_options_free(options);
  /* A listing is whole even if the graph is then refused, and a lone node is no valid graph. */
  bool listed = status == OXR_INVALID && strcmp(format, "pretty") == 0 && PyList_Size(pieces);
  return pieces_or_raise(pieces, listed ? OXR_OK : status, &error);
}

static PyObject *render(PyObject *module, PyObject *arguments) {
  oxr_report *report;
  int json, all, colour;
  oxr_error error;
  if (!PyArg_ParseTuple(arguments, "O&ppp", binding_to_report, &report, &json, &all, &colour))
    return NULL;
  PyObject *pieces = PyList_New(0);
  if (!pieces) return NULL;
  unsigned flags = (json ? OXR_RENDER_JSON : 0U) | (all ? OXR_RENDER_ALL : 0U) |
                   (colour ? OXR_RENDER_COLOUR : 0U);
  return pieces_or_raise(pieces, oxr_report_render(report, flags, collect, pieces, &error), &error);
}

static PyObject *page(PyObject *module, PyObject *arguments) {
  PyObject *capsule;
  oxr_report *report = NULL;
  const char *json;
  if (!PyArg_ParseTuple(arguments, "Oz", &capsule, &json) ||
      (!Py_IsNone(capsule) && !binding_to_report(capsule, &report)))
    return NULL;
  oxr_error error;
  PyObject *pieces = PyList_New(0);
  if (!pieces) return NULL;
  return pieces_or_raise(pieces, oxr_report_page(report, json, collect, pieces, &error), &error);
}

static PyObject *save_report(PyObject *module, PyObject *arguments) {
  oxr_report *report;
  const char *path;
  oxr_error error;
  if (!PyArg_ParseTuple(arguments, "O&y", binding_to_report, &report, &path)) return NULL;
  return none_or_raise(oxr_report_save(report, path, &error), &error);
}

static PyObject *add_fault(PyObject *module, PyObject *arguments) {
  oxr_report *report;
  const char *kind, *message;
  oxr_error error;
  if (!PyArg_ParseTuple(arguments, "O&ss", binding_to_report, &report, &kind, &message))
    return NULL;
  return none_or_raise(oxr_report_add_fault(report, kind, message, &error), &error);
}

static PyObject *set_to_list(const oxr_tensor_set *set) {
  PyObject *list = PyList_New(0);
  for (size_t i = 0; list && i < oxr_tensor_set_count(set); i++)
    if (!append(list, Py_BuildValue("(NN)", decode_name(oxr_tensor_set_name(set, i)),
                                    binding_tensor_to(oxr_tensor_set_tensor(set, i)))))
      Py_CLEAR(list);
  return list;
}

static PyObject *results(PyObject *module, PyObject *capsule) {
  oxr_report *report;
  return binding_to_report(capsule, &report) ? set_to_list(oxr_report_tensors(report)) : NULL;
}

static PyObject *names_to_list(const char *const *names) {
  PyObject *list = PyList_New(0);
  for (; list && *names; names++)
    if (!append(list, decode_name(*names))) Py_CLEAR(list);
  return list;
}

/* The callable gives a list like a job's inputs, or the cause of a failure. An exception stays set,
 * and ends the job. */
static oxr_status call_python(void *callable, const char *const *nodes,
                              const oxr_tensor_set *inputs, const char *const *outputs,
                              oxr_tensor_set *computed, oxr_error *error) {
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject *answer = PyObject_CallFunction(callable, "NNN", names_to_list(nodes),
                                           set_to_list(inputs), names_to_list(outputs));
  const char *cause =
      answer && PyUnicode_Check(answer) ? PyUnicode_AsUTF8AndSize(answer, NULL) : NULL;
  if (cause) (void)snprintf(error->message, sizeof error->message, "%s", cause);
  oxr_status status = cause    ? OXR_INVALID
                      : answer ? add_inputs(answer, computed, error)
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
  return none_or_raise(status, &error);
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
    if (!append(names, decode_name(oxr_dtype_name((oxr_dtype)dtype)))) Py_CLEAR(names);
  return names;
}

static PyMethodDef FUNCTIONS[] = {
    {"load", load, METH_VARARGS, NULL},
    {"parse", parse, METH_O, NULL},
    {"attach", attach, METH_VARARGS, NULL},
    {"supply_data", supply_data, METH_VARARGS, NULL},
    {"save_model", save_model, METH_VARARGS, NULL},
    {"move_model", move_model, METH_VARARGS, NULL},
    {"print_model", print_model, METH_VARARGS, NULL},
    {"interface", interface, METH_VARARGS, NULL},
    {"render", render, METH_VARARGS, NULL},
    {"page", page, METH_VARARGS, NULL},
    {"save_report", save_report, METH_VARARGS, NULL},
    {"add_fault", add_fault, METH_VARARGS, NULL},
    {"results", results, METH_O, NULL},
    {"max_diff", max_diff, METH_VARARGS, NULL},
    {"dtype_names", dtype_names, METH_NOARGS, NULL},
    {0},
};

PyMODINIT_FUNC PyInit__native(void) { /* NOLINT(bugprone-reserved-identifier) */
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "onnxray._native", .m_size = -1,
                                   .m_methods = FUNCTIONS};
  PyObject *module = PyModule_Create(&definition);
  if (!module) return NULL;
  error_type = PyErr_NewExceptionWithDoc(
      "onnxray.Error", "A job could not be done; the message names the file and the cause.", NULL,
      NULL);
  if (error_type)
    resource_error_type = PyErr_NewExceptionWithDoc(
        "onnxray.ResourceError", "The machine has too little memory, disk or threads for the job.",
        error_type, NULL);
  if (!resource_error_type || PyModule_AddObjectRef(module, "Error", error_type) ||
      PyModule_AddObjectRef(module, "ResourceError", resource_error_type) ||
      PyModule_AddStringConstant(module, "version", oxr_version()) || binding_add_memory_type() ||
      binding_add_evaluator(module) || binding_add_jobs(module) || binding_add_machine(module) ||
      binding_add_commands(module))
    Py_CLEAR(module);
  return module;
}
