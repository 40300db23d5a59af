/* Finds the edits to the attributes and weights of two paired nodes. */
#include "jobs/compare/edits.h"
#include "jobs/compare/options.h"
#include "model/describe.h"
#include "tensor/describe.h"
#include "tensor/difference.h"
#include "tensor/statistics.h"

#include <math.h>

/* Fields of AttributeProto that hold types, which the library leaves serialized. */
enum { FIRST_TYPE_FIELD = 14, LAST_TYPE_FIELD = 15 };

/* Reads both weights into `arena`; or neither, if the user declined or they cannot be read. */
static oxr_status read_both(oxr_differ *self, oxr_arena *arena, const oxr_symbol *const weights[2],
                            oxr_tensor *tensors[2]) {
  tensors[0] = tensors[1] = NULL;
  if (!oxr_get_option(self->task->options, &oxr_compare_command, "weights").on &&
      !(oxr_is_structural(weights[0]) && oxr_is_structural(weights[1])))
    return OXR_OK;
  for (int side = 0; side < 2; side++) {
    oxr_error error;
    oxr_status status =
        oxr_weight_tensor(self->sides[side].index.model, weights[side], &tensors[side], &error);
    if (status == OXR_NO_MEMORY) return status;
    if (status && !self->unread++) self->why_unread = error;
    if (status) return OXR_OK;
    OXR_TRY(oxr_tensor_keep(arena, tensors[side]));
  }
  return OXR_OK;
}

static bool same_layout(const oxr_symbol *const weights[2]) {
  oxr_layout a = oxr_weight_layout(weights[0]), b = oxr_weight_layout(weights[1]);
  return a.dtype == b.dtype && oxr_same_shape(a.shape, b.shape);
}

static oxr_status tensors_differ(oxr_differ *self, oxr_symbol a, oxr_symbol b, bool *differ) {
  const oxr_symbol *const weights[] = {&a, &b};
  oxr_arena arena = {0};
  oxr_tensor *tensors[2];
  if (*differ || (*differ = !same_layout(weights))) return OXR_OK;
  oxr_status status = read_both(self, &arena, weights, tensors);
  *differ = !status && tensors[1] && !oxr_same_weights(tensors[0], tensors[1]);
  oxr_arena_free(&arena);
  return status;
}

static bool same_bytes(const void *a, size_t a_size, const void *b, size_t b_size) {
  return a_size == b_size && (!a_size || memcmp(a, b, a_size) == 0);
}

static uint64_t hash_types(const oxr_attribute *attribute) {
  uint64_t hash = 0;
  OXR_EACH (field, attribute->message.unknown)
    if (field->number >= FIRST_TYPE_FIELD && field->number <= LAST_TYPE_FIELD)
      hash = oxr_mix(hash, oxr_hash_bytes(field->payload.data, field->payload.size));
  return hash;
}

/* Compares two attributes. Subgraphs are skipped, since their nodes have vertices of their own. */
static oxr_status attributes_differ(oxr_differ *self, const oxr_attribute *a,
                                    const oxr_attribute *b, bool *differ) {
  *differ = !a || !b || (a->type && b->type && a->type != b->type) || a->i != b->i ||
            !same_bytes(&a->f, sizeof a->f, &b->f, sizeof b->f) ||
            !same_bytes(a->s.data, a->s.size, b->s.data, b->s.size) ||
            !same_bytes(a->ints.items, a->ints.count * sizeof(int64_t), b->ints.items,
                        b->ints.count * sizeof(int64_t)) ||
            !same_bytes(a->floats.items, a->floats.count * sizeof(float), b->floats.items,
                        b->floats.count * sizeof(float)) ||
            a->strings.count != b->strings.count || !a->t != !b->t || !a->sparse != !b->sparse ||
            a->tensors.count != b->tensors.count ||
            a->sparse_tensors.count != b->sparse_tensors.count ||
            a->graphs.count != b->graphs.count || hash_types(a) != hash_types(b);
  if (*differ) return OXR_OK;
  for (size_t i = 0; i < a->strings.count; i++)
    *differ |= !same_bytes(a->strings.items[i].data, a->strings.items[i].size,
                           b->strings.items[i].data, b->strings.items[i].size);
  if (a->t || a->sparse)
    OXR_TRY(tensors_differ(self, (oxr_symbol){.initializer = a->t, .sparse = a->sparse},
                           (oxr_symbol){.initializer = b->t, .sparse = b->sparse}, differ));
  for (size_t i = 0; i < a->tensors.count; i++)
    OXR_TRY(tensors_differ(self, (oxr_symbol){.initializer = &a->tensors.items[i]},
                           (oxr_symbol){.initializer = &b->tensors.items[i]}, differ));
  for (size_t i = 0; i < a->sparse_tensors.count; i++)
    OXR_TRY(tensors_differ(self, (oxr_symbol){.sparse = &a->sparse_tensors.items[i]},
                           (oxr_symbol){.sparse = &b->sparse_tensors.items[i]}, differ));
  return OXR_OK;
}

