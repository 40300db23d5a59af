/* A call's life: its failures, its memory and its outputs. */
#include "reference/call.h"

#include "base/machine.h"
#include "base/parallel.h"
#include "tensor/describe.h"

#include <stdarg.h>
#include <stdio.h>

void oxr_insist(oxr_call *call, oxr_status status) {
  if (!status) return;
  call->status = status;
  longjmp(call->exit, 1);
}

#define LEAVE(call, outcome)                                                                       \
  char message[sizeof(oxr_error)];                                                                 \
  va_list arguments;                                                                               \
  va_start(arguments, format);                                                                     \
  (void)vsnprintf(message, sizeof message, format, arguments);                                     \
  va_end(arguments);                                                                               \
  (call)->status = OXR_FAIL((call)->error, outcome, "%s", message);                                \
  longjmp((call)->exit, 1)

void oxr_reject(oxr_call *call, const char *format, ...) { LEAVE(call, OXR_INVALID); }
void oxr_decline(oxr_call *call, const char *format, ...) { LEAVE(call, OXR_UNAVAILABLE); }

static void *obtained(oxr_call *call, void *memory) {
  if (memory) return memory;
  call->status = OXR_NO_MEMORY;
  longjmp(call->exit, 1);
}

void *oxr_room(oxr_call *call, int64_t count, size_t size) {
  OXR_REQUIRE(call, oxr_fits_memory(count, (int64_t)size),
              "it needs more memory than any machine has");
  return obtained(call, oxr_can_fill((size_t)count * size)
                            ? oxr_allocate(&call->scratch, (size_t)count, size)
                            : NULL);
}

static oxr_array *track(oxr_call *call, oxr_array *array) {
  ((oxr_array *)obtained(call, array))->older = call->newest;
  return call->newest = array;
}

void oxr_release_since(oxr_call *call, const oxr_array *mark) {
  while (call->newest != mark) {
    oxr_array *array = call->newest;
    call->newest = array->older;
    oxr_array_release(array);
  }
}

const oxr_array *oxr_hold(oxr_call *call, const oxr_array *array) {
  oxr_insist(call, oxr_defer(&call->scratch, oxr_array_drop, (void *)oxr_array_retain(array)));
  return array;
}

static const char *spell_shape(oxr_call *call, const char *type, int64_t rank,
                               const int64_t *dims) {
  oxr_text text = {.arena = &call->scratch};
  oxr_text_add(&text, "%s", type);
  oxr_text_shape(&text, (oxr_shape){(size_t)OXR_MIN(rank, OXR_MAX_RANK), dims});
  return obtained(call, (void *)oxr_text_string(&text));
}

const char *oxr_spelled(oxr_call *call, const oxr_array *array) {
  if (array->keys) return array->rank == 1 ? "a map" : "a sequence of maps";
  if (!array->dtype) return array->held ? "a sequence" : "an empty optional";
  return spell_shape(call, oxr_dtype_name(array->dtype), array->rank, array->dims);
}

const oxr_array *oxr_input(oxr_call *call, int64_t input) {
  const oxr_array *array = oxr_optional(call, input);
  OXR_REQUIRE(call, array, "input %" PRId64 " is missing", input);
  return array;
}

void oxr_require_numbers(oxr_call *call, const oxr_array *array) {
  OXR_REQUIRE(call, oxr_is_real(array->dtype), "it got %s where real numbers are needed",
              oxr_spelled(call, array));
}

static void check_shape(oxr_call *call, oxr_dtype held, int64_t rank, const int64_t *dims) {
  OXR_REQUIRE(call, oxr_array_fits(held, rank, dims),
              "a tensor would have the shape %s, which is negative or too large for any machine",
              spell_shape(call, "", rank, dims));
}

oxr_array *oxr_blank_array(oxr_call *call, oxr_dtype dtype, oxr_dtype held, int64_t rank,
                           const int64_t *dims) {
  check_shape(call, dtype ? held : dtype, rank, dims);
  return track(call, oxr_array_new(dtype, held, rank, dims));
}

static oxr_array *zeroed(oxr_array *array) {
  memset(array->data, 0, (size_t)(array->count * array->width));
  return array;
}

static oxr_dtype real_type(oxr_call *call, oxr_dtype dtype) {
  OXR_REQUIRE(call, oxr_is_real(dtype), "it does not compute with %s", oxr_dtype_name(dtype));
  return dtype;
}

oxr_array *oxr_new_reals(oxr_call *call, oxr_dtype dtype, int64_t rank, const int64_t *dims) {
  return zeroed(oxr_blank_array(call, real_type(call, dtype), OXR_FLOAT64, rank, dims));
}

oxr_array *oxr_new_integers(oxr_call *call, oxr_dtype dtype, int64_t rank, const int64_t *dims) {
  return zeroed(oxr_blank_array(call, real_type(call, dtype), OXR_INT64, rank, dims));
}

oxr_array *oxr_scalar(oxr_call *call, oxr_dtype dtype, double number) {
  oxr_array *scalar = oxr_blank_array(call, real_type(call, dtype), oxr_wide(dtype), 0, NULL);
  oxr_store_reals(scalar, 0, 1, &number);
  return scalar;
}

