#include "engine/foreign.h"

#include "tensor/tensor_set.h"

static oxr_status run(oxr_compiled *compiled, oxr_arena *arena, const oxr_feeds *feeds,
                      oxr_error *error) {
  const oxr_segment *segment = &compiled->segment;
  oxr_attempt *attempt = &compiled->attempt;
  const oxr_program *program = segment->program;
  const oxr_model *model = program->flat->model;
  oxr_names nodes = {0}, outputs = {0};
  oxr_tensor_set *inputs, *results;
  OXR_TRY(oxr_tensor_set_in(arena, &inputs));
  OXR_TRY(oxr_tensor_set_in(arena, &results));
  OXR_EACH (step, segment->steps)
    OXR_PUSH(arena, nodes, oxr_node_label(program->steps.items[*step].node));
  OXR_EACH (value, segment->wanted) OXR_PUSH(arena, outputs, oxr_value_at(program, *value)->name);
  OXR_EACH (feed, *feeds)
    OXR_TRY(
        oxr_tensor_set_add(inputs, oxr_value_at(program, feed->value)->name, feed->tensor, error));
  OXR_PUSH(arena, nodes, NULL);
  OXR_PUSH(arena, outputs, NULL);
  OXR_NEW(arena, attempt->results, segment->wanted.count);

  oxr_status status = model->compute(model->compute_context, nodes.items, inputs, outputs.items,
                                     results, &attempt->cause);
  if (status == OXR_CANCELLED || status == OXR_NO_MEMORY) return status;
  if (status && oxr_tells_of_shortage(attempt->cause.message))
    return OXR_FAIL(error, OXR_NO_RESOURCES, "%s: %s", model->label, attempt->cause.message);
  attempt->outcome = status ? OXR_FAILED : OXR_RAN;
  if (!status && results->entries.count != segment->wanted.count)
    return OXR_FAIL(error, OXR_INVALID, "%s: its engine gave %zu results instead of %zu",
                    model->label, results->entries.count, segment->wanted.count);
  for (size_t i = 0; !status && i < segment->wanted.count; i++)
    attempt->results[i] = (oxr_tensor *)results->entries.items[i].tensor;
  return OXR_OK;
}

oxr_engine oxr_foreign_engine = {.run = run, .description = "the model's own framework"};
