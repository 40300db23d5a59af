/* What a file says about its tensors. */
#include "rewrite/forms.h"

static bool is_chosen(const oxr_rewriter *self, const char *name) {
  const oxr_program *program = self->builder->base;
  const oxr_step *maker = oxr_producer(program, oxr_map_get(&program->by_name, name));
  OXR_EACH (anchor, self->edit->anchors)
    if (maker && oxr_equal(*anchor, oxr_anchor_of(maker->node))) return true;
  return !self->edit->anchors.count;
}

static void drop_inner(const oxr_rewriter *self, oxr_graph *graph, bool *applies) {
  size_t kept = 0;
  OXR_EACH (info, graph->value_infos)
    if (!is_chosen(self, info->name)) graph->value_infos.items[kept++] = *info;
  *applies |= kept < graph->value_infos.count;
  graph->value_infos.count = kept;
  OXR_EACH (node, graph->nodes)
    for (size_t i = 0; oxr_subgraph(node, i); i++) drop_inner(self, oxr_subgraph(node, i), applies);
}

/* An output keeps the sizes and names that the run bears out. If that is all of them, the names
 * are what was wrong. */
static oxr_status correct_output(const oxr_rewriter *self, oxr_value_info *output, bool *applies) {
  const oxr_sighting *seen = oxr_sighting_of(self->facts->sightings, output->name);
  const oxr_tensor_type *declared = output->type ? output->type->tensor : NULL;
  oxr_declared_shape *shape;
  if (!seen || !declared) return OXR_OK;
  bool has_rank = declared->shape && declared->shape->dims.count == seen->shape.rank,
       is_wrong = !has_rank || declared->dtype != seen->dtype;
  OXR_NEW(self->arena, shape, 1);
  for (size_t i = 0; i < seen->shape.rank; i++) {
    const oxr_dim *old = has_rank ? &declared->shape->dims.items[i] : NULL;
    const oxr_dim exact = {{.present = OXR_DIM_HAS_SIZE}, seen->shape.dims[i]};
    bool holds = old && (!oxr_dim_is_fixed(old) || old->size == exact.size);
    is_wrong |= !holds;
    OXR_PUSH(self->arena, shape->dims,
             holds                    ? *old
             : self->facts->is_static ? exact
                                      : (oxr_dim){0});
  }
  for (size_t i = 0; !is_wrong && self->edit->anchors.count && i < shape->dims.count; i++) {
    *applies |= !oxr_blank(shape->dims.items[i].symbol);
    if (!oxr_dim_is_fixed(&shape->dims.items[i])) shape->dims.items[i] = (oxr_dim){0};
  }
  *applies |= is_wrong;
  OXR_TRY(oxr_builder_redeclare(self->builder, output, output->name, seen->dtype));
  output->type->tensor->shape = shape;
  return OXR_OK;
}

oxr_status oxr_correct_declarations(oxr_rewriter *self, oxr_model_proto *proto, bool *applies) {
  oxr_value_infos outputs = {0};
  drop_inner(self, proto->graph, applies);
  OXR_EACH (output, proto->graph->outputs) {
    OXR_PUSH(self->arena, outputs, *output);
    if (is_chosen(self, output->name))
      OXR_TRY(correct_output(self, &outputs.items[outputs.count - 1], applies));
  }
  proto->graph->outputs = outputs;
  return OXR_OK;
}

/* Building a model has done all that is needed. */
oxr_status oxr_tidy_file(oxr_rewriter *self, oxr_model_proto *proto, bool *applies) {
  (void)self;
  *applies = proto->graph->nodes.count > 0;
  return OXR_OK;
}
