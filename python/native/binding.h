/* The extension module onnxray._native; python/onnxray/_native.pyi describes its functions. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdio.h>
#include <string.h>

#include <onnxray_internal.h>

/* errors.c */

/* Sets the exception for a failure, unless one is set already, and returns NULL. */
PyObject *binding_raise(oxr_status status, const oxr_error *error);
/* Returns None for OXR_OK, and raises otherwise. */
PyObject *binding_none_or_raise(oxr_status status, const oxr_error *error);

/* lists.c */

/* Makes a str, with invalid UTF-8 replaced. */
PyObject *binding_decode_name(const char *name);
/* Appends an item and takes its reference over. Gives false with an exception, also for NULL. */
bool binding_append(PyObject *list, PyObject *new_item);
/* An oxr_writer that appends each piece to a list, as bytes. */
bool binding_collect(void *pieces, const char *text, size_t size);
/* Returns that list for OXR_OK. Otherwise it releases the list and raises. */
PyObject *binding_pieces_or_raise(PyObject *pieces, oxr_status status, const oxr_error *error);

/* options.c */

/* Makes options from a list of names and values. The caller frees them, also after a failure. */
oxr_status binding_read_options(PyObject *list, oxr_options **options, oxr_error *error);

/* tensors.c */

/* Makes a tensor over the buffer in a (dtype, shape, buffer) tuple; NULL with an exception. */
oxr_tensor *binding_tensor_from(PyObject *triple);
/* Makes such a tuple over a tensor's own memory, or a list for a sequence. */
PyObject *binding_tensor_to(const oxr_tensor *tensor);
/* Lends a read-only buffer to the library, until it calls binding_release_buffer. */
Py_buffer *binding_hold_buffer(PyObject *object);
void binding_release_buffer(void *buffer);
/* Adds a list of inputs to a set. Each is (name, tensor), or ("", path) for a file of them. */
oxr_status binding_fill_set(PyObject *list, oxr_tensor_set *inputs, oxr_error *error);
/* The same for a new set. The caller frees it, also after a failure. */
oxr_status binding_read_inputs(PyObject *list, oxr_tensor_set **inputs, oxr_error *error);
/* Makes a list of (name, tensor). */
PyObject *binding_set_to_list(const oxr_tensor_set *set);

/* models.c and reports.c */

/* Converters for PyArg_ParseTuple, from a capsule. */
int binding_to_model(PyObject *capsule, void *model);
int binding_to_report(PyObject *capsule, void *report);
/* Makes a capsule that owns the report. */
PyObject *binding_from_report(oxr_report *report);

/* Each adds what its file defines to the module, and gives -1 with an exception if that fails. */
int binding_add_errors(PyObject *module);
int binding_add_tensors(PyObject *module);
int binding_add_models(PyObject *module);
int binding_add_outline(PyObject *module);
int binding_add_reports(PyObject *module);
int binding_add_builder(PyObject *module);
int binding_add_judge(PyObject *module);
int binding_add_replay(PyObject *module);
int binding_add_evaluator(PyObject *module);
int binding_add_jobs(PyObject *module);
int binding_add_machine(PyObject *module);
int binding_add_commands(PyObject *module);
