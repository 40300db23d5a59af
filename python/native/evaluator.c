/* The binding of the float64 evaluator. */
#include "binding.h"

static PyMethodDef FUNCTIONS[] = {{0}};

int binding_add_evaluator(PyObject *module) { return PyModule_AddFunctions(module, FUNCTIONS); }
