#include "base/options.h"

#include "base/machine.h"
#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>

static const oxr_options DEFAULTS = {.provider = "cpu",
                                     .timeout = -1,
                                     .warmup = -1,
                                     .repeat = -1,
                                     .top = -1,
                                     .end = -1,
                                     .radius = 2,
                                     .weights = true,
                                     .strip = true};

enum { MOST_THREADS = 1024, LEAST_MEMORY = 1 << 20 };

/* The budget covers activations alone. Weights, the runtime and the caller need the rest. */
static oxr_options default_options(void) {
  oxr_options options = DEFAULTS;
  options.memory = (size_t)fmax(fmin(oxr_memory_limit().bytes / 4, 0x1p30), LEAST_MEMORY);
  return options;
}

static oxr_options shared_defaults;

static void set_shared_defaults(void) { shared_defaults = default_options(); }

const oxr_options *oxr_options_or_default(const oxr_options *options) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (options) return options;
  pthread_once(&once, set_shared_defaults);
  return &shared_defaults;
}

oxr_status oxr_options_new(oxr_options **options, oxr_error *error) {
  *options = malloc(sizeof **options);
  if (!*options) return oxr_finish(OXR_NO_MEMORY, error);
  **options = default_options();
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
  const char *end = oxr_read_number(text, number);
  return end && isfinite(*number) && *number >= 0 ? end : NULL;
}

static bool read_amount(const char *text, double *amount) {
  double number;
  const char *rest = read_real(text, &number);
  if (!rest || *rest) return false;
  *amount = number;
  return true;
}

static bool read_seconds(const char *text, double *seconds) {
  double number;
  const char *unit = read_real(text, &number);
  if (!unit || (*unit && (unit[1] || !strchr("smh", *unit)))) return false;
  *seconds = number * (*unit == 'h' ? 3600 : *unit == 'm' ? 60 : 1);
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

typedef enum { TEXT, LIST, COUNT, LIMIT, SWITCH } option_kind;

/* The options that are stored as they are given. */
static const struct plain_option {
  const char *name;
  option_kind kind;
  size_t offset;
} PLAIN_OPTIONS[] = {{"provider", TEXT, offsetof(oxr_options, provider)},
                     {"ort-lib", TEXT, offsetof(oxr_options, ort_library)},
                     {"reference-provider", TEXT, offsetof(oxr_options, reference_provider)},
                     {"reference-ort-lib", TEXT, offsetof(oxr_options, reference_ort_library)},
                     {"repro", TEXT, offsetof(oxr_options, repro)},
                     {"custom-ops", LIST, offsetof(oxr_options, custom_ops)},
                     {"tensor", LIST, offsetof(oxr_options, tensors)},
                     {"seed", COUNT, offsetof(oxr_options, seed)},
                     {"max-error", TEXT, offsetof(oxr_options, max_error)},
                     {"trace", TEXT, offsetof(oxr_options, trace)},
                     {"warmup", COUNT, offsetof(oxr_options, warmup)},
                     {"repeat", COUNT, offsetof(oxr_options, repeat)},
                     {"top", COUNT, offsetof(oxr_options, top)},
                     {"regex", TEXT, offsetof(oxr_options, regex)},
                     {"module", TEXT, offsetof(oxr_options, module)},
                     {"meta-prefix", TEXT, offsetof(oxr_options, meta_prefix)},
                     {"names", LIST, offsetof(oxr_options, names)},
                     {"op", LIST, offsetof(oxr_options, operators)},
                     {"around", LIST, offsetof(oxr_options, around)},
                     {"from", LIST, offsetof(oxr_options, from)},
                     {"to", LIST, offsetof(oxr_options, to)},
                     {"type", LIST, offsetof(oxr_options, types)},
                     {"begin", COUNT, offsetof(oxr_options, begin)},
                     {"end", LIMIT, offsetof(oxr_options, end)},
                     {"radius", COUNT, offsetof(oxr_options, radius)},
                     {"weights", SWITCH, offsetof(oxr_options, weights)},
                     {"columns", SWITCH, offsetof(oxr_options, columns)},
                     {"strip", SWITCH, offsetof(oxr_options, strip)},
                     {0}};

static oxr_status set_plain(oxr_options *options, const struct plain_option *option,
                            const char *value, const char **expected) {
  void *member = (char *)options + option->offset;
  if (option->kind == TEXT) {
    *(const char **)member = value;
  } else if (option->kind == LIST) {
    OXR_PUSH(&options->arena, *(oxr_names *)member, value);
  } else if (option->kind == SWITCH && oxr_among(value, "true false")) {
    *(bool *)member = *value == 't';
  } else if (option->kind == LIMIT && oxr_equal(value, "-1")) {
    *(int64_t *)member = -1;
  } else if (option->kind == SWITCH || !read_integer(value, INT64_MAX, member)) {
    *expected = option->kind == SWITCH ? "true or false" : "a whole number from 0";
  }
  return OXR_OK;
}

static oxr_status set(oxr_options *options, const char *name, const char *given, oxr_error *error) {
  oxr_arena *arena = &options->arena;
  char *value = oxr_copy_text(arena, given, strlen(given));
  OXR_NEED(value);
  const char *expected = NULL;
  const struct plain_option *plain = PLAIN_OPTIONS;
  while (plain->name && !oxr_equal(plain->name, name)) plain++;
  /* An empty regular expression matches everything. */
  if (!*value && !oxr_equal(name, "regex")) {
    expected = "a value";
  } else if (plain->name) {
    OXR_TRY(set_plain(options, plain, value, &expected));
  } else if (oxr_among(name, "runtime reference-runtime")) {
    if (oxr_among(value, "onnxruntime ref"))
      *(oxr_equal(name, "runtime") ? &options->runtime : &options->reference_runtime) = value;
    else
      expected = "onnxruntime or ref";
  } else if (oxr_among(name, "optimize reference-optimize")) {
    if (oxr_among(value, "none basic extended all"))
      *(oxr_equal(name, "optimize") ? &options->level : &options->reference_level) = value;
    else
      expected = "none, basic, extended or all";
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
  } else if (oxr_equal(name, "threads")) {
    if (!read_integer(value, MOST_THREADS, &options->threads)) expected = "a number up to 1024";
  } else if (oxr_equal(name, "memory")) {
    if (!read_size(value, &options->memory)) expected = "a size of 1M or more, such as 512M or 2G";
  } else if (oxr_among(name, "atol rtol")) {
    if (read_amount(value, *name == 'a' ? &options->atol : &options->rtol))
      options->fixed_tolerance = true;
    else
      expected = "a number from 0, such as 1e-4";
  } else if (oxr_equal(name, "timeout")) {
    if (!read_seconds(value, &options->timeout)) expected = "seconds, or a time such as 20m";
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
