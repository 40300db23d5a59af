/* The shapes of operators that move elements, and the values of the small vectors that they build
 * shapes from. */
#include "graph/shape_rules.h"

static oxr_lengths vector_shape(oxr_length length) { return (oxr_lengths){true, 1, {length}}; }

static void copy(const oxr_operation *operation, oxr_knowledge *output) {
  output->shape = oxr_known_input(operation, 0)->shape;
  if (output->dtype != OXR_BOOL) output->values = oxr_known_input(operation, 0)->values;
}

static int clamp_axis(int64_t axis, int rank) {
  return (int)(axis < -rank ? 0 : axis < 0 ? axis + rank : OXR_MIN(axis, rank));
}

static void shape_of(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_lengths *shape = &oxr_known_input(operation, 0)->shape;
  output->values = oxr_open_lengths(0);
  oxr_push_lengths(&output->values, shape,
                   clamp_axis(oxr_int_attribute(operation->node, "start", 0), shape->count),
                   clamp_axis(oxr_int_attribute(operation->node, "end", INT64_MAX), shape->count));
  output->shape = vector_shape(oxr_number(shape->known ? output->values.count : OXR_OPEN));
}

static oxr_length product(const oxr_lengths *shape, int first, int end) {
  oxr_length total = oxr_number(shape->known ? 1 : OXR_OPEN);
  for (int i = first; i < end; i++) total = oxr_multiply_lengths(total, shape->at[i]);
  return total;
}

static void size_of(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_lengths *shape = &oxr_known_input(operation, 0)->shape;
  output->shape = oxr_open_lengths(0);
  output->values = vector_shape(product(shape, 0, shape->count));
}

static void flatten(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_lengths *shape = &oxr_known_input(operation, 0)->shape;
  int axis = clamp_axis(oxr_int_attribute(operation->node, "axis", 1), shape->count);
  output->shape =
      (oxr_lengths){true, 2, {product(shape, 0, axis), product(shape, axis, shape->count)}};
}

/* Returns the length that -1 stands for in a Reshape. Symbols that are on both sides cancel. */
static oxr_length remaining_length(oxr_lengths source, oxr_lengths target, int axis) {
  target.at[axis] = oxr_number(1);
  for (int i = 0; i < source.count; i++)
    for (int k = 0; k < target.count; k++)
      if (oxr_same_length(source.at[i], target.at[k])) source.at[i] = target.at[k] = oxr_number(1);
  oxr_length numbers = oxr_number(1), rest = oxr_number(source.known ? 1 : OXR_OPEN),
             divisor = product(&target, 0, target.count);
  for (int i = 0; i < source.count; i++) {
    oxr_length *part = oxr_is_number(source.at[i]) ? &numbers : &rest;
    *part = oxr_multiply_lengths(*part, source.at[i]);
  }
  if (!oxr_is_number(numbers) || divisor.size <= 0 || numbers.size % divisor.size)
    return oxr_number(OXR_OPEN);
  return oxr_multiply_lengths(rest, oxr_number(numbers.size / divisor.size));
}

static void reshape(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_knowledge *input = oxr_known_input(operation, 0);
  oxr_lengths *shape = &output->shape;
  *shape = oxr_list_argument(operation, "shape", 1);
  for (int i = 0; i < shape->count && !oxr_int_attribute(operation->node, "allowzero", 0); i++)
    if (!shape->at[i].size)
      shape->at[i] = i < input->shape.count ? input->shape.at[i] : oxr_number(OXR_OPEN);
  for (int i = 0; i < shape->count; i++)
    if (shape->at[i].size == -1) shape->at[i] = remaining_length(input->shape, *shape, i);
  output->values = input->values;
}

