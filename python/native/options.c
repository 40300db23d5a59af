/* The library's options, from Python's. */
#include "binding.h"

/* An oxr_progress that lets Ctrl-C end a job. */
static bool check_signals(void *context, const char *stage, size_t done, size_t total) {
  PyGILState_STATE state = PyGILState_Ensure();
  bool keep_going = PyErr_CheckSignals() == 0;
  PyGILState_Release(state);
  return keep_going;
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
