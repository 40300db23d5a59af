/* One node being computed, as its kernel sees it.
 *
 * A kernel is mostly checks on shapes that come from a file, and none may be skipped. So here a
 * failure does not return: it leaves the kernel at once, and the call frees all that was made. The
 * functions that take a call must therefore not be used from oxr_share's threads. */
#pragma once

#include "graph/program.h"
#include "os/locale.h"
#include "reference/array.h"

#include <inttypes.h>
#include <math.h>
#include <setjmp.h>

typedef struct oxr_call oxr_call;

/* Computes `count` elements from one or two operands and a few parameters. */
typedef void oxr_real_formula(int64_t count, double *results, const double *left,
                              const double *right, const double *parameters);
typedef int64_t oxr_integer_formula(int64_t left, int64_t right, oxr_dtype dtype);

enum { OXR_MOST_PARAMETERS = 2 };

/* A row of the table of operators. */
typedef struct oxr_operator {
  const char *name;
  void (*kernel)(oxr_call *call);
  int required; /* the leading inputs that must be there */
  int variant;  /* for a kernel that serves several operators */
  /* Of an elementwise operator; the parameters are attributes, with their defaults. */
  oxr_real_formula *real;
  oxr_integer_formula *integer;
  struct {
    const char *name;
    double usual;
  } parameters[OXR_MOST_PARAMETERS];
  bool takes_sequences; /* or maps */
  /* ONNX Runtime's operators grow without a new version. With more inputs or other attributes than
   * these, a node is declined rather than computed wrongly. */
  int most;
  const char *attributes;
} oxr_operator;

/* Looks up an operator; NULL if the evaluator lacks it. */
const oxr_operator *oxr_find_operator(const char *domain, const char *name);

struct oxr_call {
  const oxr_node *node;
  const oxr_operator *op;
  int64_t opset, threads;
  bool precise; /* results are not rounded to their types */
  int tilt;
  int64_t input_count, output_count;
  const oxr_array **inputs, **outputs; /* NULL where one is left out */
  bool is_second_flipped;              /* only for MatMul: input 1 has yet to be transposed */
  bool is_random;                      /* set by a kernel that draws numbers */

  oxr_arena scratch;
  oxr_arena *lasting; /* for strings */
  const oxr_model *model;
  struct oxr_frame *frame;
  oxr_array *newest;
  oxr_error *error;
  oxr_status status;
  jmp_buf exit;
};

/* Runs the kernel, and brings its outputs to their types; the caller then owns them. OXR_INVALID is
 * the node's fault, and OXR_UNAVAILABLE the evaluator's. */
OXR_RESULT oxr_invoke(oxr_call *call);

/* Leaves the kernel because the node or its inputs are invalid. */
_Noreturn void oxr_reject(oxr_call *call, const char *format, ...) OXR_PRINTF(2, 3);
/* Leaves the kernel because the node, which may be valid, needs something that is not
 * implemented. */
_Noreturn void oxr_decline(oxr_call *call, const char *format, ...) OXR_PRINTF(2, 3);
/* Leaves the kernel unless `status` is OXR_OK. */
void oxr_insist(oxr_call *call, oxr_status status);
#define OXR_REQUIRE(call, condition, ...)                                                          \
  do {                                                                                             \
    if (!(condition)) oxr_reject(call, __VA_ARGS__);                                               \
  } while (0)

/* Allocation. Everything is freed when the call ends. */

void *oxr_room(oxr_call *call, int64_t count, size_t size);
#define OXR_ROOM(call, type, count) ((type *)oxr_room(call, count, sizeof(type)))
/* Makes an array whose elements are not set. */
oxr_array *oxr_blank_array(oxr_call *call, oxr_dtype dtype, oxr_dtype held, int64_t rank,
                           const int64_t *dims);
