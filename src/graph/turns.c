#include "graph/turns.h"

enum { FIRST_UNBATCHED_SCAN = 9 };

static bool suits(const oxr_node *node, const oxr_graph *body, size_t inputs, size_t outputs) {
  /* A graph that was passed to a function may be shared by several nodes. */
  OXR_EACH (inner, body->nodes) {
    const oxr_origin *origin = inner->origin;
    while (origin->inside && !origin->subgraph) origin = origin->inside;
    if (origin->inside != node->origin) return false;
  }
  OXR_EACH (input, body->inputs)
    OXR_EACH (weight, body->initializers)
      if (oxr_equal(input->name, weight->name)) return false;
  return body->inputs.count == inputs && body->outputs.count == outputs;
}

static const oxr_graph *body_named(const oxr_node *node, const char *name) {
  const oxr_attribute *attribute = oxr_find_attribute(&node->attributes, name);
  return attribute ? attribute->g : NULL;
}

bool oxr_read_body_form(const oxr_flat_model *flat, const oxr_node *node, oxr_body_form *form) {
  size_t inputs = node->inputs.count, outputs = node->outputs.count;
  *form = (oxr_body_form){0};
  if (!oxr_blank(node->domain) || !oxr_node_is(node, "If Loop Scan")) return false;
  if (oxr_node_is(node, "If")) {
    const oxr_graph *yes = body_named(node, "then_branch"), *no = body_named(node, "else_branch");
    return inputs == 1 && yes && no && !oxr_subgraph(node, 2) && suits(node, yes, 0, outputs) &&
           suits(node, no, 0, outputs);
  }
  int64_t scanned = oxr_int_attribute(node, "num_scan_inputs", 0);
  if (oxr_node_is(node, "Loop") && inputs >= 2)
    *form = (oxr_body_form){2, 1, inputs - 2};
  else if (oxr_node_is(node, "Scan") && scanned > 0 && (size_t)scanned <= inputs &&
           oxr_opset_version(&flat->opsets, "") >= FIRST_UNBATCHED_SCAN)
    form->states = inputs - (size_t)scanned;
  else
    return false;
  const oxr_graph *body = body_named(node, "body");
  return body && !oxr_subgraph(node, 1) && outputs >= form->states &&
         suits(node, body, inputs, form->first_result + outputs);
}

static double number_in(const oxr_tensor *tensor, double absent) {
  return tensor && tensor->count && oxr_is_real(tensor->dtype) ? oxr_tensor_at(tensor, 0) : absent;
}

size_t oxr_chosen_body(const oxr_node *node, const oxr_tensor *const *operands) {
  if (!oxr_node_is(node, "If")) return 0;
  return oxr_subgraph(node, 0) !=
         body_named(node, number_in(operands[0], 0) != 0 ? "then_branch" : "else_branch");
}

static oxr_body_form form_of(const oxr_turns *self) {
  oxr_body_form form;
  oxr_read_body_form(self->outer->flat, self->step->node, &form);
  return form;
}

static int64_t listed(const oxr_node *node, const char *name, size_t position) {
  const oxr_attribute *list = oxr_find_attribute(&node->attributes, name);
  return list && position < list->ints.count ? list->ints.items[position] : 0;
}

/* Returns the axis along which a Scan reads its operand, or -1 if there is no such axis. */
static int64_t scan_axis(const oxr_turns *self, size_t position, size_t states) {
  const oxr_tensor *whole = self->operands[position];
  int64_t rank = whole ? (int64_t)whole->rank : 0,
          axis = listed(self->step->node, "scan_input_axes", position - states);
  return axis < -rank || axis >= rank ? -1 : axis < 0 ? axis + rank : axis;
}

bool oxr_has_turn(const oxr_turns *self, oxr_tensor *const *last) {
  if (oxr_node_is(self->step->node, "If")) return !self->count;
  if (oxr_node_is(self->step->node, "Scan")) {
    size_t states = form_of(self).states;
    int64_t axis = scan_axis(self, states, states);
    return axis < 0 || (int64_t)self->count < self->operands[states]->dims[axis];
  }
  /* Like ONNX Runtime, this heeds the body's condition even if the node has none. */
  const oxr_tensor *condition =
      self->count ? last[self->body->outputs.items[0]] : self->operands[1];
  return (double)self->count < number_in(self->operands[0], (double)INT64_MAX) &&
         number_in(condition, 1) != 0;
}

/* Makes a Loop's counter or condition, of the rank that the body declares. */
static oxr_status make_scalar(oxr_arena *arena, const oxr_turns *self, size_t position,
                              const oxr_tensor **tensor) {
  const oxr_tensor_type *type =
      oxr_declared_tensor(oxr_value_at(self->body, self->body->inputs.items[position])->declared);
  oxr_shape shape = {type && type->shape && type->shape->dims.count, (const int64_t[]){1}};
  oxr_tensor *scalar = oxr_tensor_new(position ? OXR_BOOL : OXR_INT64, shape);
  OXR_TRY(oxr_tensor_keep(arena, scalar));
  oxr_encode(scalar->dtype, scalar->data, 0, 1, &(double){position ? 1 : (double)self->count});
  *tensor = scalar;
  return OXR_OK;
}

static oxr_status slice_operand(oxr_arena *arena, const oxr_turns *self, size_t position,
                                size_t states, const oxr_tensor **tensor) {
  const oxr_tensor *whole = self->operands[position];
  int64_t axis = scan_axis(self, position, states);
  if (axis < 0 || (int64_t)self->count >= whole->dims[axis] || !oxr_is_real(whole->dtype) ||
      oxr_dtype_of(whole->dtype)->bits < 8)
    return OXR_OK;
  size_t index = listed(self->step->node, "scan_input_directions", position - states)
                     ? (size_t)whole->dims[axis] - 1 - self->count
                     : self->count;
  oxr_tensor *slice = oxr_tensor_slice(whole, (size_t)axis, index);
  *tensor = slice;
  return oxr_tensor_keep(arena, slice);
}

oxr_status oxr_feed_turn(oxr_arena *arena, oxr_turns *self, oxr_tensor *const *last,
                         oxr_feeds *feeds, bool *complete) {
  const oxr_program *body = self->body;
  oxr_body_form form = form_of(self);
  *feeds = (oxr_feeds){0};
  for (size_t i = 0; i < body->inputs.count; i++) {
    oxr_feed feed = {body->inputs.items[i]};
    if (i < form.first_state) {
      OXR_TRY(make_scalar(arena, self, i, &feed.tensor));
    } else if (i - form.first_state >= form.states) {
      OXR_TRY(slice_operand(arena, self, i, form.states, &feed.tensor));
    } else {
      feed.tensor = self->count
                        ? last[body->outputs.items[form.first_result + i - form.first_state]]
                        : self->operands[i];
      if (feed.tensor) OXR_TRY(oxr_tensor_keep(arena, oxr_tensor_retain(feed.tensor)));
    }
    OXR_PUSH(arena, *feeds, feed);
  }
  OXR_EACH (capture, body->captures) {
    int outside = oxr_map_get(&self->outer->by_name, oxr_value_at(body, *capture)->name);
    OXR_PUSH(arena, *feeds,
             (oxr_feed){*capture, self->operands[oxr_ids_find(&self->step->inputs, outside)]});
  }
  OXR_EACH (feed, *feeds) *complete &= feed->tensor != NULL;
  self->count++;
  return OXR_OK;
}
