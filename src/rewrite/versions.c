/* The model at another opset or IR version. Only lists that moved between attributes and inputs are
 * converted. Whether the other nodes keep their meaning is for the proof to show. */
#include "graph/opsets.h"
#include "rewrite/forms.h"

enum { COMMON_IR = 10, LAST_OF_COMMON_IR = 22, SPLIT_INPUT = 13, SPLIT_COUNT = 18 };

static const char *convert_split(oxr_rewriter *self) {
  int64_t sizes[OXR_MAX_RANK];
  int count = oxr_given_integers(self, "split", 1, sizes);
  if (count < 0 || self->opset < SPLIT_INPUT) return NULL;
  const char *y = oxr_set_attribute(self, oxr_emit_again(self), (oxr_attribute){.name = "split"});
  y = oxr_set_input(self, y, 1, count ? oxr_emit_integers(self, (size_t)count, sizes) : "");
  return !count && self->opset >= SPLIT_COUNT
             ? oxr_set_int(self, y, "num_outputs", (int64_t)self->node->outputs.count)
             : oxr_set_attribute(self, y, (oxr_attribute){.name = "num_outputs"});
}

const char *oxr_move_to_opset(oxr_rewriter *self) {
  int64_t axes[OXR_MAX_RANK];
  if (self->variant) self->opset = self->variant;
  if (!self->variant || *self->node->domain) return NULL;
  if (oxr_node_is(self->node, "Split")) return convert_split(self);
  int count = oxr_node_is(self->node, "Squeeze Unsqueeze") ||
                      oxr_starts_any_case(self->node->op_type, "reduce")
                  ? oxr_given_integers(self, "axes", 1, axes)
                  : -1;
  if (count < 0) return NULL;
  const char *y = oxr_set_axes(self, oxr_emit_again(self), (size_t)count, axes);
  return count || !oxr_int_attribute(self->node, "noop_with_empty_axes", 0)
             ? oxr_set_attribute(self, y, (oxr_attribute){.name = "noop_with_empty_axes"})
             : y;
}

oxr_status oxr_set_versions(oxr_rewriter *self, oxr_model_proto *proto, bool *applies) {
  int64_t own = oxr_opset_version(&proto->opsets, "");
  oxr_opsets opsets = {0};
  *applies = self->variant ? own != self->variant : proto->ir_version > COMMON_IR;
  OXR_EACH (step, self->builder->base->steps)
    if (self->variant && !*step->node->domain && oxr_operator_version(step->node->op_type, own))
      *applies &= oxr_operator_version(step->node->op_type, self->variant) != 0;
  OXR_EACH (opset, proto->opsets) {
    OXR_PUSH(self->arena, opsets, *opset);
    if (self->variant && !*oxr_domain(opset->domain))
      opsets.items[opsets.count - 1].version = self->variant;
  }
  proto->opsets = opsets;
  proto->ir_version = OXR_MIN(proto->ir_version, COMMON_IR + (self->variant > LAST_OF_COMMON_IR));
  return OXR_OK;
}
