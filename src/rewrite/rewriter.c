#include "rewrite/rewriter.h"

#include "graph/opsets.h"

/* From these opsets on, axes are an input and not an attribute. */
enum { SLICE_INPUTS = 10, AXES_INPUT = 13, REDUCTION_AXES_INPUT = 18 };

void *oxr_rewriter_room(oxr_rewriter *self, size_t count, size_t size) {
  void *room = oxr_allocate(self->arena, count, size);
  if (!room) self->status = OXR_NO_MEMORY;
  return room;
}

const char *oxr_input_at(const oxr_rewriter *self, size_t position) {
  return position < self->node->inputs.count ? self->node->inputs.items[position] : "";
}

oxr_fact oxr_input_fact(const oxr_rewriter *self, size_t position) {
  return oxr_fact_of(self->facts, oxr_operand(self->step, position));
}

oxr_fact oxr_output_fact(const oxr_rewriter *self, size_t position) {
  const oxr_ids *outputs = &self->step->outputs;
  return oxr_fact_of(self->facts, position < outputs->count ? outputs->items[position] : -1);
}

bool oxr_attribute_is(const oxr_node *node, const char *name, const char *value) {
  const oxr_attribute *attribute = oxr_find_attribute(&node->attributes, name);
  return attribute && attribute->s.size == strlen(value) && attribute->s.size &&
         memcmp(attribute->s.data, value, attribute->s.size) == 0;
}

int oxr_given_integers(const oxr_rewriter *self, const char *attribute, size_t position,
                       int64_t *integers) {
  const oxr_attribute *list = oxr_find_attribute(&self->node->attributes, attribute);
  const oxr_tensor *tensor = oxr_input_fact(self, position).value;
  if (!list && !*oxr_input_at(self, position)) return 0;
  size_t count = list ? list->ints.count : tensor ? tensor->count : SIZE_MAX;
  if (count > OXR_MAX_RANK || (!list && !oxr_is_integer(tensor->dtype))) return -1;
  for (size_t i = 0; i < count; i++)
    integers[i] = list ? list->ints.items[i] : (int64_t)fmin(oxr_tensor_at(tensor, i), 0x1p62);
  return (int)count;
}

static const char *new_name(oxr_rewriter *self, const char *role) {
  const char *name = NULL, *suffix = oxr_format(self->arena, "/%s", role);
  oxr_status status = suffix ? OXR_OK : OXR_NO_MEMORY;
  if (!status) status = oxr_builder_name(self->builder, oxr_anchor_of(self->node), suffix, &name);
  return oxr_goes_on(self, status) ? name : NULL;
}

const char *oxr_emit_tensor(oxr_rewriter *self, const oxr_tensor *tensor) {
  const char *name = tensor ? new_name(self, "constant") : NULL;
  return name && oxr_goes_on(self, oxr_builder_constant(self->builder, name, tensor)) ? name : NULL;
}

const oxr_tensor *oxr_tensor_from(oxr_rewriter *self, oxr_dtype dtype, oxr_shape shape,
                                  const double *numbers) {
  if (!oxr_is_real(dtype)) return NULL;
  oxr_tensor *tensor = oxr_tensor_new(dtype, shape);
  if (!oxr_goes_on(self, oxr_tensor_keep(self->arena, tensor))) return NULL;
  if (numbers) oxr_encode(dtype, tensor->data, 0, tensor->count, numbers);
  return tensor;
}

const char *oxr_emit_number(oxr_rewriter *self, oxr_dtype dtype, double number) {
  return oxr_emit_tensor(self, oxr_tensor_from(self, dtype, (oxr_shape){0}, &number));
}

const char *oxr_emit_integers(oxr_rewriter *self, size_t count, const int64_t *integers) {
  const oxr_tensor *tensor =
      oxr_tensor_from(self, OXR_INT64, (oxr_shape){1, &(int64_t){(int64_t)count}}, NULL);
  if (tensor && count) memcpy(tensor->data, integers, tensor->size);
  return oxr_emit_tensor(self, tensor);
}

static oxr_status add_node(oxr_rewriter *self, const char *op_type, size_t count,
                           const char *const *inputs, const char *output) {
  oxr_node *node;
  OXR_NEW(self->arena, node, 1);
  *node = (oxr_node){
      .name = output, .op_type = op_type, .metadata = self->node->origin->written->metadata};
  for (size_t i = 0; i < count; i++) OXR_PUSH(self->arena, node->inputs, inputs[i]);
  OXR_PUSH(self->arena, node->outputs, output);
  OXR_PUSH(self->arena, self->made, node);
  return OXR_OK;
}

