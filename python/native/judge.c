/* The binding of the rule for a model's outputs. */
#include "binding.h"

static const char *const GRADES[] = {[OXR_OUTPUT_AGREES] = "agrees",
                                     [OXR_OUTPUT_AMPLIFIED] = "amplified",
                                     [OXR_OUTPUT_UNCHECKED] = "unchecked",
                                     [OXR_OUTPUT_SUSPECT] = "suspect",
                                     [OXR_OUTPUT_WRONG] = "wrong"};

static PyObject *judge_output(PyObject *module, PyObject *arguments) {
  PyObject *first, *second, *tolerance;
  oxr_output_evidence evidence = {0};
  int nodes_agree;
  if (!PyArg_ParseTuple(arguments, "OOddpO", &first, &second, &evidence.roundoff, &evidence.noise,
                        &nodes_agree, &tolerance))
    return NULL;
  evidence.nodes_agree = nodes_agree;
  evidence.reads_no_floats = evidence.roundoff == 0;
  evidence.has_tolerance = !Py_IsNone(tolerance);
  if (evidence.has_tolerance && !PyArg_ParseTuple(tolerance, "dd", &evidence.atol, &evidence.rtol))
    return NULL;
  oxr_tensor *expected = binding_tensor_from(first);
  oxr_tensor *got = expected ? binding_tensor_from(second) : NULL;
  PyObject *result = NULL;
  if (got) {
    const char *reason;
    evidence.expected = expected;
    evidence.got = got;
    oxr_output_grade grade = oxr_grade_output(&evidence, &reason);
    result = Py_BuildValue("(ss)", GRADES[grade], reason);
  }
  oxr_tensor_release(expected);
  oxr_tensor_release(got);
  return result;
}

static PyObject *output_distance(PyObject *module, PyObject *arguments) {
  PyObject *first, *second;
  if (!PyArg_ParseTuple(arguments, "OO", &first, &second)) return NULL;
  oxr_tensor *expected = binding_tensor_from(first);
  oxr_tensor *got = expected ? binding_tensor_from(second) : NULL;
  PyObject *result = got ? PyFloat_FromDouble(oxr_output_distance(expected, got)) : NULL;
  oxr_tensor_release(expected);
  oxr_tensor_release(got);
  return result;
}

int binding_add_judge(PyObject *module) {
  static PyMethodDef functions[] = {{"judge_output", judge_output, METH_VARARGS, NULL},
                                    {"output_distance", output_distance, METH_VARARGS, NULL},
                                    {0}};
  return PyModule_AddFunctions(module, functions);
}
