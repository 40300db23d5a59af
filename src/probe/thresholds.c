#include "probe/thresholds.h"

#include "data/uses.h"
#include "tensor/describe.h"

#include <float.h>
#include <math.h>

/* Exporters write "to the end" and "no bound" as this or more. */
static const double UNBOUNDED = INT32_MAX;

typedef struct reader {
  oxr_arena *arena;
  const oxr_program *program;
  const oxr_step *step;
  oxr_thresholds *thresholds;
} reader;

/* Returns the constant at an operand, also through nodes that only convert or reshape it. */
static const oxr_tensor *constant_at(const reader *self, size_t position) {
  int value = oxr_operand(self->step, position);
  for (const oxr_step *maker;
       (maker = oxr_producer(self->program, value)) &&
       oxr_node_is(maker->node,
                   "Identity Cast CastLike Reshape Squeeze Unsqueeze DequantizeLinear");)
    value = oxr_operand(maker, 0);
  const oxr_tensor *tensor = value < 0 ? NULL : oxr_value_at(self->program, value)->constant;
  return tensor && oxr_is_real(tensor->dtype) ? tensor : NULL;
}

static oxr_status add(const reader *self, size_t position, oxr_measure measure, int64_t axis,
                      double number) {
  int value = oxr_operand(self->step, position);
  if (value < 0 || !isfinite(number) || oxr_value_at(self->program, value)->is_fixed) return OXR_OK;
  OXR_PUSH(self->arena, *self->thresholds,
           (oxr_threshold){self->step, value, measure, axis, number});
  return OXR_OK;
}

/* Adds the least and the greatest element of one operand as thresholds of another. */
static oxr_status add_bound(const reader *self, size_t position, size_t bound,
                            oxr_measure measure) {
  const oxr_tensor *tensor = constant_at(self, bound);
  if (!tensor || !tensor->count || tensor->dtype == OXR_BOOL) return OXR_OK;
  oxr_summary range = oxr_summarize(tensor);
  double largest = oxr_is_float(tensor->dtype) ? oxr_largest(tensor->dtype) : 0x1p62;
  if (fabs(range.max) < largest) OXR_TRY(add(self, position, measure, 0, range.max));
  return range.min != range.max && fabs(range.min) < largest
             ? add(self, position, measure, 0, range.min)
             : OXR_OK;
}

static oxr_status read_comparison(const reader *self) {
  oxr_measure measure = oxr_node_is(self->step->node, "Equal") ? OXR_OF_EQUALITY : OXR_OF_ELEMENTS;
  OXR_TRY(add_bound(self, 0, 1, measure));
  return add_bound(self, 1, 0, measure);
}

static oxr_status read_clip(const reader *self) {
  OXR_EACH (attribute, self->step->node->attributes)
    if (oxr_among(attribute->name, "min max alpha") && fabsf(attribute->f) < FLT_MAX)
      OXR_TRY(add(self, 0, OXR_OF_ELEMENTS, 0, attribute->f));
  OXR_TRY(add_bound(self, 0, 1, OXR_OF_ELEMENTS));
  return add_bound(self, 0, 2, OXR_OF_ELEMENTS);
}

static oxr_status read_sign(const reader *self) { return add(self, 0, OXR_OF_ELEMENTS, 0, 0); }

static oxr_status read_remainder(const reader *self) {
  OXR_TRY(read_sign(self));
  return add_bound(self, 0, 1, OXR_OF_ELEMENTS);
}

/* Past this argument, float32 overflows. */
static oxr_status read_exponential(const reader *self) {
  return add(self, 0, OXR_OF_ELEMENTS, 0, logf(FLT_MAX));
}

/* A Cast keeps integers up to the end of an integer type, or of a float's mantissa. */
static oxr_status read_cast(const reader *self) {
  oxr_dtype to = (oxr_dtype)oxr_int_attribute(self->step->node, "to", 0);
  if (oxr_dtype_of(to)->bits == 64) return OXR_OK;
  if (oxr_is_integer(to)) {
    OXR_TRY(add(self, 0, OXR_OF_ELEMENTS, 0, oxr_lowest(to)));
    return add(self, 0, OXR_OF_ELEMENTS, 0, oxr_largest(to));
  }
  return oxr_is_float(to) ? add(self, 0, OXR_OF_ELEMENTS, 0, ldexp(2, oxr_dtype_of(to)->mantissa))
                          : OXR_OK;
}

