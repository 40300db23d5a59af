#include "binding.h"

int binding_add_tuning(PyObject *module) { return 0; }