/* These make arrays of zeros, held as float64 or as int64 whatever the type. */
oxr_array *oxr_new_reals(oxr_call *call, oxr_dtype dtype, int64_t rank, const int64_t *dims);
oxr_array *oxr_new_integers(oxr_call *call, oxr_dtype dtype, int64_t rank, const int64_t *dims);
oxr_array *oxr_scalar(oxr_call *call, oxr_dtype dtype, double number);
/* Returns the same elements under another shape. */
oxr_array *oxr_reshaped(oxr_call *call, const oxr_array *array, int64_t rank, const int64_t *dims);
/* Converts an array. The result is always a copy, and may be changed. */
oxr_array *oxr_converted(oxr_call *call, const oxr_array *array, oxr_dtype dtype, oxr_dtype held);
/* Keeps an array from elsewhere until the call ends. */
const oxr_array *oxr_hold(oxr_call *call, const oxr_array *array);
/* Releases the arrays that the call has made since `call->newest` was `mark`. */
void oxr_release_since(oxr_call *call, const oxr_array *mark);

/* Returns how a final result of this type is held. A kernel that uses that form saves a copy. */
static inline oxr_dtype oxr_final(const oxr_call *call, oxr_dtype dtype) {
  return call->precise && oxr_can_stay_precise(dtype) ? OXR_FLOAT64 : dtype;
}
static inline oxr_dtype oxr_wide(oxr_dtype dtype) {
  return oxr_is_float(dtype) ? OXR_FLOAT64 : oxr_is_real(dtype) ? OXR_INT64 : dtype;
}
/* Rounds as a result of that type would be, where an operator's definition says so. */
double oxr_rounded(const oxr_call *call, oxr_dtype dtype, double number);

/* Starting a thread takes some tens of microseconds. */
enum { OXR_NANOSECONDS_WORTH_A_THREAD = 100000 };

/* Calls `work` on ranges that cover `count` items, on several threads if it pays. `cost` is about
 * the nanoseconds that an item takes. */
void oxr_share(const oxr_call *call, int64_t count, int64_t cost,
               void (*work)(void *context, int64_t first, int64_t last), void *context);

static inline bool oxr_wants(const oxr_call *call, int64_t output) {
  return output < call->output_count && *call->node->outputs.items[output];
}
/* Sets an output, unless the node leaves it out. */
void oxr_give(oxr_call *call, int64_t output, const oxr_array *array);

static inline const oxr_array *oxr_optional(const oxr_call *call, int64_t input) {
  return input < call->input_count ? call->inputs[input] : NULL;
}
/* Returns an input that must be there. */
const oxr_array *oxr_input(oxr_call *call, int64_t input);
void oxr_require_numbers(oxr_call *call, const oxr_array *array);

/* arguments.c: inputs and attributes, checked. */

typedef struct oxr_list {
  int64_t count;
  const int64_t *at; /* NULL if it was not given */
} oxr_list;

typedef struct oxr_dims {
  int64_t rank, at[OXR_MAX_RANK];
} oxr_dims;

oxr_dims oxr_dims_of(const oxr_array *array);
void oxr_add_dims(oxr_call *call, oxr_dims *dims, int64_t count, const int64_t *sizes);

/* Returns an input that must be there, with a rank in this range. */
const oxr_array *oxr_ranked(oxr_call *call, int64_t input, int64_t lowest, int64_t highest);
/* Requires this shape, where -1 is any size. NULL passes. Returns the array. */
const oxr_array *oxr_shaped(oxr_call *call, const oxr_array *array, int64_t rank,
                            const int64_t *dims);
void oxr_require_floats(oxr_call *call, const oxr_array *array);
/* Requires two arrays to have one type. NULL passes. */
void oxr_require_same_type(oxr_call *call, const oxr_array *first, const oxr_array *second);
/* Returns the array's type as text, such as "float32[2,3]". */
const char *oxr_spelled(oxr_call *call, const oxr_array *array);

/* These return the elements as float64 or as int64; NULL for NULL. */
const double *oxr_reals(oxr_call *call, const oxr_array *array);
const int64_t *oxr_whole_numbers(oxr_call *call, const oxr_array *array);
/* Reads an optional input that must have `count` elements. */
const double *oxr_real_vector(oxr_call *call, int64_t input, int64_t count);
const int64_t *oxr_index_vector(oxr_call *call, int64_t input, int64_t count);
/* Reads an optional input with one element. */
double oxr_real_input(oxr_call *call, int64_t input, double usual);
int64_t oxr_integer_input(oxr_call *call, int64_t input, int64_t usual);