const char *oxr_emit(oxr_rewriter *self, const char *op_type, size_t count,
                     const char *const *inputs) {
  for (size_t i = 0; i < count; i++)
    if (!inputs[i]) return NULL;
  const char *output = oxr_operator_version(op_type, self->opset) ? new_name(self, op_type) : NULL;
  return output && oxr_goes_on(self, add_node(self, op_type, count, inputs, output)) ? output
                                                                                     : NULL;
}

static oxr_status copy_node(oxr_rewriter *self) {
  oxr_node *node;
  OXR_NEW(self->arena, node, 1);
  OXR_TRY(oxr_builder_copy(self->builder, self->node, node));
  for (size_t i = 0; i < node->outputs.count; i++)
    if (!i || *node->outputs.items[i])
      OXR_NEED(self->results[i] = node->outputs.items[i] = new_name(self, node->op_type));
  OXR_PUSH(self->arena, self->made, node);
  return OXR_OK;
}

const char *oxr_emit_again(oxr_rewriter *self) {
  size_t count = self->node->outputs.count;
  return count && count <= OXR_MOST_RESULTS && oxr_goes_on(self, copy_node(self)) ? *self->results
                                                                                  : NULL;
}

static oxr_node *maker_of(const oxr_rewriter *self, const char *term) {
  for (size_t i = self->made.count; term && i-- > 0;)
    OXR_EACH (output, self->made.items[i]->outputs)
      if (*output == term) return self->made.items[i];
  return NULL;
}

const char *oxr_set_operator(oxr_rewriter *self, const char *term, const char *op_type) {
  oxr_node *node = maker_of(self, term);
  if (!node || !oxr_operator_version(op_type, self->opset)) return NULL;
  node->op_type = op_type;
  return term;
}

static oxr_status put_input(oxr_arena *arena, oxr_names *inputs, size_t position,
                            const char *input) {
  while (inputs->count <= position) OXR_PUSH(arena, *inputs, "");
  inputs->items[position] = input;
  while (inputs->count && !*inputs->items[inputs->count - 1]) inputs->count--;
  return OXR_OK;
}

const char *oxr_set_input(oxr_rewriter *self, const char *term, size_t position,
                          const char *input) {
  oxr_node *node = maker_of(self, term);
  return node && input && oxr_goes_on(self, put_input(self->arena, &node->inputs, position, input))
             ? term
             : NULL;
}

static oxr_status put_attribute(oxr_arena *arena, oxr_attributes *attributes, oxr_attribute added) {
  size_t kept = 0;
  OXR_EACH (each, *attributes)
    if (!oxr_equal(each->name, added.name)) attributes->items[kept++] = *each;
  attributes->count = kept;
  if (added.type) OXR_PUSH(arena, *attributes, added);
  return OXR_OK;
}

const char *oxr_set_attribute(oxr_rewriter *self, const char *term, oxr_attribute attribute) {
  oxr_node *node = maker_of(self, term);
  return node && oxr_goes_on(self, put_attribute(self->arena, &node->attributes, attribute)) ? term
                                                                                             : NULL;
}

const char *oxr_set_int(oxr_rewriter *self, const char *term, const char *name, int64_t value) {
  return oxr_set_attribute(self, term,
                           (oxr_attribute){.name = name, .type = OXR_ATTRIBUTE_INT, .i = value});
}

const char *oxr_set_ints(oxr_rewriter *self, const char *term, const char *name, size_t count,
                         const int64_t *values) {
  int64_t *copy = oxr_rewriter_room(self, count, sizeof *copy);
  if (!copy) return NULL;
  memcpy(copy, values, count * sizeof *copy);
  return oxr_set_attribute(
      self, term,
      (oxr_attribute){.name = name, .type = OXR_ATTRIBUTE_INTS, .ints = {copy, count, count}});
}

const char *oxr_set_axes(oxr_rewriter *self, const char *term, size_t count, const int64_t *axes) {
  const oxr_node *node = maker_of(self, term);
  if (!node) return NULL;
  bool is_input =
      self->opset >=
      (oxr_node_is(node, "Squeeze Unsqueeze ReduceSum") ? AXES_INPUT : REDUCTION_AXES_INPUT);
  term =
      oxr_set_input(self, term, 1, is_input && count ? oxr_emit_integers(self, count, axes) : "");
  return is_input || !count ? oxr_set_attribute(self, term, (oxr_attribute){.name = "axes"})
                            : oxr_set_ints(self, term, "axes", count, axes);
}

