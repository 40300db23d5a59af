#include "base/options.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>

static const oxr_options DEFAULTS = {.provider = "cpu", .memory = (size_t)1 << 30};

enum { MOST_THREADS = 1024, LEAST_MEMORY = 1 << 20 };

const oxr_options *oxr_options_or_default(const oxr_options *options) {
  return options ? options : &DEFAULTS;
}

oxr_status oxr_options_new(oxr_options **options, oxr_error *error) {
  *options = malloc(sizeof **options);
  if (!*options) return oxr_finish(OXR_NO_MEMORY, error);
  **options = DEFAULTS;
  return OXR_OK;
}

void oxr_options_free(oxr_options *options) {
  if (options) oxr_arena_free(&options->arena);
  free(options);
}

void oxr_options_set_progress(oxr_options *options, oxr_progress progress, void *context) {
  options->progress = progress;
  options->progress_context = context;
}

static bool read_integer(const char *text, int64_t largest, int64_t *number) {
  char *end;
  errno = 0;
  long long parsed = strtoll(text, &end, 10);
  if (end == text || *end || errno || parsed < 0 || parsed > largest) return false;
  *number = parsed;
  return true;
}

/* What follows a finite number that is not negative, or NULL. */
static const char *read_real(const char *text, double *number) {
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return NULL;
  char *end;
  *number = strtod_l(text, &end, plain);
  freelocale(plain);
  return end != text && isfinite(*number) && *number >= 0 ? end : NULL;
}

static bool read_tolerance(oxr_options *options, const char *text, double *tolerance) {
  double number;
  const char *rest = read_real(text, &number);
  if (!rest || *rest) return false;
  *tolerance = number;
  options->fixed_tolerance = true;
  return true;
}

static bool read_size(const char *text, size_t *bytes) {
  static const char units[] = "KMGT";
  double number;
  const char *rest = read_real(text, &number);
  if (!rest) return false;
  rest += strspn(rest, " ");
  const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
  if (unit) number = ldexp(number, 10 * (int)(unit - units + 1));
  rest += unit != NULL;
  if ((*rest && !oxr_among(rest, "B b iB ib")) || number < LEAST_MEMORY || number > 0x1p50)
    return false;
  *bytes = (size_t)number;
  return true;
}

static oxr_status set(oxr_options *options, const char *name, const char *given, oxr_error *error) {
  oxr_arena *arena = &options->arena;
  char *value = oxr_copy_text(arena, given, strlen(given));
  OXR_NEED(value);
  const char *expected = NULL;
  if (!*value) {
    expected = "a value";
  } else if (oxr_equal(name, "provider")) {
    options->provider = value;
  } else if (oxr_among(name, "runtime reference-runtime")) {
    if (oxr_among(value, "onnxruntime ref"))
      *(oxr_equal(name, "runtime") ? &options->runtime : &options->reference_runtime) = value;
    else
      expected = "onnxruntime or ref";
  } else if (oxr_equal(name, "rounding")) {
    if (oxr_among(value, "declared none"))
      options->rounding = value;
    else
      expected = "declared or none";
  } else if (oxr_equal(name, "fallback")) {
    if (oxr_among(value, "onnxruntime none"))
      options->fallback = value;
    else
      expected = "onnxruntime or none";
  } else if (oxr_equal(name, "ort-lib")) {
    options->ort_library = value;
  } else if (oxr_equal(name, "repro")) {
    options->repro = value;
  } else if (oxr_equal(name, "custom-ops")) {
    OXR_PUSH(arena, options->custom_ops, value);
  } else if (oxr_equal(name, "tensor")) {
    OXR_PUSH(arena, options->tensors, value);
  } else if (oxr_equal(name, "threads")) {
    if (!read_integer(value, MOST_THREADS, &options->threads)) expected = "a number up to 1024";
  } else if (oxr_equal(name, "seed")) {
    if (!read_integer(value, INT64_MAX, &options->seed)) expected = "a whole number from 0";
  } else if (oxr_equal(name, "memory")) {
    if (!read_size(value, &options->memory)) expected = "a size of 1M or more, such as 512M or 2G";
  } else if (oxr_among(name, "atol rtol")) {
    if (!read_tolerance(options, value, *name == 'a' ? &options->atol : &options->rtol))
      expected = "a number from 0, such as 1e-4";
  } else if (oxr_equal(name, "dim")) {
    oxr_dim_size dim = {value, 0};
    char *sign = strrchr(value, '=');
    if (sign && sign != value && read_integer(sign + 1, INT32_MAX, &dim.size)) {
      *sign = '\0';
      OXR_PUSH(arena, options->dims, dim);
    } else {
      expected = "NAME=N, such as batch=2";
    }
  } else {
    return OXR_FAIL(error, OXR_INVALID, "there is no option '%s'", name);
  }
  return expected ? OXR_FAIL(error, OXR_INVALID, "--%s takes %s, not '%s'", name, expected, given)
                  : OXR_OK;
}

oxr_status oxr_options_set(oxr_options *options, const char *name, const char *value,
                           oxr_error *error) {
  return oxr_finish(set(options, name, value, error), error);
}
