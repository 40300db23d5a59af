/* Profiles, precision and the page; python/onnxray/_tuning.py describes these functions. */
#include "binding.h"

/* A converter for PyArg_ParseTuple that leaves the model NULL for None. */
static int to_model_or_none(PyObject *object, void *model) {
  return Py_IsNone(object) || binding_to_model(object, model);
}

static int to_path_or_none(PyObject *object, void *path) {
  return Py_IsNone(object) || (*(const char **)path = PyBytes_AsString(object)) != NULL;
}

static PyObject *profile(PyObject *module, PyObject *arguments) {
  PyObject *settings, *given;
  oxr_model *model = NULL;
  const char *recording = NULL;
  if (!PyArg_ParseTuple(arguments, "O!OO&O&", &PyList_Type, &settings, &given, to_model_or_none,
                        &model, to_path_or_none, &recording))
    return NULL;
  oxr_options *options;
  oxr_tensor_set *inputs = NULL;
  oxr_report *report = NULL;
  oxr_error error;
  oxr_status status = binding_read_options(settings, &options, &error);
  if (!status && PyList_Check(given)) status = binding_read_inputs(given, &inputs, &error);
  if (!status) {
    PyThreadState *thread = PyEval_SaveThread();
    status = oxr_profile(model, recording, inputs, options, &report, &error);
    PyEval_RestoreThread(thread);
  }
  oxr_tensor_set_free(inputs);
  oxr_options_free(options);
  return status ? binding_raise(status, &error) : binding_from_report(report);
}

static PyObject *compare_profiles(PyObject *module, PyObject *arguments) {
  PyObject *settings;
  oxr_report *before, *after, *report = NULL;
  if (!PyArg_ParseTuple(arguments, "O!O&O&", &PyList_Type, &settings, binding_to_report, &before,
                        binding_to_report, &after))
    return NULL;
  oxr_options *options;
  oxr_error error;
  oxr_status status = binding_read_options(settings, &options, &error);
  if (!status) status = oxr_profile_compare(before, after, options, &report, &error);
  oxr_options_free(options);
  return status ? binding_raise(status, &error) : binding_from_report(report);
}

static PyObject *precision(PyObject *module, PyObject *arguments) {
  PyObject *settings, *given;
  oxr_model *model, *quantized = NULL;
  const char *path = NULL;
  if (!PyArg_ParseTuple(arguments, "O!O!O&O&O&", &PyList_Type, &settings, &PyList_Type, &given,
                        binding_to_model, &model, to_model_or_none, &quantized, to_path_or_none,
                        &path))
    return NULL;
  size_t count = (size_t)PyList_Size(given);
  oxr_tensor_set **sets = PyMem_Calloc(count + 1, sizeof *sets);
  if (!sets) return PyErr_NoMemory();
  oxr_options *options;
  oxr_report *report = NULL;
  oxr_error error;
  oxr_status status = binding_read_options(settings, &options, &error);
  for (size_t i = 0; !status && i < count; i++)
    status = binding_read_inputs(PyList_GetItem(given, (Py_ssize_t)i), &sets[i], &error);
  if (!status) {
    PyThreadState *thread = PyEval_SaveThread();
    status = oxr_precision(model, quantized, (const oxr_tensor_set *const *)sets, count, path,
                           options, &report, &error);
    PyEval_RestoreThread(thread);
  }
  while (count) oxr_tensor_set_free(sets[--count]);
  PyMem_Free(sets);
  oxr_options_free(options);
  return status ? binding_raise(status, &error) : binding_from_report(report);
}

static bool call_writer(void *callable, const char *text, size_t size) {
  PyObject *result = PyObject_CallFunction(callable, "y#", text, (Py_ssize_t)size);
  Py_XDECREF(result);
  return result != NULL;
}

static PyObject *page(PyObject *module, PyObject *arguments) {
  PyObject *capsule, *writer;
  oxr_report *report = NULL;
  const char *json;
  if (!PyArg_ParseTuple(arguments, "OzO", &capsule, &json, &writer) ||
      (!Py_IsNone(capsule) && !binding_to_report(capsule, &report)))
    return NULL;
  oxr_error error;
  oxr_status status = oxr_report_page(report, json, call_writer, writer, &error);
  return status ? binding_raise(status, &error) : Py_NewRef(Py_None);
}

int binding_add_tuning(PyObject *module) {
  static PyMethodDef functions[] = {{"profile", profile, METH_VARARGS, NULL},
                                    {"compare_profiles", compare_profiles, METH_VARARGS, NULL},
                                    {"precision", precision, METH_VARARGS, NULL},
                                    {"page", page, METH_VARARGS, NULL},
                                    {0}};
  return PyModule_AddFunctions(module, functions);
}
