/* Inputs of other sizes, and comparing two runs of one model. */
#include "jobs/check/sizes.h"

bool oxr_is_batch(const oxr_checker *checker, const oxr_free_dim *dim) {
  /* A single letter could also count the nodes of a graph. It is a batch only if it is the first
   * axis, and no other, of every input with several axes. */
  bool leads_all = oxr_among(dim->name, "N n B b bs");
  OXR_EACH (feed, checker->inputs.feeds) {
    const oxr_tensor_type *type =
        oxr_declared_tensor(oxr_value_at(checker->program, feed->value)->declared);
    for (size_t i = 0;
         type && type->shape && type->shape->dims.count > 1 && i < type->shape->dims.count; i++)
      leads_all &= oxr_equal(type->shape->dims.items[i].symbol, dim->name) == (i == 0);
  }
  return leads_all || oxr_mentions(dim->name, "batch");
}

oxr_status oxr_make_inputs(const oxr_checker *checker, oxr_arena *arena, const oxr_free_dims *dims,
                           int64_t draw, oxr_input_search *inputs) {
  return oxr_resize_inputs(arena, checker->job, &checker->inputs, dims, draw, inputs);
}

oxr_status oxr_take_range(oxr_arena *arena, const oxr_tensor *tensor, size_t axis, size_t first,
                          size_t count, const oxr_tensor **range) {
  *range = NULL;
  if (!oxr_is_real(tensor->dtype) || oxr_dtype_of(tensor->dtype)->bits < 8) return OXR_OK;
  int64_t dims[OXR_MAX_RANK];
  size_t inner = oxr_packed_size(tensor->dtype, 1), length = (size_t)tensor->dims[axis];
  memcpy(dims, tensor->dims, tensor->rank * sizeof *dims);
  dims[axis] = (int64_t)count;
  for (size_t i = axis + 1; i < tensor->rank; i++) inner *= (size_t)dims[i];
  oxr_tensor *part = oxr_tensor_new(tensor->dtype, (oxr_shape){tensor->rank, dims});
  OXR_TRY(oxr_tensor_keep(arena, part));
  for (size_t outer = 0; outer * count * inner < part->size; outer++)
    memcpy(part->data + outer * count * inner, tensor->data + (outer * length + first) * inner,
           count * inner);
  *range = part;
  return OXR_OK;
}

static oxr_status watch_all(const oxr_feeds *feeds, oxr_execution *run) {
  OXR_EACH (feed, *feeds) oxr_execution_give(run, feed->value, feed->tensor);
  OXR_EACH (value, run->program->values)
    run->watched[value - run->program->values.items] =
        value->is_live && value->producer >= 0 && !value->is_fixed;
  OXR_TRY(oxr_execution_start(run));
  return oxr_execution_finish(run);
}

oxr_status oxr_watch_all(const oxr_checker *checker, const oxr_feeds *feeds,
                         oxr_status (*observe)(void *, int, const oxr_tensor *), void *context) {
  oxr_arena scratch = {0};
  oxr_execution *run;
  oxr_status status = oxr_execution_new(&scratch, checker->job, checker->program, &run);
  if (!status) {
    run->stage = "tracing a difference";
    run->observe = observe;
    run->context = context;
    status = watch_all(feeds, run);
  }
  oxr_arena_free(&scratch);
  return status;
}

oxr_status oxr_trace_difference(oxr_arena *arena, const oxr_program *program,
                                const oxr_agreement *agreements, int output,
                                const oxr_step **origin) {
  bool *leads_there;
  OXR_NEW(arena, leads_there, program->values.count);
  leads_there[output] = true;
  *origin = oxr_producer(program, output);
  for (size_t i = program->steps.count; i-- > 0;) {
    const oxr_step *step = &program->steps.items[i];
    OXR_EACH (result, step->outputs) {
      if (*result < 0 || !leads_there[*result] || agreements[*result] == OXR_ALIKE) continue;
      if (agreements[*result] == OXR_UNLIKE) *origin = step;
      if (oxr_node_is(step->node, "Shape Size")) continue;
      OXR_EACH (input, step->inputs)
        if (*input >= 0) leads_there[*input] = true;
    }
  }
  return OXR_OK;
}
