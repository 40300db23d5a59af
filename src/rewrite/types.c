/* Computes a node in a wider type. Neighbours that are both widened pass the wide tensor on. */
#include "rewrite/forms.h"

static oxr_status remember(oxr_rewriter *self, const char *name, const char *wide) {
  OXR_PUSH(self->arena, self->wide, wide);
  return oxr_map_put(self->arena, &self->wide_names, name, (int)self->wide.count - 1);
}

static const char *wide_input(oxr_rewriter *self, size_t position, oxr_dtype to) {
  const char *name = oxr_input_at(self, position);
  const oxr_tensor *constant = oxr_input_fact(self, position).value;
  int known = oxr_map_get(&self->wide_names, name);
  if (known >= 0) return self->wide.items[known];
  if (!constant) return oxr_emit_cast(self, name, to);
  oxr_tensor *wide = oxr_tensor_new(to, oxr_shape_of(constant));
  if (!oxr_goes_on(self, oxr_tensor_keep(self->arena, wide))) return NULL;
  for (size_t first = 0; first < wide->count; first += OXR_BLOCK) {
    double numbers[OXR_BLOCK];
    size_t count = OXR_MIN(wide->count - first, OXR_BLOCK);
    oxr_decode(constant->dtype, constant->data, first, count, numbers);
    oxr_encode(to, wide->data, first, count, numbers);
  }
  return oxr_emit_tensor(self, wide);
}

static const char *widen(oxr_rewriter *self, oxr_dtype from, oxr_dtype to) {
  bool is_cast = oxr_node_is(self->node, "Cast"), reads_it = false;
  if (oxr_subgraph(self->node, 0) || oxr_node_is(self->node, "BitCast")) return NULL;
  const char *y = oxr_emit_again(self);
  for (size_t i = 0; i < self->node->inputs.count; i++) {
    if (oxr_input_fact(self, i).dtype != from) continue;
    reads_it = true;
    y = oxr_set_input(self, y, i, wide_input(self, i, to));
  }
  if (is_cast && oxr_int_attribute(self->node, "to", 0) == from)
    y = oxr_set_int(self, y, "to", to);
  else if (!reads_it)
    return NULL;
  for (size_t i = 0; y && i < self->node->outputs.count; i++) {
    if (oxr_output_fact(self, i).dtype != from) continue;
    if (!oxr_goes_on(self, remember(self, self->node->outputs.items[i], self->results[i])))
      return NULL;
    self->results[i] = oxr_emit_cast(self, self->results[i], from);
  }
  return y ? *self->results : NULL;
}

/* Whether `to` holds every number of `from`. */
static bool holds(oxr_dtype to, oxr_dtype from) {
  const oxr_dtype_facts *wide = oxr_dtype_of(to), *narrow = oxr_dtype_of(from);
  if (!oxr_is_real(from) || narrow->bits >= wide->bits) return false;
  return oxr_is_float(from) ? oxr_is_float(to) : !oxr_is_float(to) || narrow->bits < wide->mantissa;
}

const char *oxr_widen(oxr_rewriter *self) {
  oxr_dtype from = oxr_input_fact(self, oxr_node_is(self->node, "Where") ? 1 : 0).dtype;
  /* An integer may wrap or round on the way back, which a float does not. */
  bool computes = oxr_node_is(self->node, "Add Sub Mul Div Pow Neg Abs MatMul CumSum Resize") ||
                  oxr_mentions(self->node->op_type, "reduce");
  if (oxr_is_float((oxr_dtype)self->variant) && !oxr_is_float(from) && computes) return NULL;
  return holds((oxr_dtype)self->variant, from) ? widen(self, from, (oxr_dtype)self->variant) : NULL;
}

const char *oxr_widen_float16(oxr_rewriter *self) { return widen(self, OXR_FLOAT16, OXR_FLOAT32); }
