#include "data/windows.h"

#include "graph/inference.h"
#include "graph/shape_rules.h"

static const char WINDOWS[] = "Conv ConvInteger QLinearConv AveragePool LpPool MaxPool";

static const oxr_declared_shape *operand_shape(const oxr_index *index, const oxr_site *site,
                                               size_t position) {
  int symbol = position < site->node->inputs.count ? site->inputs.items[position] : -1;
  const oxr_tensor_type *type =
      symbol < 0 ? NULL : oxr_declared_tensor(index->symbols.items[symbol].type);
  return type ? type->shape : NULL;
}

static int64_t size_at(const oxr_declared_shape *shape, size_t axis) {
  return shape && axis < shape->dims.count && oxr_dim_is_fixed(&shape->dims.items[axis])
             ? shape->dims.items[axis].size
             : -1;
}

static oxr_status examine(oxr_arena *arena, const oxr_program *program, const oxr_feeds *feeds,
                          bool *fit) {
  oxr_segment whole;
  oxr_model_proto proto;
  oxr_feeds inputs;
  oxr_index index;
  OXR_TRY(oxr_whole_segment(arena, program, feeds, &whole));
  whole.sized = true;
  OXR_TRY(oxr_segment_model(arena, &whole, OXR_TO_RUN, &proto, &inputs));
  OXR_TRY(oxr_index_proto(arena, program->flat->model, &proto, &index));
  OXR_TRY(oxr_infer_types(arena, &index));
  OXR_EACH (site, index.sites) {
    if (site->scope || !oxr_node_is(site->node, WINDOWS)) continue;
    const oxr_declared_shape *input = operand_shape(&index, site, 0),
                             *weight = operand_shape(
                                 &index, site, oxr_node_is(site->node, "QLinearConv") ? 3 : 1);
    for (size_t axis = 2; input && axis < input->dims.count; axis++)
      *fit &= !oxr_window_overhangs(site->node, (int)axis - 2, (int)input->dims.count - 2,
                                    size_at(input, axis), size_at(weight, axis));
  }
  return OXR_OK;
}

oxr_status oxr_windows_fit(const oxr_program *program, const oxr_feeds *feeds, bool *fit) {
  bool has_window = false;
  OXR_EACH (step, program->steps) has_window |= oxr_node_is(step->node, WINDOWS);
  *fit = true;
  oxr_arena arena = {0};
  oxr_status status = has_window ? examine(&arena, program, feeds, fit) : OXR_OK;
  oxr_arena_free(&arena);
  return status;
}