static void word_attribute(oxr_differ *self, const char *name,
                           const oxr_attribute *const values[2]) {
  oxr_text words = {.arena = self->task->arena};
  oxr_text_add(&words, self->message.size ? "\n" : "");
  oxr_text_safe(&words, name);
  for (int side = 2; side-- > 0;) {
    oxr_text_add(&words, side ? " is " : ", was ");
    if (!values[side])
      oxr_text_add(&words, "not set");
    else if (oxr_equal(name, "to") && values[side]->type == OXR_ATTRIBUTE_INT)
      oxr_text_add(&words, "%s", oxr_dtype_of(values[side]->i)->name);
    else
      oxr_text_attribute(&words, self->sides[side].index.model, values[side]);
  }
  oxr_word(self, oxr_text_string(&words));
}

/* Returns the node that sets an attribute: the function call, if the node takes it from there. */
static const oxr_node *setter(const oxr_node *node, const char *name) {
  for (const oxr_origin *outer = node->origin->inside; outer; outer = outer->inside) {
    const oxr_attribute *written = oxr_find_attribute(&node->origin->written->attributes, name);
    if (!written || oxr_blank(written->refers_to)) break;
    if (!outer->call) continue;
    node = outer->call;
    name = written->refers_to;
  }
  return node;
}

/* Returns the attribute of the same name. A damaged node may repeat a name, and those are paired in
 * order. */
static const oxr_attribute *counterpart(const oxr_node *node, const oxr_attribute *attribute,
                                        const oxr_node *other) {
  size_t earlier = 0;
  for (const oxr_attribute *each = node->attributes.items; each < attribute; each++)
    earlier += oxr_equal(each->name, attribute->name);
  OXR_EACH (each, other->attributes)
    if (oxr_equal(each->name, attribute->name) && !earlier--) return each;
  return NULL;
}

oxr_status oxr_compare_attributes(oxr_differ *self, int vertex, bool *differ) {
  const oxr_node *nodes[] = {oxr_paired_node(self, 0, vertex), oxr_paired_node(self, 1, vertex)},
                 *blamed = NULL;
  unsigned marks = 0;
  for (int side = 2; side-- > 0;)
    OXR_EACH (attribute, nodes[side]->attributes) {
      const oxr_attribute *values[2] = {attribute, attribute};
      values[!side] = counterpart(nodes[side], attribute, nodes[!side]);
      if (!side && values[1]) continue;
      OXR_TRY(attributes_differ(self, values[0], values[1], differ));
      if (!*differ) continue;
      word_attribute(self, attribute->name, values);
      blamed = setter(nodes[1], attribute->name);
      marks |= oxr_among(attribute->name, "to dtype output_dtype value") ? OXR_CHANGES_TYPES
               : attribute->type == OXR_ATTRIBUTE_FLOAT                  ? 0
                                                                         : OXR_CHANGES_SHAPES;
    }
  if (!(*differ = blamed)) return OXR_OK;
  oxr_cause cause = {oxr_hash_bytes(self->gist.data, self->gist.size),
                     (uintptr_t)blamed->origin->written};
  return oxr_record_edit(self, (oxr_edit){OXR_WHY_ATTRIBUTE_CHANGED, .vertex = vertex}, cause,
                         blamed, marks);
}