/* Copies a string, and adds a NUL at its end. */
const char *oxr_terminated(oxr_call *call, oxr_span string);

const oxr_attribute *oxr_attribute_of(const oxr_call *call, const char *name);
int64_t oxr_int(const oxr_call *call, const char *name, int64_t usual);
double oxr_float(const oxr_call *call, const char *name, double usual);
const char *oxr_string(oxr_call *call, const char *name, const char *usual);
/* Reads the position of a string attribute among the space-separated `choices`; the first by
 * default. */
int oxr_choice(oxr_call *call, const char *name, const char *choices);
/* Reads an attribute that names an element type. 0 counts as not given. */
oxr_dtype oxr_type_attribute(oxr_call *call, const char *name, oxr_dtype usual);
/* Reads an attribute of numbers, strings or a tensor; NULL if it is not there. */
const oxr_array *oxr_array_attribute(oxr_call *call, const char *name);
/* Reads integers from an input or, as older opsets have it, from an attribute. Either may be -1 or
 * NULL. */
oxr_list oxr_list_of(oxr_call *call, int64_t input, const char *name);

/* Requires a size from `lowest` to a bound under which two can be multiplied. */
int64_t oxr_size(oxr_call *call, const char *name, int64_t size, int64_t lowest);
/* Reads an attribute that is such a size, and at least 1. */
int64_t oxr_count(oxr_call *call, const char *name, int64_t usual);
int64_t oxr_times(oxr_call *call, int64_t left, int64_t right);
/* Requires that `parts` divides `size`. */
int64_t oxr_divided(oxr_call *call, int64_t size, int64_t parts);
/* Both check and normalize a position, counting a negative one from the end. */
int64_t oxr_axis(oxr_call *call, int64_t axis, int64_t rank);
int64_t oxr_index(oxr_call *call, int64_t index, int64_t size);
/* Returns the axes as a mask, with one bit for each. */
uint64_t oxr_axes(oxr_call *call, oxr_list axes, int64_t rank);
/* Returns the mask of the axes from `first` up to `rank`. */
static inline uint64_t oxr_axes_from(int64_t first, int64_t rank) {
  return first >= rank ? 0 : UINT64_MAX >> (OXR_MAX_RANK - (rank - first)) << first;
}
static inline int64_t oxr_ceil_divide(int64_t size, int64_t step) {
  return size / step + (size % step > 0);
}
static inline int64_t oxr_clamp(int64_t number, int64_t lowest, int64_t highest) {
  return OXR_MIN(OXR_MAX(number, lowest), highest);
}

/* interpreter.c: subgraphs. */

typedef struct oxr_body {
  int64_t input_count, output_count;
  const oxr_array **inputs;  /* for the kernel to set; they may be the last outputs */
  const oxr_array **outputs; /* valid until the next run */
  struct oxr_frame *frame;
} oxr_body;

oxr_body *oxr_open_body(oxr_call *call, const char *attribute, int64_t input_count);
void oxr_run_body(oxr_call *call, oxr_body *body);
/* Returns the declared type of a body's output, float32 by default, for when the body never runs.
 * Unless it is NULL, `dims` gets the shape, with 0 for a size that is not fixed. */
oxr_dtype oxr_body_type(const oxr_body *body, int64_t output, oxr_dims *dims);

/* cast.c */

/* Converts an array as the operator Cast does. */
const oxr_array *oxr_cast(oxr_call *call, const oxr_array *x, oxr_dtype dtype);

/* strings.c */

void oxr_require_strings(oxr_call *call, const oxr_array *array);
/* Makes an element from text that was built in `call->lasting`. */
oxr_span oxr_string_element(oxr_call *call, oxr_text *text);
/* Whether two elements are equal, where NaN equals NaN. The arrays are strings, or wide in the same
 * way. */
bool oxr_same_element(const oxr_array *left, int64_t i, const oxr_array *right, int64_t k);