static void squeeze(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_knowledge *input = oxr_known_input(operation, 0);
  oxr_lengths axes = oxr_list_argument(operation, "axes", 1);
  bool marked[OXR_MOST_LENGTHS] = {0};
  if (!input->shape.known || !oxr_mark_axes(&axes, input->shape.count, marked)) return;
  output->shape = oxr_open_lengths(0);
  for (int i = 0; i < input->shape.count; i++) {
    oxr_length length = input->shape.at[i];
    if (!axes.count && !oxr_is_number(length)) output->shape = (oxr_lengths){0};
    if (axes.count ? !marked[i] : length.size != 1) oxr_push_length(&output->shape, length);
  }
  output->values = input->values;
}

static void unsqueeze(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_knowledge *input = oxr_known_input(operation, 0);
  oxr_lengths axes = oxr_list_argument(operation, "axes", 1);
  bool marked[OXR_MOST_LENGTHS] = {0};
  if (!input->shape.known || !axes.known) return;
  output->shape = oxr_open_lengths(input->shape.count + axes.count);
  if (!oxr_mark_axes(&axes, output->shape.count, marked)) return;
  for (int i = 0, next = 0; i < output->shape.count; i++)
    output->shape.at[i] = marked[i] ? oxr_number(1) : input->shape.at[next++];
  output->values = input->values;
}

static void transpose(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_lengths *shape = &oxr_known_input(operation, 0)->shape;
  oxr_lengths order = oxr_list_argument(operation, "perm", SIZE_MAX);
  output->shape = oxr_open_lengths(order.count ? order.count : shape->known ? shape->count : -1);
  for (int i = 0; i < output->shape.count; i++) {
    int axis = oxr_axis_of(shape, order.count ? order.at[i].size : -1 - i);
    if (axis >= 0) output->shape.at[i] = shape->at[axis];
  }
}

static void concatenate(const oxr_operation *operation, oxr_knowledge *output) {
  oxr_lengths *shape = &output->shape;
  size_t count = operation->node->inputs.count;
  for (size_t i = 0; i < count && !shape->known; i++) *shape = oxr_known_input(operation, i)->shape;
  int axis = oxr_axis_of(shape, oxr_int_attribute(operation->node, "axis", 1));
  if (axis < 0) return;
  shape->at[axis] = oxr_number(0);
  output->values = oxr_open_lengths(0);
  for (size_t i = 0; i < count; i++) {
    const oxr_knowledge *part = oxr_known_input(operation, i);
    bool fits = part->shape.count == shape->count;
    for (int k = 0; fits && k < shape->count; k++)
      if (k != axis && !oxr_is_number(shape->at[k]) && !shape->at[k].symbol)
        shape->at[k] = part->shape.at[k];
    shape->at[axis] =
        oxr_add_lengths(shape->at[axis], fits ? part->shape.at[axis] : oxr_number(OXR_OPEN));
    oxr_push_lengths(&output->values, &part->values, 0, part->values.count);
  }
}

static void split(const oxr_operation *operation, oxr_knowledge *output) {
  output->shape = oxr_known_input(operation, 0)->shape;
  int axis = oxr_axis_of(&output->shape, oxr_int_attribute(operation->node, "axis", 0));
  if (axis < 0) return;
  oxr_lengths sizes = oxr_list_argument(operation, "split", 1);
  int64_t total = output->shape.at[axis].size, parts = (int64_t)operation->node->outputs.count,
          slot = (int64_t)operation->slot, each = total / parts + (total % parts > 0);
  if (slot < sizes.count)
    output->shape.at[axis] = sizes.at[slot];
  else if (sizes.known && total >= 0 && total <= INT32_MAX)
    output->shape.at[axis] = oxr_number(OXR_MIN(each, total - each * slot));
  else
    output->shape.at[axis] = oxr_number(OXR_OPEN);
}