static void word_layouts(oxr_text *words, const oxr_symbol *const weights[2]) {
  for (int side = 2; side-- > 0;) {
    oxr_layout layout = oxr_weight_layout(weights[side]);
    oxr_text_add(words, "%s %s", side ? " is" : ", was", oxr_dtype_name(layout.dtype));
    oxr_text_shape(words, layout.shape);
  }
}

static void word_values(oxr_differ *self, oxr_text *words, oxr_tensor *const tensors[2]) {
  if (tensors[1]->count <= OXR_TINY_TENSOR) {
    for (int side = 2; side-- > 0;) {
      oxr_text_add(words, side ? " is " : ", was ");
      oxr_text_values(words, tensors[side], OXR_TINY_TENSOR);
    }
    return;
  }
  oxr_word(self, " has other values");
  oxr_comparison found = oxr_compare(tensors[0], tensors[1], OXR_FOR_MAX_DIFF);
  size_t worst =
      found.nan_mismatches || found.infinity_mismatches ? found.first_mismatch : found.worst;
  if (oxr_is_real(tensors[1]->dtype) &&
      (worst != found.worst || found.largest_difference > 0 || found.nan_mismatches)) {
    oxr_text_add(&self->message, "; the furthest, at ");
    oxr_text_position(&self->message, tensors[1], worst);
    for (int side = 2; side-- > 0;) {
      oxr_text_add(&self->message, side ? ", is " : ", was ");
      oxr_text_element(&self->message, tensors[side], worst);
    }
  }
  for (int side = 0; side < 2; side++)
    oxr_storage_evict(tensors[side]->storage, tensors[side]->data, tensors[side]->size);
}

/* Returns a key for a weight that is the same for every reader and every call of its function. */
static uintptr_t identity(const oxr_diagram *diagram, const oxr_symbol *weight) {
  return weight->producer < 0
             ? (uintptr_t)weight
             : (uintptr_t)diagram->index.sites.items[weight->producer].node->origin->written;
}

oxr_status oxr_compare_weights(oxr_differ *self, int vertex, const oxr_node *node, size_t position,
                               const int symbols[2]) {
  if (self->equal_weight[symbols[1]] == symbols[0] + 1) return OXR_OK;
  const oxr_symbol *const weights[] = {&self->sides[0].index.symbols.items[symbols[0]],
                                       &self->sides[1].index.symbols.items[symbols[1]]};
  oxr_arena arena = {0};
  oxr_tensor *tensors[2] = {0};
  bool alike = same_layout(weights);
  oxr_status status = alike ? read_both(self, &arena, weights, tensors) : OXR_OK;
  if (status || (alike && (!tensors[1] || oxr_same_weights(tensors[0], tensors[1])))) {
    self->equal_weight[symbols[1]] = symbols[0] + 1;
    oxr_arena_free(&arena);
    return status;
  }
  const char *name = oxr_operand_name(&self->sides[1], (oxr_wire){OXR_WEIGHT_OPERAND, symbols[1]});
  oxr_text words = {.arena = &arena};
  oxr_word(self, "the weight");
  oxr_word_name(self, name);
  if (node) oxr_word(self, oxr_format(&arena, " at input %zu", position));
  if (alike)
    word_values(self, &words, tensors);
  else
    word_layouts(&words, weights);
  oxr_word(self, oxr_text_string(&words));
  oxr_arena_free(&arena);

  oxr_layout before = oxr_weight_layout(weights[0]), after = oxr_weight_layout(weights[1]);
  oxr_text_shape(&self->gist, after.shape);
  bool retyped = before.dtype != after.dtype,
       inert = oxr_same_shape(before.shape, after.shape) && oxr_is_float(after.dtype) &&
               !(node && oxr_node_is(node, "Range Resize Upsample"));
  return oxr_record_edit(
      self,
      (oxr_edit){retyped ? OXR_WHY_TYPE_CHANGED : OXR_WHY_WEIGHT_CHANGED, .vertex = vertex,
                 .tensor = name},
      (oxr_cause){identity(&self->sides[0], weights[0]), identity(&self->sides[1], weights[1])},
      node, (retyped ? OXR_CHANGES_TYPES : 0) | (inert ? 0 : OXR_CHANGES_SHAPES));
}