oxr_array *oxr_reshaped(oxr_call *call, const oxr_array *array, int64_t rank, const int64_t *dims) {
  check_shape(call, OXR_UINT8, rank, dims);
  OXR_REQUIRE(call, array->dtype && oxr_span_of(dims, 0, rank) == array->count,
              "%s cannot take the shape %s", oxr_spelled(call, array),
              spell_shape(call, "", rank, dims));
  return track(call, oxr_array_alias(array, rank, dims));
}

const oxr_array *oxr_shaped(oxr_call *call, const oxr_array *array, int64_t rank,
                            const int64_t *dims) {
  bool fits = !array || array->rank == rank;
  OXR_FOR (i, array && fits ? rank : 0) fits &= dims[i] == -1 || dims[i] == array->dims[i];
  OXR_REQUIRE(call, fits, "it got %s where the shape %s is needed", oxr_spelled(call, array),
              spell_shape(call, "", rank, dims));
  return array;
}

typedef struct sharing {
  int64_t count, parts;
  void (*work)(void *, int64_t, int64_t);
  void *context;
} sharing;

static void do_part(void *context, size_t part) {
  const sharing *self = context;
  self->work(self->context, self->count * (int64_t)part / self->parts,
             self->count * ((int64_t)part + 1) / self->parts);
}

void oxr_share(const oxr_call *call, int64_t count, int64_t cost,
               void (*work)(void *, int64_t, int64_t), void *context) {
  int64_t worth = oxr_truncate((double)count * (double)cost / OXR_NANOSECONDS_WORTH_A_THREAD);
  sharing self = {count, OXR_MIN(OXR_MIN(worth, count), call->threads), work, context};
  if (self.parts > 1)
    oxr_parallel((size_t)self.parts, do_part, &self);
  else if (count)
    work(context, 0, count);
}

static void transfer_range(void *context, int64_t first, int64_t last) {
  oxr_array **pair = context;
  oxr_transfer(pair[0], pair[1], first, last - first);
}

oxr_array *oxr_converted(oxr_call *call, const oxr_array *array, oxr_dtype dtype, oxr_dtype held) {
  oxr_array *copy = oxr_blank_array(call, dtype, held, array->rank, array->dims);
  if (held == array->held && array->dtype && oxr_is_float(dtype) == oxr_is_float(array->dtype) &&
      (dtype == OXR_BOOL) == (array->dtype == OXR_BOOL)) {
    memcpy(copy->data, array->data, (size_t)(array->count * array->width));
    return copy;
  }
  oxr_require_numbers(call, array);
  real_type(call, dtype);
  oxr_share(call, array->count, 1, transfer_range, (const oxr_array *[]){copy, array});
  return copy;
}

double oxr_rounded(const oxr_call *call, oxr_dtype dtype, double number) {
  uint64_t pattern = 0;
  if (call->precise || !oxr_is_float(dtype)) return number;
  if (dtype == OXR_FLOAT32) return (float)number;
  oxr_encode(dtype, &pattern, 0, 1, &number);
  oxr_decode(dtype, &pattern, 0, 1, &number);
  return number;
}

void oxr_give(oxr_call *call, int64_t output, const oxr_array *array) {
  if (!oxr_wants(call, output)) return;
  if (array->dtype && array->held != array->dtype && array->held != oxr_final(call, array->dtype))
    array = oxr_converted(call, array, array->dtype, oxr_final(call, array->dtype));
  oxr_array_release(call->outputs[output]);
  call->outputs[output] = oxr_array_retain(array);
}

static void check_extent(oxr_call *call) {
  const oxr_operator *op = call->op;
  for (int64_t i = op->most; op->most && i < call->input_count; i++)
    if (call->inputs[i]) oxr_decline(call, "its input %" PRId64, i);
  OXR_EACH (attribute, call->node->attributes)
    if (!oxr_among(attribute->name, op->attributes))
      oxr_decline(call, "its attribute '%s'", attribute->name ? attribute->name : "");
}

static void compute(oxr_call *call) {
  const oxr_operator *op = call->op;
  OXR_FOR (i, op->required) oxr_input(call, i);
  OXR_FOR (i, op->takes_sequences ? 0 : call->input_count)
    OXR_REQUIRE(call, !call->inputs[i] || (call->inputs[i]->dtype && !call->inputs[i]->keys),
                "input %" PRId64 " is %s, not a tensor", i, oxr_spelled(call, call->inputs[i]));
  if (op->attributes) check_extent(call);
  op->kernel(call);
  OXR_FOR (i, call->output_count) {
    if (call->outputs[i] || !oxr_wants(call, i)) continue;
    if (op->attributes) oxr_decline(call, "its output %" PRId64, i);
    oxr_reject(call, "it has no output %" PRId64, i);
  }
}

oxr_status oxr_invoke(oxr_call *call) {
  call->status = OXR_OK;
  call->newest = NULL;
  call->is_random = false;
  if (!setjmp(call->exit)) compute(call);
  oxr_release_since(call, NULL);
  oxr_arena_free(&call->scratch);
  OXR_FOR (i, call->status ? call->output_count : 0) {
    oxr_array_release(call->outputs[i]);
    call->outputs[i] = NULL;
  }
  return call->status;
}
