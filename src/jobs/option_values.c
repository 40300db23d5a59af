/* Parses, stores and describes options as their rows say. */
#include "base/text.h"
#include "jobs/options.h"
#include "tensor/tensor.h"

#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

const oxr_option *oxr_command_option(const oxr_command *command, size_t index) {
  for (const oxr_option *const *table = command->tables; table && *table; table++)
    for (const oxr_option *option = *table; option->name; option++)
      if (index-- == 0) return option;
  return NULL;
}

const oxr_option *oxr_find_option(const oxr_command *command, const char *name) {
  const oxr_option *option;
  for (size_t i = 0; (option = oxr_command_option(command, i)); i++)
    if (oxr_equal(option->name, name)) return option;
  return NULL;
}

const oxr_option *oxr_flag_from(const oxr_command_line *line, const oxr_option *table) {
  OXR_EACH_FLAG (flag, line)
    for (const oxr_option *option = table; option->name; option++)
      if (flag->option == option) return option;
  return NULL;
}

const char *oxr_flag_value(const oxr_command_line *line, const char *name) {
  const char *value = NULL;
  OXR_EACH_FLAG (flag, line)
    if (oxr_equal(flag->option->name, name)) value = flag->value;
  return value;
}

bool oxr_flag_is_on(const oxr_command_line *line, const char *name) {
  return oxr_equal(oxr_flag_value(line, name), "true");
}

static void append(oxr_option_help *help, const char *format, ...) OXR_PRINTF(2, 3);
static void append(oxr_option_help *help, const char *format, ...) {
  size_t used = strlen(help->text);
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(help->text + used, sizeof help->text - used, format, arguments);
  va_end(arguments);
}

/* Appends "a b c" as "a, b or c". */
static void append_alternatives(oxr_option_help *help, const char *words) {
  for (const char *space; (space = strchr(words, ' ')); words = space + 1)
    append(help, "%.*s%s", (int)(space - words), words, strchr(space + 1, ' ') ? ", " : " or ");
  append(help, "%s", words);
}

oxr_option_help oxr_describe_option(const oxr_option *option) {
  oxr_option_help help = {""};
  append(&help, "%s", option->help);
  if (option->choices || option->endings) {
    append(&help, ": ");
    append_alternatives(&help, option->choices ? option->choices : option->endings);
  }
  const char *usual = option->default_value ? option->default_value : option->default_note;
  if (usual && option->kind == OXR_TAKES_SWITCH) usual = oxr_equal(usual, "true") ? "on" : "off";
  if (usual) append(&help, " (default: %s)", usual);
  if (option->repeat == OXR_REPEATABLE) append(&help, "; repeatable");
  return help;
}

static bool read_integer(const char *text, int64_t largest, int64_t *number) {
  char *end;
  errno = 0;
  long long parsed = strtoll(text, &end, 10);
  if (end == text || *end || errno || parsed < 0 || parsed > largest) return false;
  *number = parsed;
  return true;
}

/* Reads a finite number that is not negative. Returns what follows it, or NULL. */
static const char *read_real(const char *text, double *number) {
  const char *end = oxr_read_number(text, number);
  return end && isfinite(*number) && *number >= 0 ? end : NULL;
}

static bool read_number(const char *text, double *number) {
  const char *rest = read_real(text, number);
  return rest && !*rest;
}

static bool read_share(const char *text, double *share) {
  const char *rest = read_real(text, share);
  if (!rest || (*rest && !oxr_equal(rest, "%"))) return false;
  if (*rest) *share /= 100;
  return *share > 0;
}

static bool read_seconds(const char *text, double *seconds) {
  const char *unit = read_real(text, seconds);
  if (!unit || (*unit && !oxr_among(unit, "s m h"))) return false;
  if (*unit == 'm') *seconds *= 60;
  if (*unit == 'h') *seconds *= 3600;
  return true;
}

static bool read_size(const char *text, double *bytes) {
  static const char UNITS[] = "KMGT";
  const char *rest = read_real(text, bytes);
  if (!rest) return false;
  rest += strspn(rest, " ");
  const char *unit = *rest ? strchr(UNITS, toupper((unsigned char)*rest)) : NULL;
  if (unit) {
    *bytes = ldexp(*bytes, 10 * (int)(unit - UNITS + 1));
    rest++;
  }
  if (*rest && !oxr_among(rest, "B b iB ib")) return false;
  return *bytes >= OXR_LEAST_MEMORY && *bytes <= 0x1p50;
}

