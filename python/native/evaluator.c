/* The binding of oxr_evaluator. */
#include "binding.h"

#include <stdlib.h>

static const char EVALUATOR[] = "onnxray.evaluator";

typedef struct handle {
  oxr_evaluator *evaluator;
  oxr_options *options;
  PyObject *kept; /* the model and the kernels */
} handle;

static void free_handle(handle *self) {
  oxr_evaluator_free(self->evaluator);
  oxr_options_free(self->options);
  Py_XDECREF(self->kept);
  free(self);
}

static void free_capsule(PyObject *capsule) {
  free_handle(PyCapsule_GetPointer(capsule, EVALUATOR));
}

static int to_handle(PyObject *capsule, void *self) {
  return (*(void **)self = PyCapsule_GetPointer(capsule, EVALUATOR)) != NULL;
}

/* From a tensor's tuple, or a list of them; NULL with an exception. */
static oxr_tensor *value_from(PyObject *source) {
  if (!PyList_Check(source)) return binding_tensor_from(source);
  Py_ssize_t count = PyList_Size(source), made = 0;
  oxr_tensor **items = calloc((size_t)count + 1, sizeof *items), *sequence = NULL;
  if (!items) return (oxr_tensor *)PyErr_NoMemory();
  while (made < count && (items[made] = value_from(PyList_GetItem(source, made)))) made++;
  oxr_error error;
  oxr_status status = made < count ? OXR_OK
                                   : oxr_tensor_sequence((const oxr_tensor *const *)items,
                                                         (size_t)count, &sequence, &error);
  if (status) binding_raise(status, &error);
  while (made) oxr_tensor_release(items[--made]);
  free(items);
  return sequence;
}

/* An oxr_kernel that calls Python. If that raises, the exception stays set and the run ends. */
static oxr_status call_kernel(void *callable, const void *node, size_t node_size,
                              const oxr_tensor *const *inputs, size_t input_count,
                              oxr_tensor **outputs, size_t output_count, oxr_error *error) {
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject *given = PyList_New((Py_ssize_t)input_count);
  for (size_t i = 0; given && i < input_count; i++) {
    PyObject *input = inputs[i] ? binding_tensor_to(inputs[i]) : Py_NewRef(Py_None);
    if (!input || PyList_SetItem(given, (Py_ssize_t)i, input)) Py_CLEAR(given);
  }
  PyObject *answer =
      given ? PyObject_CallFunction(callable, "y#N", node, (Py_ssize_t)node_size, given) : NULL;
  Py_ssize_t count = answer ? PyList_Size(answer) : 0;
  for (Py_ssize_t i = 0; !PyErr_Occurred() && i < count && (size_t)i < output_count; i++) {
    PyObject *output = PyList_GetItem(answer, i);
    outputs[i] = output == Py_None ? NULL : value_from(output);
  }
  oxr_status status = PyErr_Occurred() ? OXR_CANCELLED : OXR_OK;
  Py_XDECREF(answer);
  PyGILState_Release(state);
  return status;
}

static oxr_status start(handle *self, const oxr_model *model, PyObject *settings, PyObject *kernels,
                        oxr_error *error) {
  oxr_status status = binding_read_options(settings, &self->options, error);
  if (!status) status = oxr_evaluator_new(model, self->options, &self->evaluator, error);
  for (Py_ssize_t i = 0; !status && i < PyTuple_Size(kernels); i++) {
    const char *domain, *op_type;
    PyObject *callable;
    status =
        PyArg_ParseTuple(PyTuple_GetItem(kernels, i), "ssO", &domain, &op_type, &callable)
            ? oxr_evaluator_define(self->evaluator, domain, op_type, call_kernel, callable, error)
            : OXR_INVALID;
  }
  return status;
}

static PyObject *evaluator(PyObject *module, PyObject *arguments) {
  oxr_model *model;
  PyObject *settings, *kernels;
  if (!PyArg_ParseTuple(arguments, "O&O!O!", binding_to_model, &model, &PyList_Type, &settings,
                        &PyTuple_Type, &kernels))
    return NULL;
  handle *self = calloc(1, sizeof *self);
  if (!self) return PyErr_NoMemory();
  self->kept = Py_NewRef(arguments);
  oxr_error error;
  oxr_status status = start(self, model, settings, kernels, &error);
  PyObject *capsule =
      status ? binding_raise(status, &error) : PyCapsule_New(self, EVALUATOR, free_capsule);
  if (!capsule) free_handle(self);
  return capsule;
}

