/* Every call of the library that makes a report, through one function of the module. */
#include "binding.h"

/* Each job takes what it needs of these. All but the options may be NULL. */
typedef struct call {
  oxr_options *options;
  oxr_model *model, *other;
  const char *path;
  oxr_tensor_set **sets; /* of inputs; ends with NULL */
  size_t set_count;
} call;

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
  const oxr_tensor_set *inputs = self->sets[0];
  if (strcmp(name, "sbs") == 0) return oxr_sbs(model, self->other, inputs, options, report, error);
  if (strcmp(name, "compare") == 0)
    return oxr_model_compare(model, self->other, options, report, error);
  if (strcmp(name, "profile") == 0)
    return oxr_profile(model, self->path, inputs, options, report, error);
  if (strcmp(name, "precision") == 0)
    return oxr_precision(model, self->other, (const oxr_tensor_set *const *)self->sets,
                         self->set_count, self->path, options, report, error);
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

static PyObject *job(PyObject *module, PyObject *arguments) {
  const char *name;
  PyObject *settings, *sets;
  call self = {0};
  if (!PyArg_ParseTuple(arguments, "sO!O!O&O&O&", &name, &PyList_Type, &settings, &PyList_Type,
                        &sets, to_model_or_none, &self.model, to_model_or_none, &self.other,
                        to_path_or_none, &self.path))
    return NULL;
  self.set_count = (size_t)PyList_Size(sets);
  self.sets = PyMem_Calloc(self.set_count + 1, sizeof(oxr_tensor_set *));
  if (!self.sets) return PyErr_NoMemory();
  oxr_report *report = NULL;
  oxr_error error;
  oxr_status status = binding_read_options(settings, &self.options, &error);
  for (size_t i = 0; !status && i < self.set_count; i++)
    status = binding_read_inputs(PyList_GetItem(sets, (Py_ssize_t)i), &self.sets[i], &error);
  if (!status) {
    PyThreadState *thread = PyEval_SaveThread();
    status = dispatch(name, &self, &report, &error);
    PyEval_RestoreThread(thread);
  }
  for (size_t i = 0; i < self.set_count; i++) oxr_tensor_set_free(self.sets[i]);
  PyMem_Free(self.sets);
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
