/* Nodes that say something else than their author meant. */
#include "graph/stale_casts.h"
#include "rewrite/forms.h"

const char *oxr_retype_cast(oxr_rewriter *self) {
  oxr_stale_casts casts;
  if (!oxr_goes_on(self, oxr_find_stale_casts(self->arena, self->builder->base, &casts)))
    return NULL;
  OXR_EACH (cast, casts)
    if (cast->node == self->node)
      return oxr_set_int(self, oxr_emit_again(self), "to", cast->wanted);
  return NULL;
}

const char *oxr_switch_dropout_off(oxr_rewriter *self) {
  return oxr_set_input(self, oxr_emit_again(self), 2, "");
}

const char *oxr_name_squeezed_axes(oxr_rewriter *self) {
  const oxr_fact x = oxr_input_fact(self, 0);
  int64_t axes[OXR_MAX_RANK];
  size_t count = 0;
  if (!x.seen) return NULL;
  for (int axis = 0; axis < x.rank; axis++)
    if (x.seen[axis] == 1) axes[count++] = axis;
  return count ? oxr_set_axes(self, oxr_emit_again(self), count, axes) : oxr_input_at(self, 0);
}

static const char *emit_size(oxr_rewriter *self, const oxr_size_rule *rule) {
  const char *size = oxr_emit_sizes(self, rule->tensor, rule->axis, rule->axis + 1);
  if (rule->number != 1) size = OXR_EMIT(self, "Mul", size, OXR_INTEGERS(self, rule->number));
  return rule->divisor == 1 ? size : OXR_EMIT(self, "Div", size, OXR_INTEGERS(self, rule->divisor));
}

const char *oxr_thaw_shape(oxr_rewriter *self) {
  const oxr_tensor *old = oxr_input_fact(self, 1).value;
  size_t rank = self->edit->shape.count;
  int64_t numbers[OXR_MAX_RANK];
  const char *parts[OXR_MAX_RANK];
  bool is_constant = old != NULL;
  if (!rank || (old && old->count != rank)) return NULL;
  for (size_t i = 0; i < rank; i++) {
    const oxr_size_rule *rule = &self->edit->shape.items[i];
    numbers[i] = rule->is_kept && old ? (int64_t)oxr_tensor_at(old, i) : rule->number;
    is_constant &= !rule->tensor;
    parts[i] = rule->tensor ? emit_size(self, rule)
               : rule->is_kept && !old
                   ? oxr_emit_slice(self, oxr_input_at(self, 1), 0, (int64_t)i, (int64_t)i + 1, 1)
                   : OXR_INTEGERS(self, numbers[i]);
  }
  const char *shape =
      is_constant ? oxr_emit_integers(self, rank, numbers) : oxr_emit_concat(self, rank, parts, 0);
  return oxr_set_input(self, oxr_emit_again(self), 1, shape);
}
