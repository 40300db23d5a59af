/* The module's entry point, which collects the functions of the other files. */
#include "binding.h"

static int (*const PARTS[])(PyObject *module) = {
    binding_add_errors,    binding_add_tensors, binding_add_models,  binding_add_outline,
    binding_add_reports,   binding_add_builder, binding_add_judge,   binding_add_replay,
    binding_add_evaluator, binding_add_jobs,    binding_add_machine, binding_add_commands};

PyMODINIT_FUNC PyInit__native(void) { /* NOLINT(bugprone-reserved-identifier) */
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "onnxray._native",
                                   .m_size = -1};
  PyObject *module = PyModule_Create(&definition);
  if (module && PyModule_AddStringConstant(module, "version", oxr_version())) Py_CLEAR(module);
  for (size_t i = 0; module && i < sizeof PARTS / sizeof *PARTS; i++)
    if (PARTS[i](module)) Py_CLEAR(module);
  return module;
}
