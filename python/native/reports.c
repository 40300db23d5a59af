/* Reports, which travel in capsules: rendering, saving and reading them. */
#include "binding.h"

static const char REPORT[] = "onnxray.report";

static void free_report(PyObject *capsule) {
  oxr_report_free(PyCapsule_GetPointer(capsule, REPORT));
}

int binding_to_report(PyObject *capsule, void *report) {
  return (*(void **)report = PyCapsule_GetPointer(capsule, REPORT)) != NULL;
}

PyObject *binding_from_report(oxr_report *report) {
  return PyCapsule_New(report, REPORT, free_report);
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
  return binding_pieces_or_raise(
      pieces, oxr_report_render(report, flags, binding_collect, pieces, &error), &error);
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
  return binding_pieces_or_raise(
      pieces, oxr_report_page(report, json, binding_collect, pieces, &error), &error);
}

static PyObject *save_report(PyObject *module, PyObject *arguments) {
  oxr_report *report;
  const char *path;
  oxr_error error;
  if (!PyArg_ParseTuple(arguments, "O&y", binding_to_report, &report, &path)) return NULL;
  return binding_none_or_raise(oxr_report_save(report, path, &error), &error);
}

static PyObject *add_fault(PyObject *module, PyObject *arguments) {
  oxr_report *report;
  const char *kind, *message;
  oxr_error error;
  if (!PyArg_ParseTuple(arguments, "O&ss", binding_to_report, &report, &kind, &message))
    return NULL;
  return binding_none_or_raise(oxr_report_add_fault(report, kind, message, &error), &error);
}

static PyObject *results(PyObject *module, PyObject *capsule) {
  oxr_report *report;
  return binding_to_report(capsule, &report) ? binding_set_to_list(oxr_report_tensors(report))
                                             : NULL;
}

int binding_add_reports(PyObject *module) {
  static PyMethodDef functions[] = {{"render", render, METH_VARARGS, NULL},
                                    {"page", page, METH_VARARGS, NULL},
                                    {"save_report", save_report, METH_VARARGS, NULL},
                                    {"add_fault", add_fault, METH_VARARGS, NULL},
                                    {"results", results, METH_O, NULL},
                                    {0}};
  return PyModule_AddFunctions(module, functions);
}
