/* The extension module onnxray._native; python/onnxray/_native.pyi describes its functions. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdio.h>
#include <string.h>

#include <onnxray_internal.h>

/* Sets the exception for a failure, unless one is set already, and returns NULL. */
PyObject *binding_raise(oxr_status status, const oxr_error *error);

/* A tensor over the buffer in a (dtype, shape, buffer) tuple; NULL with an exception. */
oxr_tensor *binding_tensor_from(PyObject *triple);
/* Such a tuple over a tensor's own memory, or a list for a sequence. */
PyObject *binding_tensor_to(const oxr_tensor *tensor);
/* Lends a read-only buffer to the library, until it calls binding_release_buffer. */
Py_buffer *binding_hold_buffer(PyObject *object);
void binding_release_buffer(void *buffer);
/* Makes the type that binding_tensor_to uses; -1 with an exception. */
int binding_add_memory_type(void);

/* A converter for PyArg_ParseTuple, from a model's capsule. */
int binding_to_model(PyObject *capsule, void *model);
int binding_to_report(PyObject *capsule, void *report);
/* Each input is (name, tensor), or ("", path) for a file of them. */
oxr_status binding_read_inputs(PyObject *list, oxr_tensor_set **inputs, oxr_error *error);

/* Add the functions of the other files; -1 with an exception. */
int binding_add_commands(PyObject *module);
int binding_add_evaluator(PyObject *module);
int binding_add_jobs(PyObject *module);
int binding_add_machine(PyObject *module);

/* Options from a list of names and values; the caller frees them, also after a failure. */
oxr_status binding_read_options(PyObject *list, oxr_options **options, oxr_error *error);
/* Takes the report over. */
PyObject *binding_from_report(oxr_report *report);
