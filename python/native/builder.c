/* The binding of the functions that build a report. Text arrives as bytes, or None for none. */
#include "binding.h"

#include <math.h>

static int to_text_or_none(PyObject *object, void *text) {
  *(const char **)text = Py_IsNone(object) ? NULL : PyBytes_AsString(object);
  return !PyErr_Occurred();
}

static PyObject *new_report(PyObject *module, PyObject *arguments) {
  const char *type;
  oxr_report *report;
  oxr_error error;
  if (!PyArg_ParseTuple(arguments, "s", &type)) return NULL;
  oxr_status status = oxr_report_new(type, &report, &error);
  return status ? binding_raise(status, &error) : binding_from_report(report);
}

/* Makes an array that ends with NULL, over the bytes in a list. A failure sets an exception. */
static const char **read_texts(PyObject *list) {
  const char **texts = PyMem_Calloc((size_t)PyList_Size(list) + 1, sizeof *texts);
  if (!texts) return (const char **)PyErr_NoMemory();
  for (Py_ssize_t i = 0; !PyErr_Occurred() && i < PyList_Size(list); i++)
    texts[i] = PyBytes_AsString(PyList_GetItem(list, i));
  return texts;
}

static PyObject *add_finding(PyObject *module, PyObject *arguments) {
  oxr_report *report;
  oxr_finding finding = {0};
  PyObject *tensors, *nodes, *optimizers;
  int is_fault;
  if (!PyArg_ParseTuple(arguments, "O&psyO!O!O!O&O&O&O&dd", binding_to_report, &report, &is_fault,
                        &finding.reason, &finding.message, &PyList_Type, &tensors, &PyList_Type,
                        &nodes, &PyList_Type, &optimizers, to_text_or_none, &finding.op_type,
                        to_text_or_none, &finding.torch_op, to_text_or_none, &finding.module,
                        to_text_or_none, &finding.source, &finding.error, &finding.effect))
    return NULL;
  finding.is_fault = is_fault;
  finding.tensors = read_texts(tensors);
  finding.nodes = read_texts(nodes);
  finding.optimizers = read_texts(optimizers);
  oxr_error error;
  oxr_status status =
      PyErr_Occurred() ? OXR_INVALID : oxr_report_add_finding(report, &finding, &error);
  PyMem_Free((void *)finding.tensors);
  PyMem_Free((void *)finding.nodes);
  PyMem_Free((void *)finding.optimizers);
  return binding_none_or_raise(status, &error);
}

static PyObject *leave_unchecked(PyObject *module, PyObject *arguments) {
  oxr_report *report;
  const char *reason;
  oxr_error error;
  if (!PyArg_ParseTuple(arguments, "O&s", binding_to_report, &report, &reason)) return NULL;
  return binding_none_or_raise(oxr_report_leave_unchecked(report, reason, &error), &error);
}

static PyObject *add_remark(PyObject *module, PyObject *arguments) {
  oxr_report *report;
  const char *reason, *remark;
  oxr_error error;
  if (!PyArg_ParseTuple(arguments, "O&sy", binding_to_report, &report, &reason, &remark))
    return NULL;
  return binding_none_or_raise(oxr_report_add_remark(report, reason, remark, &error), &error);
}

static PyObject *set_summary(PyObject *module, PyObject *arguments) {
  oxr_report *report;
  const char *summary;
  oxr_error error;
  if (!PyArg_ParseTuple(arguments, "O&O&", binding_to_report, &report, to_text_or_none, &summary))
    return NULL;
  return binding_none_or_raise(oxr_report_set_summary(report, summary, &error), &error);
}

static PyObject *add_model(PyObject *module, PyObject *arguments) {
  oxr_report *report;
  const char *name;
  oxr_error error;
  if (!PyArg_ParseTuple(arguments, "O&y", binding_to_report, &report, &name)) return NULL;
  return binding_none_or_raise(oxr_report_add_model(report, name, &error), &error);
}