static oxr_status read_table(const reader *self) {
  const oxr_tensor *table = constant_at(self, 0), *index = constant_at(self, 1);
  int64_t axis = oxr_int_attribute(self->step->node, "axis", 0);
  if (index && index->count == 1)
    return add(self, 0, OXR_OF_LENGTH, axis, fabs(oxr_tensor_at(index, 0)) + 1);
  if (table && axis < 0) axis += (int64_t)table->rank;
  if (!table || axis < 0 || axis >= (int64_t)table->rank) return OXR_OK;
  return add(self, 1, OXR_OF_ELEMENTS, 0, (double)table->dims[axis] - 1);
}

/* Reads one element of a Slice's list: an operand, or in early opsets an attribute. */
static double listed(const reader *self, const char *name, size_t position, size_t index) {
  const oxr_attribute *list = oxr_find_attribute(&self->step->node->attributes, name);
  const oxr_tensor *tensor = constant_at(self, position);
  return list && index < list->ints.count  ? (double)list->ints.items[index]
         : tensor && index < tensor->count ? oxr_tensor_at(tensor, index)
                                           : NAN;
}

static oxr_status read_slice(const reader *self) {
  const oxr_tensor *table = constant_at(self, 0);
  for (size_t i = 0; i < OXR_TINY_TENSOR; i++) {
    double start = listed(self, "starts", 1, i), end = listed(self, "ends", 2, i),
           given = listed(self, "axes", 3, i);
    int64_t axis =
        isnan(given) ? (int64_t)i : (int64_t)fmax(fmin(given, OXR_MAX_RANK), -OXR_MAX_RANK);
    if (isnan(start) && isnan(end)) break;
    if (start < 0 && -start < UNBOUNDED) OXR_TRY(add(self, 0, OXR_OF_LENGTH, axis, -start));
    if (end > 0 && end < UNBOUNDED) OXR_TRY(add(self, 0, OXR_OF_LENGTH, axis, end));
    if (table && axis < 0) axis += (int64_t)table->rank;
    if (table && axis >= 0 && axis < (int64_t)table->rank)
      OXR_TRY(add(self, 2, OXR_OF_ELEMENTS, 0, (double)table->dims[axis]));
  }
  return OXR_OK;
}

static const struct {
  const char *op_types;
  oxr_status (*read)(const reader *self);
} READERS[] = {
    {"Less LessOrEqual Greater GreaterOrEqual Equal Min Max", read_comparison},
    {"Clip ThresholdedRelu", read_clip},
    {"Relu LeakyRelu PRelu Elu Abs Sign", read_sign},
    {"Mod", read_remainder},
    {"Exp", read_exponential},
    {"Cast", read_cast},
    {"Gather", read_table},
    {"Slice", read_slice},
};

/* Adds the thresholds of a body. Only the tensors that it captures can be measured from outside. */
static oxr_status read_body(const reader *self, const oxr_graph *graph, oxr_error *error) {
  oxr_program *body;
  oxr_thresholds inner = {0};
  OXR_TRY(oxr_program_of_body(self->arena, self->program, graph, &body, error));
  OXR_EACH (step, body->steps) OXR_TRY(oxr_add_thresholds(self->arena, body, step, &inner, error));
  OXR_EACH (each, inner) {
    int source = each->measure == OXR_OF_LENGTH ? each->value : oxr_source_of(body, each->value);
    each->step = self->step;
    each->value =
        source < 0 ? -1 : oxr_map_get(&self->program->by_name, oxr_value_at(body, source)->name);
    OXR_PUSH(self->arena, *self->thresholds, *each);
  }
  return OXR_OK;
}

oxr_status oxr_add_thresholds(oxr_arena *arena, const oxr_program *program, const oxr_step *step,
                              oxr_thresholds *thresholds, oxr_error *error) {
  const reader self = {arena, program, step, thresholds};
  for (size_t i = 0; i < OXR_COUNT(READERS); i++)
    if (oxr_node_is(step->node, READERS[i].op_types)) OXR_TRY(READERS[i].read(&self));
  OXR_EACH (attribute, step->node->attributes)
    if (attribute->type == OXR_ATTRIBUTE_INT && attribute->i > 1 &&
        oxr_mentions(attribute->name, "window chunk"))
      OXR_PUSH(arena, *thresholds,
               (oxr_threshold){step, -1, OXR_OF_LENGTH, 0, (double)attribute->i});
  const oxr_graph *body;
  for (size_t i = 0; (body = oxr_subgraph(step->node, i)); i++)
    OXR_TRY(read_body(&self, body, error));
  return OXR_OK;
}

bool oxr_same_threshold(const oxr_threshold *a, const oxr_threshold *b) {
  bool whole = a->number == floor(a->number) && b->number == floor(b->number);
  return a->measure == b->measure &&
         fabs(a->number - b->number) <= (whole ? 0 : oxr_roundoff(OXR_FLOAT16) * fabs(a->number));
}