/* Reads the sizes after "NAME=", as 2, 1x3x64x64 or [1, 3]. Returns how many, or 0 if it cannot. */
static size_t read_sizes(const char *text, int64_t sizes[OXR_MAX_RANK]) {
  const char *at = strrchr(text, '=');
  if (!at || at++ == text) return 0;
  at += strspn(at, "[( ");
  size_t count = 0;
  for (char *end; count < OXR_MAX_RANK && isdigit((unsigned char)*at); count++) {
    sizes[count] = strtoll(at, &end, 10);
    if (sizes[count] > INT32_MAX) return 0;
    at = end + (*end == ',' || (*end == 'x' && isdigit((unsigned char)end[1])));
    at += strspn(at, " ");
  }
  return at[strspn(at, "])")] ? 0 : count;
}

/* Fills in `value` from its `text`. Returns false if the row does not accept that. */
static bool parse(const oxr_option *option, oxr_option_value *value) {
  const char *text = value->text;
  int64_t most = option->most ? option->most : INT64_MAX;
  switch (option->kind) {
  case OXR_TAKES_TEXT:
  case OXR_TAKES_PATH:
  case OXR_TAKES_PAIR:
    /* On a command line written for onnx-diagnostic, an empty value stands for none. */
    return *text || option->reader != OXR_READ_BY_JOB;
  case OXR_TAKES_REGEX: return true;
  case OXR_TAKES_DIMENSION: return read_sizes(text, (int64_t[OXR_MAX_RANK]){0});
  case OXR_TAKES_NUMBERS: return *text && !text[strspn(text, "0123456789.,/+-eE ")];
  case OXR_TAKES_CHOICE: return !strchr(text, ' ') && oxr_among(text, option->choices);
  case OXR_TAKES_SWITCH:
    value->on = oxr_equal(text, "true");
    return value->on || oxr_equal(text, "false");
  case OXR_TAKES_COUNT:
  case OXR_TAKES_LEVEL: return read_integer(text, most, &value->integer);
  case OXR_TAKES_LIMIT:
    value->integer = -1;
    return oxr_equal(text, "-1") || read_integer(text, most, &value->integer);
  case OXR_TAKES_NUMBER: return read_number(text, &value->number);
  case OXR_TAKES_SHARE: return read_share(text, &value->number);
  case OXR_TAKES_SECONDS: return read_seconds(text, &value->number);
  case OXR_TAKES_SIZE: return read_size(text, &value->number);
  }
  return false;
}

static oxr_status refuse(const oxr_option *option, const char *text, oxr_error *error) {
  static const char *const EXPECTED[] = {
      [OXR_TAKES_TEXT] = "a value",
      [OXR_TAKES_PATH] = "a value",
      [OXR_TAKES_REGEX] = "a regular expression",
      [OXR_TAKES_PAIR] = "a value",
      [OXR_TAKES_DIMENSION] = "NAME=N, such as batch=2 or x=1x3x64x64",
      [OXR_TAKES_NUMBERS] = "a number, or several with commas",
      [OXR_TAKES_CHOICE] = "",
      [OXR_TAKES_SWITCH] = "true or false",
      [OXR_TAKES_COUNT] = "a whole number from 0",
      [OXR_TAKES_LIMIT] = "a whole number from 0",
      [OXR_TAKES_LEVEL] = "a whole number from 0",
      [OXR_TAKES_NUMBER] = "a number from 0, such as 1e-4",
      [OXR_TAKES_SHARE] = "a relative error above 0, such as 0.02 or 2%",
      [OXR_TAKES_SECONDS] = "seconds, or a time such as 20m",
      [OXR_TAKES_SIZE] = "a size of 1M or more, such as 512M or 2G",
  };
  oxr_option_help expected = {""};
  append(&expected, "%s", EXPECTED[option->kind]);
  if (option->choices) append_alternatives(&expected, option->choices);
  if (option->most) append(&expected, " up to %" PRId64, option->most);
  return OXR_FAIL(error, OXR_INVALID, "--%s takes %s, not '%s'", option->name, expected.text, text);
}

