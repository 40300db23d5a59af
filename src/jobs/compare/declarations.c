/* The edits to what a model declares: types, its interface and its opsets. */
#include "jobs/compare/edits.h"
#include "model/describe.h"

#include <inttypes.h>

/* How strictly two types are compared. */
typedef enum { ONLY_CONFLICTS, FIXED_OR_FREE, RANK_TOO } strictness;

static unsigned tensor_changes(const oxr_tensor_type *a, const oxr_tensor_type *b,
                               strictness level) {
  unsigned changes = a->dtype && b->dtype && a->dtype != b->dtype ? OXR_CHANGES_TYPES : 0;
  if (!a->shape || !b->shape)
    return changes | (level == RANK_TOO && a->shape != b->shape ? OXR_CHANGES_SHAPES : 0);
  bool differ = a->shape->dims.count != b->shape->dims.count;
  for (size_t i = 0; !differ && i < a->shape->dims.count; i++) {
    const oxr_dim *x = &a->shape->dims.items[i], *y = &b->shape->dims.items[i];
    differ = oxr_dim_is_fixed(x) != oxr_dim_is_fixed(y) ? level != ONLY_CONFLICTS
                                                        : oxr_dim_is_fixed(x) && x->size != y->size;
  }
  return changes | (differ ? OXR_CHANGES_SHAPES : 0);
}

static unsigned form_of(const oxr_type *type) {
  return !type            ? 0
         : type->tensor   ? 1
         : type->sparse   ? 2
         : type->sequence ? 3
         : type->optional ? 4
         : type->map      ? 5
                          : 0;
}

/* Returns the marks for how two types differ, in element type or in shape. Renaming a free
 * dimension is no change. */
static unsigned type_changes(const oxr_type *a, const oxr_type *b, strictness level) {
  if (!form_of(a) || !form_of(b))
    return level == RANK_TOO && form_of(a) != form_of(b) ? OXR_CHANGES_TYPES : 0;
  if (form_of(a) != form_of(b) || (a->map && b->map && a->map->key != b->map->key))
    return OXR_CHANGES_TYPES;
  if (a->tensor) return tensor_changes(a->tensor, b->tensor, level);
  if (a->sparse) return tensor_changes(a->sparse, b->sparse, level);
  if (a->sequence) return type_changes(a->sequence->item, b->sequence->item, level);
  if (a->optional) return type_changes(a->optional->item, b->optional->item, level);
  return type_changes(a->map->value, b->map->value, level);
}

static oxr_status compare_types(oxr_differ *self, int vertex, const char *name,
                                const oxr_type *const types[2]) {
  const oxr_vertex *own = oxr_paired(self, 1, vertex);
  bool interface = own->kind != OXR_NODE_VERTEX && !own->scope,
       input = own->kind == OXR_INPUT_VERTEX;
  unsigned changes = type_changes(types[0], types[1],
                                  !interface ? ONLY_CONFLICTS
                                  : input    ? RANK_TOO
                                             : FIXED_OR_FREE);
  bool follows = !(changes & ~self->marks[vertex]);
  if (!changes || (follows && !interface)) return OXR_OK;
  oxr_text words = {.arena = self->task->arena};
  for (int side = 2; side-- > 0;) {
    oxr_text_add(&words, side ? " is declared " : ", was ");
    oxr_text_declared_type(&words, types[side]);
  }
  oxr_word(self, input ? "the input" : "the output");
  oxr_word_name(self, name);
  oxr_word(self, oxr_text_string(&words));
  const oxr_node *node = oxr_vertex_node(&self->sides[1], own);
  if (!follows)
    return oxr_record_edit(self,
                           (oxr_edit){interface ? OXR_WHY_INTERFACE_CHANGED : OXR_WHY_TYPE_CHANGED,
                                      .vertex = vertex, .tensor = node ? NULL : name},
                           (oxr_cause){(uintptr_t)types[0], (uintptr_t)types[1]}, node, changes);
  oxr_text_add(&self->message, ", which follows from an edit above it");
  self->gist.size = 0;
  return oxr_add_remark(self->task->report, OXR_WHY_FOLLOWS_FROM_EDIT,
                        oxr_keep_text(self->task->report, &self->message));
}