/* Returns how many steps lead from `start` to before `end`. */
static oxr_length step_count(oxr_length start, oxr_length end, int64_t step) {
  oxr_length distance = oxr_add_lengths(end, oxr_multiply_lengths(start, oxr_number(-1)));
  if (!oxr_is_number(distance) || step == OXR_OPEN || !step)
    return step == 1 ? distance : oxr_number(OXR_OPEN);
  if (!distance.size || (distance.size < 0) != (step < 0)) return oxr_number(0);
  return oxr_number(distance.size / step + (distance.size % step != 0));
}

static int64_t clamp_index(int64_t index, int64_t size, int64_t lowest, int64_t highest) {
  index += index < 0 ? size : 0;
  return OXR_MAX(OXR_MIN(index, highest), lowest);
}

static void slice(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_knowledge *input = oxr_known_input(operation, 0);
  oxr_lengths starts = oxr_list_argument(operation, "starts", 1),
              ends = oxr_list_argument(operation, "ends", 2),
              axes = oxr_list_argument(operation, "axes", 3),
              steps = oxr_list_argument(operation, "steps", 4);
  bool marked[OXR_MOST_LENGTHS] = {0};
  for (int i = axes.count ? starts.count : 0; i < starts.count; i++)
    oxr_push_length(&axes, oxr_number(i));
  if (!input->shape.known) return;
  output->shape = oxr_open_lengths(input->shape.count);
  if (!axes.count || !oxr_mark_axes(&axes, input->shape.count, marked)) return;
  for (int i = 0; i < input->shape.count; i++)
    if (!marked[i]) output->shape.at[i] = input->shape.at[i];
  for (int i = 0; i < axes.count && i < starts.count && i < ends.count && steps.known; i++) {
    int axis = oxr_axis_of(&input->shape, axes.at[i].size);
    int64_t size = input->shape.at[axis].size, start = starts.at[i].size, end = ends.at[i].size,
            step = i < steps.count ? steps.at[i].size : 1;
    if (!start && step == 1 && end >= INT32_MAX) output->shape.at[axis] = input->shape.at[axis];
    /* A table of positions that is cut to a free length is taken to be long enough. */
    if (!start && step == 1 && ends.at[i].symbol) output->shape.at[axis] = ends.at[i];
    if (size < 1 || start == OXR_OPEN || end == OXR_OPEN) continue;
    start = clamp_index(start, size, 0, size - (step < 0));
    end = clamp_index(end, size, -(step < 0), size - (step < 0));
    output->shape.at[axis] = step_count(oxr_number(start), oxr_number(end), step);
    if (size != input->values.count) continue;
    output->values = oxr_open_lengths(output->shape.at[axis].size);
    for (int k = 0; k < output->values.count; k++)
      output->values.at[k] = input->values.at[start + k * step];
  }
}

static void gather(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_knowledge *data = oxr_known_input(operation, 0),
                      *indices = oxr_known_input(operation, 1);
  int axis = oxr_axis_of(&data->shape, oxr_int_attribute(operation->node, "axis", 0));
  if (axis < 0) return;
  output->shape = oxr_open_lengths(0);
  oxr_push_lengths(&output->shape, &data->shape, 0, axis);
  oxr_push_lengths(&output->shape, &indices->shape, 0, indices->shape.count);
  oxr_push_lengths(&output->shape, &data->shape, axis + 1, data->shape.count);
  if (data->values.known) output->values = indices->values;
  for (int i = 0; i < output->values.count; i++) {
    int position = oxr_axis_of(&data->values, indices->values.at[i].size);
    output->values.at[i] = position < 0 ? oxr_number(OXR_OPEN) : data->values.at[position];
  }
}

static void gather_elements(const oxr_operation *operation, oxr_knowledge *output) {
  output->shape = oxr_known_input(operation, 1)->shape;
}

static void gather_nd(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_lengths *data = &oxr_known_input(operation, 0)->shape,
                    *indices = &oxr_known_input(operation, 1)->shape;
  if (!indices->count) return;
  int64_t used = oxr_add_lengths(indices->at[indices->count - 1],
                                 oxr_number(oxr_int_attribute(operation->node, "batch_dims", 0)))
                     .size;
  if (used < 0 || used > data->count) return;
  output->shape = oxr_open_lengths(0);
  oxr_push_lengths(&output->shape, indices, 0, indices->count - 1);
  oxr_push_lengths(&output->shape, data, (int)used, data->count);
}