oxr_status oxr_check_option(const oxr_option *option, const char *text, oxr_error *error) {
  oxr_option_value value = {text};
  return parse(option, &value) ? OXR_OK : refuse(option, text, error);
}

oxr_status oxr_check_options(const oxr_options *options, const oxr_command *command,
                             oxr_error *error) {
  OXR_EACH (given, options->of_jobs) {
    const oxr_option *option = oxr_find_option(command, given->name);
    if (!option || option->reader != OXR_READ_BY_JOB) continue;
    OXR_EACH (text, given->values) OXR_TRY(oxr_check_option(option, *text, error));
  }
  return OXR_OK;
}

static oxr_given_option *find_given(const oxr_options *options, const char *name) {
  OXR_EACH (given, options->of_jobs)
    if (oxr_equal(given->name, name)) return given;
  return NULL;
}

oxr_option_value oxr_get_option(const oxr_options *options, const oxr_command *command,
                                const char *name) {
  const oxr_option *option = oxr_find_option(command, name);
  assert(option && !option->field);
  const oxr_given_option *given = find_given(options, name);
  oxr_option_value value = {option->default_value, .integer = -1};
  if (given && given->values.count) {
    value.list = given->values;
    value.text = value.list.items[value.list.count - 1];
  }
  /* It was validated when it was stored. */
  if (value.text) (void)parse(option, &value);
  return value;
}

static oxr_status store_for_job(oxr_options *options, const char *name, const char *text) {
  oxr_given_option *given = find_given(options, name);
  if (!given) {
    OXR_NEED(given = OXR_APPEND(&options->arena, options->of_jobs));
    given->name = name;
  }
  OXR_PUSH(&options->arena, given->values, text);
  return OXR_OK;
}

static oxr_status store_dimension(oxr_options *options, const oxr_option_value *value) {
  size_t length = (size_t)(strrchr(value->text, '=') - value->text);
  const char *name = oxr_copy_text(&options->arena, value->text, length);
  oxr_integers *shape;
  OXR_NEED(name);
  OXR_NEW(&options->arena, shape, 1);
  OXR_NEW(&options->arena, shape->items, OXR_MAX_RANK);
  shape->count = read_sizes(value->text, shape->items);
  OXR_PUSH(&options->arena, options->dims,
           (oxr_dim_size){name, shape->count == 1 ? *shape->items : -1, shape});
  return OXR_OK;
}

static oxr_status store_in_field(oxr_options *options, const oxr_option *option,
                                 const oxr_option_value *value) {
  void *field = (char *)options + option->field;
  switch (option->kind) {
  case OXR_TAKES_TEXT:
  case OXR_TAKES_PATH:
  case OXR_TAKES_REGEX:
  case OXR_TAKES_PAIR:
  case OXR_TAKES_NUMBERS:
  case OXR_TAKES_CHOICE:
    if (option->repeat == OXR_REPEATABLE)
      OXR_PUSH(&options->arena, *(oxr_names *)field, value->text);
    else
      *(const char **)field = value->text;
    break;
  case OXR_TAKES_DIMENSION: return store_dimension(options, value);
  case OXR_TAKES_SWITCH: *(bool *)field = value->on; break;
  case OXR_TAKES_COUNT:
  case OXR_TAKES_LIMIT:
  case OXR_TAKES_LEVEL: *(int64_t *)field = value->integer; break;
  case OXR_TAKES_NUMBER:
  case OXR_TAKES_SHARE:
  case OXR_TAKES_SECONDS: *(double *)field = value->number; break;
  case OXR_TAKES_SIZE: *(size_t *)field = (size_t)value->number; break;
  }
  if (field == &options->atol || field == &options->rtol) options->fixed_tolerance = true;
  return OXR_OK;
}

oxr_status oxr_store_option(oxr_options *options, const oxr_option *option, const char *text,
                            oxr_error *error) {
  oxr_option_value value = {text};
  if (!parse(option, &value)) return refuse(option, text, error);
  OXR_NEED(value.text = oxr_copy_text(&options->arena, text, strlen(text)));
  return option->field ? store_in_field(options, option, &value)
                       : store_for_job(options, option->name, value.text);
}