static oxr_status compare_vertex(oxr_differ *self, int vertex) {
  const oxr_vertex *pair[] = {oxr_paired(self, 0, vertex), oxr_paired(self, 1, vertex)};
  if (pair[1]->kind != OXR_NODE_VERTEX) {
    const oxr_value_info *a = oxr_vertex_declaration(&self->sides[0], pair[0]),
                         *b = oxr_vertex_declaration(&self->sides[1], pair[1]);
    return compare_types(self, vertex, b->name, (const oxr_type *const[]){a->type, b->type});
  }
  const oxr_site *a = &self->sides[0].index.sites.items[pair[0]->place],
                 *b = &self->sides[1].index.sites.items[pair[1]->place];
  for (size_t i = 0; i < a->node->outputs.count && i < b->node->outputs.count; i++) {
    if (a->outputs[i] < 0 || b->outputs[i] < 0) continue;
    const oxr_symbol *x = &self->sides[0].index.symbols.items[a->outputs[i]],
                     *y = &self->sides[1].index.symbols.items[b->outputs[i]];
    if (!y->is_output)
      OXR_TRY(compare_types(self, vertex, y->name, (const oxr_type *const[]){x->type, y->type}));
  }
  return OXR_OK;
}

static void inherit_marks(oxr_differ *self, int vertex) {
  const oxr_diagram *diagram = &self->sides[1];
  const oxr_vertex *source = &diagram->vertices.items[vertex];
  if (source->kind == OXR_INPUT_VERTEX && source->scope)
    source =
        &diagram->vertices
             .items[diagram->vertex_of_site[diagram->index.scopes.items[source->scope].holder]];
  OXR_EACH (operand, source->operands)
    if (operand->vertex >= 0) self->marks[vertex] |= self->marks[operand->vertex] & ~OXR_EDITED;
}

/* Compares the order of inputs or outputs, since callers may pass them by position. A new name only
 * gets a remark. */
static oxr_status compare_order(oxr_differ *self, const oxr_ids *vertices, const char *noun) {
  int previous = -1;
  size_t renamed = 0;
  OXR_EACH (vertex, *vertices) {
    int partner = oxr_paired(self, 1, *vertex)->partner;
    if (partner < 0) continue;
    const char *name = oxr_vertex_declaration(&self->sides[1], oxr_paired(self, 1, *vertex))->name,
               *old = oxr_vertex_declaration(&self->sides[0], oxr_paired(self, 0, *vertex))->name;
    if (!oxr_equal(name, old) && !renamed++)
      OXR_TRY(oxr_add_remark(
          self->task->report, OXR_WHY_RENAMED,
          oxr_format(self->task->arena, "%s are renamed, such as '%s' to '%s'", noun, old, name)));
    if (partner < previous) {
      oxr_word(self, oxr_format(self->task->arena, "the %s are in another order, at", noun));
      oxr_word_name(self, name);
      OXR_TRY(oxr_record_edit(
          self, (oxr_edit){OXR_WHY_INTERFACE_CHANGED, .vertex = *vertex, .tensor = name},
          (oxr_cause){0, (uintptr_t)vertices}, NULL, 0));
    }
    previous = partner;
  }
  return OXR_OK;
}

static bool defines_functions(const oxr_model *model, const char *domain) {
  OXR_EACH (function, model->proto.functions)
    if (*domain && oxr_equal(function->domain, domain)) return true;
  return false;
}

/* Compares the opset imports. Functions are compared inlined, so importing their domain is no
 * edit. */
static oxr_status compare_opsets(oxr_differ *self) {
  for (int side = 2; side-- > 0;)
    OXR_EACH (opset, self->sides[side].flat.opsets) {
      const char *domain = oxr_domain(opset->domain);
      int64_t other = oxr_opset_version(&self->sides[!side].flat.opsets, domain);
      if (other ? other == opset->version || !side
                : defines_functions(self->sides[side].flat.model, domain))
        continue;
      oxr_word(self, "the opset of");
      oxr_word_name(self, *domain ? domain : "ai.onnx");
      oxr_word(self, other  ? oxr_format(self->task->arena, " is %" PRId64 ", was %" PRId64,
                                         opset->version, other)
                     : side ? " is new"
                            : " is no longer imported");
      oxr_text_add(&self->gist, "%s", domain);
      /* A new import changes nothing by itself; the nodes that need it are reported separately. */
      if (other) {
        OXR_TRY(oxr_record_edit(self, (oxr_edit){OXR_WHY_OPSET_CHANGED, .vertex = -1},
                                (oxr_cause){0, (uintptr_t)opset}, NULL, 0));
      } else {
        self->gist.size = 0;
        OXR_TRY(oxr_add_remark(self->task->report, OXR_WHY_OPSET_IMPORT,
                               oxr_keep_text(self->task->report, &self->message)));
      }
    }
  return OXR_OK;
}

oxr_status oxr_compare_declarations(oxr_differ *self) {
  for (int i = 0; i < (int)self->sides[1].vertices.count; i++) {
    inherit_marks(self, i);
    if (oxr_paired(self, 1, i)->partner >= 0) OXR_TRY(compare_vertex(self, i));
  }
  OXR_TRY(compare_order(self, &self->sides[1].inputs, "inputs"));
  OXR_TRY(compare_order(self, &self->sides[1].outputs, "outputs"));
  return compare_opsets(self);
}