static void constant_of_shape(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_attribute *value = oxr_find_attribute(&operation->node->attributes, "value");
  output->shape = oxr_known_input(operation, 0)->values;
  output->dtype = value && value->t ? (oxr_dtype)value->t->dtype : OXR_FLOAT32;
  if (output->dtype != OXR_INT64 || value->t->raw_data.size != sizeof(int64_t)) return;
  output->values = oxr_open_lengths(output->shape.count == 1 ? output->shape.at[0].size : -1);
  for (int i = 0; i < output->values.count; i++)
    output->values.at[i] = oxr_number((int64_t)oxr_load_bits(value->t->raw_data.data, 64, 0));
}

static void range(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_lengths *start = &oxr_known_input(operation, 0)->values,
                    *end = &oxr_known_input(operation, 1)->values,
                    *step = &oxr_known_input(operation, 2)->values;
  output->shape = oxr_open_lengths(1);
  if (start->count && end->count && step->count)
    output->shape.at[0] = step_count(start->at[0], end->at[0], step->at[0].size);
}

static void tile(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_lengths *shape = &oxr_known_input(operation, 0)->shape,
                    *repeats = &oxr_known_input(operation, 1)->values;
  output->shape = oxr_open_lengths(shape->known ? shape->count : -1);
  for (int i = 0; i < shape->count && repeats->count == shape->count; i++)
    output->shape.at[i] = oxr_multiply_lengths(shape->at[i], repeats->at[i]);
}

static void pad(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_lengths *shape = &oxr_known_input(operation, 0)->shape;
  oxr_lengths pads = oxr_list_argument(operation, "pads", 1);
  output->shape = oxr_open_lengths(shape->known ? shape->count : -1);
  if (pads.count != 2 * shape->count || oxr_has_input(operation, 3)) return;
  for (int i = 0; i < shape->count; i++)
    output->shape.at[i] =
        oxr_add_lengths(shape->at[i], oxr_add_lengths(pads.at[i], pads.at[i + shape->count]));
}

static void resize(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_attributes *attributes = &operation->node->attributes;
  const oxr_lengths *shape = &oxr_known_input(operation, 0)->shape,
                    *sizes = &oxr_known_input(operation, 3)->values;
  bool exact = sizes->count && !oxr_find_attribute(attributes, "axes") &&
               !oxr_find_attribute(attributes, "keep_aspect_ratio_policy");
  output->shape = exact ? *sizes : oxr_open_lengths(shape->known ? shape->count : -1);
}

static void non_zero(const oxr_operation *operation, oxr_knowledge *output) {
  const oxr_lengths *shape = &oxr_known_input(operation, 0)->shape;
  output->shape = oxr_open_lengths(2);
  if (shape->count) output->shape.at[0] = oxr_number(shape->count);
}

const oxr_shape_rule oxr_moving_rules[] = {{"Identity Cast", copy},
                                           {"Shape", shape_of},
                                           {"Size", size_of},
                                           {"Flatten", flatten},
                                           {"Reshape", reshape},
                                           {"Squeeze", squeeze},
                                           {"Unsqueeze", unsqueeze},
                                           {"Transpose", transpose},
                                           {"Concat", concatenate},
                                           {"Split", split},
                                           {"Slice", slice},
                                           {"Gather", gather},
                                           {"GatherElements", gather_elements},
                                           {"GatherND", gather_nd},
                                           {"ConstantOfShape", constant_of_shape},
                                           {"Range", range},
                                           {"Tile", tile},
                                           {"Pad", pad},
                                           {"Resize", resize},
                                           {"NonZero", non_zero},
                                           {0}};