static oxr_status read_feeds(PyObject *feeds, oxr_tensor_set **inputs, oxr_error *error) {
  oxr_status status = oxr_tensor_set_new(inputs, error);
  for (Py_ssize_t i = 0; !status && i < PyList_Size(feeds); i++) {
    const char *name;
    PyObject *source;
    oxr_tensor *tensor = PyArg_ParseTuple(PyList_GetItem(feeds, i), "sO", &name, &source)
                             ? value_from(source)
                             : NULL;
    status = tensor ? oxr_tensor_set_add(*inputs, name, tensor, error) : OXR_INVALID;
    oxr_tensor_release(tensor);
  }
  return status;
}

/* Makes an array that ends with NULL, over the strings of the tuple. A failure sets an exception.
 */
static const char **read_names(PyObject *tuple) {
  Py_ssize_t count = PyTuple_Size(tuple);
  const char **names = count < 0 ? NULL : calloc((size_t)count + 1, sizeof *names);
  if (!names) return count < 0 ? NULL : (const char **)PyErr_NoMemory();
  for (Py_ssize_t i = 0; !PyErr_Occurred() && i < count; i++)
    names[i] = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(tuple, i), NULL);
  return names;
}

static PyObject *by_name(const oxr_tensor_set *set) {
  PyObject *dictionary = PyDict_New();
  for (size_t i = 0; dictionary && i < oxr_tensor_set_count(set); i++) {
    PyObject *value = binding_tensor_to(oxr_tensor_set_tensor(set, i));
    if (!value || PyDict_SetItemString(dictionary, oxr_tensor_set_name(set, i), value))
      Py_CLEAR(dictionary);
    Py_XDECREF(value);
  }
  return dictionary;
}

static PyObject *evaluate(PyObject *module, PyObject *arguments) {
  handle *self;
  PyObject *feeds, *wanted;
  if (!PyArg_ParseTuple(arguments, "O&O!O", to_handle, &self, &PyList_Type, &feeds, &wanted))
    return NULL;
  const char **names = wanted == Py_None ? NULL : read_names(wanted);
  oxr_tensor_set *inputs = NULL, *results = NULL;
  oxr_error error;
  oxr_status status = PyErr_Occurred() ? OXR_INVALID : read_feeds(feeds, &inputs, &error);
  if (!status) status = oxr_tensor_set_new(&results, &error);
  if (!status) {
    PyThreadState *thread = PyEval_SaveThread();
    status = oxr_evaluator_run(self->evaluator, inputs, names, results, &error);
    PyEval_RestoreThread(thread);
  }
  PyObject *answer = status ? binding_raise(status, &error) : by_name(results);
  oxr_tensor_set_free(results);
  oxr_tensor_set_free(inputs);
  free((void *)names);
  return answer;
}

static PyObject *deploy(PyObject *module, PyObject *arguments) {
  handle *self;
  Py_ssize_t warmup, repeat;
  int keep_log;
  if (!PyArg_ParseTuple(arguments, "O&nnp", to_handle, &self, &warmup, &repeat, &keep_log))
    return NULL;
  oxr_evaluator_deploy(self->evaluator, (size_t)warmup, (size_t)repeat, keep_log);
  Py_RETURN_NONE;
}

static PyObject *last_run(PyObject *module, PyObject *capsule) {
  handle *self;
  if (!to_handle(capsule, (void *)&self)) return NULL;
  oxr_evaluator_records records = oxr_evaluator_last_run(self->evaluator);
  PyObject *seconds = PyList_New(0);
  for (size_t i = 0; seconds && i < records.count; i++)
    if (!binding_append(seconds, PyFloat_FromDouble(records.seconds[i]))) Py_CLEAR(seconds);
  if (!seconds) return NULL;
  return Py_BuildValue("(NNN)", seconds, binding_decode_name(records.log ? records.log : ""),
                       PyBool_FromLong(records.unsupported));
}

static PyObject *engine_of(PyObject *module, PyObject *capsule) {
  handle *self;
  if (!to_handle(capsule, (void *)&self)) return NULL;
  return binding_decode_name(oxr_evaluator_engine(self->evaluator));
}

static PyObject *remark_of(PyObject *module, PyObject *arguments) {
  handle *self;
  const char *code;
  if (!PyArg_ParseTuple(arguments, "O&s", to_handle, &self, &code)) return NULL;
  const char *remark = oxr_evaluator_remark(self->evaluator, code);
  return binding_decode_name(remark ? remark : "");
}

static PyMethodDef FUNCTIONS[] = {{"evaluator", evaluator, METH_VARARGS, NULL},
                                  {"evaluate", evaluate, METH_VARARGS, NULL},
                                  {"deploy", deploy, METH_VARARGS, NULL},
                                  {"last_run", last_run, METH_O, NULL},
                                  {"engine_of", engine_of, METH_O, NULL},
                                  {"remark_of", remark_of, METH_VARARGS, NULL},
                                  {0}};

int binding_add_evaluator(PyObject *module) { return PyModule_AddFunctions(module, FUNCTIONS); }
