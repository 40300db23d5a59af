/* The commands' option tables, and the parser of their command lines. */
#include "binding.h"

#include <onnxray_commands.h>

static const char *const KINDS[] = {
    [OXR_TAKES_TEXT] = "text",           [OXR_TAKES_PATH] = "path",
    [OXR_TAKES_REGEX] = "regex",         [OXR_TAKES_PAIR] = "pair",
    [OXR_TAKES_DIMENSION] = "dimension", [OXR_TAKES_CHOICE] = "choice",
    [OXR_TAKES_SWITCH] = "switch",       [OXR_TAKES_COUNT] = "count",
    [OXR_TAKES_LIMIT] = "limit",         [OXR_TAKES_LEVEL] = "level",
    [OXR_TAKES_NUMBER] = "number",       [OXR_TAKES_SHARE] = "share",
    [OXR_TAKES_SECONDS] = "seconds",     [OXR_TAKES_SIZE] = "size",
    [OXR_TAKES_NUMBERS] = "numbers"};

static PyObject *commands(PyObject *module, PyObject *unused) {
  PyObject *names = PyList_New(0);
  for (const oxr_command *const *command = oxr_commands; names && *command; command++)
    if (!binding_append(names, PyUnicode_FromString((*command)->name))) Py_CLEAR(names);
  return names;
}

static PyObject *row_to_dict(const oxr_option *option) {
  const char letter[] = {option->letter, '\0'};
  const oxr_option_help help = oxr_describe_option(option);
  /* clang-format off */
  return Py_BuildValue("{ss ss ss sz ss sz sz sz sz sO sO}",
                       "name", option->name,
                       "letter", letter,
                       "kind", KINDS[option->kind],
                       "placeholder", option->placeholder,
                       "help", help.text,
                       "choices", option->choices,
                       "endings", option->endings,
                       "default", option->default_value,
                       "keyword", option->keyword,
                       "repeatable", option->repeat == OXR_REPEATABLE ? Py_True : Py_False,
                       "read_by_job", option->reader == OXR_READ_BY_JOB ? Py_True : Py_False);
  /* clang-format on */
}

static PyObject *options(PyObject *module, PyObject *arguments) {
  const char *name;
  if (!PyArg_ParseTuple(arguments, "s", &name)) return NULL;
  const oxr_command *command = oxr_command_named(name);
  if (!command) return PyErr_Format(PyExc_LookupError, "there is no command %s", name);
  PyObject *rows = PyList_New(0);
  const oxr_option *option;
  for (size_t i = 0; rows && (option = oxr_command_option(command, i)); i++)
    if (!binding_append(rows, row_to_dict(option))) Py_CLEAR(rows);
  return rows;
}

static PyObject *check_option(PyObject *module, PyObject *arguments) {
  const char *command_name, *name, *value;
  if (!PyArg_ParseTuple(arguments, "ssy", &command_name, &name, &value)) return NULL;
  const oxr_command *command = oxr_command_named(command_name);
  const oxr_option *option = command ? oxr_find_option(command, name) : NULL;
  if (!option) return PyErr_Format(PyExc_LookupError, "%s has no option %s", command_name, name);
  oxr_error error;
  return binding_none_or_raise(oxr_check_option(option, value, &error), &error);
}

/* The strings of a tuple of bytes, and a NULL. The caller frees the array with PyMem_Free. */
static const char **to_words(PyObject *tuple) {
  Py_ssize_t count = PyTuple_Size(tuple);
  if (count < 1) {
    PyErr_SetString(PyExc_TypeError, "a command line is a tuple that starts with the command");
    return NULL;
  }
  const char **words = PyMem_Calloc((size_t)count + 1, sizeof *words);
  if (!words) PyErr_NoMemory();
  for (Py_ssize_t i = 0; words && i < count; i++) {
    words[i] = PyBytes_AsString(PyTuple_GetItem(tuple, i));
    if (words[i]) continue;
    PyMem_Free(words);
    return NULL;
  }
  return words;
}

static PyObject *line_to_tuple(const oxr_command_line *line) {
  PyObject *flags = PyList_New(0);
  for (size_t i = 0; flags && i < line->flag_count; i++)
    if (!binding_append(flags,
                        Py_BuildValue("(sy)", line->flags[i].option->name, line->flags[i].value)))
      Py_CLEAR(flags);
  return flags ? Py_BuildValue("(ON)", line->needs_python ? Py_True : Py_False, flags) : NULL;
}

static PyObject *read_command_line(PyObject *module, PyObject *tuple) {
  const char **words = to_words(tuple);
  if (!words) return NULL;
  oxr_command_line line;
  oxr_error error;
  oxr_status status = oxr_read_command_line(words, &line, &error);
  PyObject *result = status ? binding_raise(status, &error) : line_to_tuple(&line);
  oxr_command_line_free(&line);
  PyMem_Free(words);
  return result;
}

int binding_add_commands(PyObject *module) {
  static PyMethodDef functions[] = {{"commands", commands, METH_NOARGS, NULL},
                                    {"options", options, METH_VARARGS, NULL},
                                    {"check_option", check_option, METH_VARARGS, NULL},
                                    {"read_command_line", read_command_line, METH_O, NULL},
                                    {0}};
  return PyModule_AddFunctions(module, functions);
}
