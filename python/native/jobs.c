/* Every call of the library that makes a report, through one function of the module. */
#include "binding.h"

#include <stdlib.h>

/* Each job takes what it needs of these. All but the options may be NULL. */
typedef struct call {
  oxr_options *options;
  oxr_model *model, *other;
  const char *path;
  oxr_tensor_set *inputs;
  PyObject *taker; /* is called with each sample's number and inputs */
  size_t *skipped, skipped_count;
} call;

/* An oxr_sample_taker over a function. Its exception is raised when the job has ended. */
static oxr_status take_sample(void *function, size_t number, const oxr_tensor_set *sample) {
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject *list = binding_set_to_list(sample);
  PyObject *answer = list ? PyObject_CallFunction(function, "nN", (Py_ssize_t)number, list) : NULL;
  oxr_status status = answer ? OXR_OK : OXR_CANCELLED;
  Py_XDECREF(answer);
  PyGILState_Release(state);
  return status;
}

static const struct job {
  const char *name;
  __typeof__(oxr_run) *run;
  __typeof__(oxr_model_info) *look;
  __typeof__(oxr_model_lighten) *edit;
} REGULAR_JOBS[] = {{"run", oxr_run},
                    {"check", oxr_check_model},
                    {"info", .look = oxr_model_info},
                    {"find", .look = oxr_model_find},
                    {"stats", .look = oxr_model_stats},
                    {"lighten", .edit = oxr_model_lighten},
                    {"unlighten", .edit = oxr_model_unlighten},
                    {"extract", .edit = oxr_model_extract},
                    {"partition", .edit = oxr_model_partition},
                    {0}};

static oxr_status dispatch(const char *name, const call *self, oxr_report **report,
                           oxr_error *error) {
  const oxr_model *model = self->model;
  const oxr_options *options = self->options;
  const oxr_tensor_set *inputs = self->inputs;
  if (strcmp(name, "sbs") == 0) return oxr_sbs(model, self->other, inputs, options, report, error);
  if (strcmp(name, "compare") == 0)
    return oxr_model_compare(model, self->other, options, report, error);
  if (strcmp(name, "fix") == 0) return oxr_fix(model, inputs, self->path, options, report, error);
  if (strcmp(name, "profile") == 0)
    return oxr_profile(model, self->path, inputs, options, report, error);
  if (strcmp(name, "samples") == 0)
    return oxr_list_samples(model, inputs, options, take_sample, self->taker, report, error);
  if (strcmp(name, "variant") == 0)
    return oxr_score_variant(model, self->other, inputs, self->skipped, self->skipped_count,
                             options, report, error);
  if (strcmp(name, "precision") == 0)
    return oxr_precision(model, self->other, &inputs, inputs != NULL, self->path, options, report,
                         error);
  for (const struct job *job = REGULAR_JOBS; job->name; job++)
    if (strcmp(name, job->name) == 0)
      return job->run    ? job->run(model, inputs, options, report, error)
             : job->look ? job->look(model, options, report, error)
                         : job->edit(model, self->path, options, report, error);
  (void)snprintf(error->message, sizeof error->message, "there is no job %s", name);
  return OXR_INVALID;
}

/* Converters for PyArg_ParseTuple that leave NULL for None. */
static int to_model_or_none(PyObject *object, void *model) {
  return Py_IsNone(object) || binding_to_model(object, model);
}
static int to_path_or_none(PyObject *object, void *path) {
  return Py_IsNone(object) || (*(const char **)path = PyBytes_AsString(object)) != NULL;
}

/* An oxr_sample_reader over a function from an index to a list of inputs, or to None. */
static oxr_status read_sample(void *function, size_t index, oxr_tensor_set *sample, bool *found,
                              oxr_error *error) {
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject *list = PyObject_CallFunction(function, "n", (Py_ssize_t)index);
  *found = list && !Py_IsNone(list);
  oxr_status status = *found ? binding_fill_set(list, sample, error) : OXR_OK;
  /* Python's exception is raised when the job has ended. */
  if (PyErr_Occurred()) status = OXR_CANCELLED;
  Py_XDECREF(list);
  PyGILState_Release(state);
  return status;
}

/* Gives false with an exception. The caller frees the array, also then. */
static bool read_skipped(PyObject *list, call *self) {
  self->skipped_count = (size_t)PyList_Size(list);
  self->skipped = calloc(self->skipped_count + 1, sizeof *self->skipped);
  if (!self->skipped) PyErr_NoMemory();
  for (size_t i = 0; self->skipped && i < self->skipped_count; i++)
    self->skipped[i] = PyLong_AsSize_t(PyList_GetItem(list, (Py_ssize_t)i));
  return !PyErr_Occurred();
}

static PyObject *job(PyObject *module, PyObject *arguments) {
  const char *name;
  PyObject *settings, *inputs, *samples, *expected, *skipped;
  call self = {0};
  if (!PyArg_ParseTuple(arguments, "sO!OOOO&O&O&OO!", &name, &PyList_Type, &settings, &inputs,
                        &samples, &expected, to_model_or_none, &self.model, to_model_or_none,
                        &self.other, to_path_or_none, &self.path, &self.taker, &PyList_Type,
                        &skipped))
    return NULL;
  oxr_report *report = NULL;
  oxr_error error;
  oxr_status status = read_skipped(skipped, &self)
                          ? binding_read_options(settings, &self.options, &error)
                          : OXR_CANCELLED;
  if (!status && !Py_IsNone(inputs)) status = binding_read_inputs(inputs, &self.inputs, &error);
  if (!status) {
    if (!Py_IsNone(samples)) oxr_options_set_inputs(self.options, read_sample, samples);
    if (!Py_IsNone(expected)) oxr_options_set_expected(self.options, read_sample, expected);
    PyThreadState *thread = PyEval_SaveThread();
    status = dispatch(name, &self, &report, &error);
    PyEval_RestoreThread(thread);
  }
  free(self.skipped);
  oxr_tensor_set_free(self.inputs);
  oxr_options_free(self.options);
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

int binding_add_jobs(PyObject *module) {
  static PyMethodDef functions[] = {{"job", job, METH_VARARGS, NULL},
                                    {"compare_profiles", compare_profiles, METH_VARARGS, NULL},
                                    {0}};
  return PyModule_AddFunctions(module, functions);
}