static PyObject *set_coverage(PyObject *module, PyObject *arguments) {
  oxr_report *report;
  Py_ssize_t compared, total;
  if (!PyArg_ParseTuple(arguments, "O&nn", binding_to_report, &report, &compared, &total))
    return NULL;
  oxr_report_set_coverage(report, (size_t)compared, (size_t)total);
  Py_RETURN_NONE;
}

/* Each is (name, is_number, is_boolean). Gives false with an exception. */
static bool read_columns(PyObject *list, oxr_column *columns) {
  for (Py_ssize_t i = 0; i < PyList_Size(list); i++) {
    int is_number, is_boolean;
    if (!PyArg_ParseTuple(PyList_GetItem(list, i), "ypp", &columns[i].name, &is_number,
                          &is_boolean))
      return false;
    columns[i].is_number = is_number;
    columns[i].is_boolean = is_boolean;
  }
  return true;
}

static bool read_cells(PyObject *list, const oxr_new_table *table) {
  for (size_t i = 0; table->width && i < table->cell_count && !PyErr_Occurred(); i++) {
    PyObject *value = PyList_GetItem(list, (Py_ssize_t)i);
    if (table->columns[i % table->width].is_number)
      table->cells[i].number = Py_IsNone(value) ? NAN : PyFloat_AsDouble(value);
    else
      to_text_or_none(value, (void *)&table->cells[i].text);
  }
  return !PyErr_Occurred();
}

static PyObject *add_table(PyObject *module, PyObject *arguments) {
  oxr_report *report;
  oxr_new_table table = {0};
  PyObject *columns, *cells;
  Py_ssize_t shown;
  int is_record;
  if (!PyArg_ParseTuple(arguments, "O&zznpO!O!", binding_to_report, &report, &table.key,
                        &table.title, &shown, &is_record, &PyList_Type, &columns, &PyList_Type,
                        &cells))
    return NULL;
  table.shown = (size_t)shown;
  table.is_record = is_record;
  table.width = (size_t)PyList_Size(columns);
  table.cell_count = (size_t)PyList_Size(cells);
  table.columns = PyMem_Calloc(table.width + 1, sizeof *table.columns);
  table.cells = PyMem_Calloc(table.cell_count + 1, sizeof *table.cells);
  if (!table.columns || !table.cells) PyErr_NoMemory();
  bool is_read = table.columns && table.cells && read_columns(columns, table.columns) &&
                 read_cells(cells, &table);
  oxr_error error;
  oxr_status status = is_read ? oxr_report_add_table(report, &table, &error) : OXR_INVALID;
  PyMem_Free(table.columns);
  PyMem_Free(table.cells);
  return binding_none_or_raise(status, &error);
}

static PyObject *take_drawings(PyObject *module, PyObject *arguments) {
  oxr_report *report, *located;
  oxr_error error;
  if (!PyArg_ParseTuple(arguments, "O&O&", binding_to_report, &report, binding_to_report, &located))
    return NULL;
  return binding_none_or_raise(oxr_report_take_drawings(report, located, &error), &error);
}

int binding_add_builder(PyObject *module) {
  static PyMethodDef functions[] = {{"new_report", new_report, METH_VARARGS, NULL},
                                    {"add_finding", add_finding, METH_VARARGS, NULL},
                                    {"leave_unchecked", leave_unchecked, METH_VARARGS, NULL},
                                    {"add_remark", add_remark, METH_VARARGS, NULL},
                                    {"set_summary", set_summary, METH_VARARGS, NULL},
                                    {"add_model", add_model, METH_VARARGS, NULL},
                                    {"set_coverage", set_coverage, METH_VARARGS, NULL},
                                    {"add_table", add_table, METH_VARARGS, NULL},
                                    {"take_drawings", take_drawings, METH_VARARGS, NULL},
                                    {0}};
  return PyModule_AddFunctions(module, functions);
}