const char *oxr_emit_cast(oxr_rewriter *self, const char *x, oxr_dtype to) {
  return to ? oxr_set_int(self, OXR_EMIT(self, "Cast", x), "to", to) : NULL;
}

const char *oxr_emit_transpose(oxr_rewriter *self, const char *x, size_t rank,
                               const int64_t *order) {
  for (size_t i = 0; i < rank; i++)
    if (order[i] != (int64_t)i)
      return oxr_set_ints(self, OXR_EMIT(self, "Transpose", x), "perm", rank, order);
  return x;
}

const char *oxr_emit_swap(oxr_rewriter *self, const char *x, size_t rank, int64_t a, int64_t b) {
  int64_t order[OXR_MAX_RANK];
  for (int64_t i = 0; i < (int64_t)rank; i++) order[i] = i == a ? b : i == b ? a : i;
  return oxr_emit_transpose(self, x, rank, order);
}

const char *oxr_emit_slice(oxr_rewriter *self, const char *x, int64_t axis, int64_t start,
                           int64_t end, int64_t stride) {
  if (self->opset < SLICE_INPUTS) {
    const char *y = stride == 1 ? OXR_EMIT(self, "Slice", x) : NULL;
    y = oxr_set_ints(self, oxr_set_ints(self, y, "starts", 1, &start), "ends", 1, &end);
    return oxr_set_ints(self, y, "axes", 1, &axis);
  }
  const char *inputs[5] = {x};
  const int64_t operands[] = {start, end, axis, stride};
  for (size_t i = 0; i < OXR_COUNT(operands); i++) inputs[i + 1] = OXR_INTEGERS(self, operands[i]);
  return oxr_emit(self, "Slice", OXR_COUNT(inputs), inputs);
}

const char *oxr_emit_concat(oxr_rewriter *self, size_t count, const char *const *parts,
                            int64_t axis) {
  return count == 1 ? *parts
                    : oxr_set_int(self, oxr_emit(self, "Concat", count, parts), "axis", axis);
}

const char *oxr_emit_sizes(oxr_rewriter *self, const char *x, int64_t first, int64_t end) {
  return oxr_emit_slice(self, OXR_EMIT(self, "Shape", x), 0, first, end, 1);
}

const char *oxr_emit_along(oxr_rewriter *self, const char *list, int64_t axis, size_t rank) {
  int64_t shape[OXR_MAX_RANK];
  if (axis < 0 || axis >= (int64_t)rank) return NULL;
  size_t count = rank - (size_t)axis;
  for (size_t i = 0; i < count; i++) shape[i] = i ? 1 : -1;
  return count == 1 ? list : OXR_EMIT(self, "Reshape", list, oxr_emit_integers(self, count, shape));
}

static void rename_in(oxr_names *names, const char *term, const char *name) {
  OXR_EACH (each, *names)
    if (*each == term) *each = name;
}

static oxr_status give(oxr_rewriter *self, const char *term, const char *name) {
  if (!maker_of(self, term)) return add_node(self, "Identity", 1, &term, name);
  OXR_EACH (node, self->made) {
    rename_in(&(*node)->inputs, term, name);
    rename_in(&(*node)->outputs, term, name);
  }
  return OXR_OK;
}

oxr_status oxr_commit_rewrite(oxr_rewriter *self, const char *first, bool *is_whole) {
  const oxr_ids *outputs = &self->step->outputs;
  *self->results = first;
  *is_whole = first && outputs->count <= OXR_MOST_RESULTS;
  for (size_t i = 0; *is_whole && i < outputs->count; i++)
    *is_whole = self->results[i] || outputs->items[i] < 0 ||
                !oxr_value_at(self->builder->base, outputs->items[i])->is_live;
  if (self->status || !*is_whole) return self->status;
  for (size_t i = 0; i < outputs->count; i++)
    if (outputs->items[i] >= 0 && self->results[i])
      OXR_TRY(give(self, self->results[i], self->node->outputs.items[i]));
  OXR_EACH (node, self->made) OXR_TRY(oxr_builder_add(self->builder, **node));
  return OXR_OK;
}
