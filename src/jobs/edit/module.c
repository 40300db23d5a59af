#include "jobs/edit/module.h"
#include "jobs/edit/options.h"

/* A site's relation to the module. A derived site needs only weights, or the shapes of other
 * tensors. */
enum { NAMELESS = 1, MEMBER = 2, AFTER = 4, BEFORE = 8, DERIVED = 16, FROM_SHAPES = 32 };

typedef struct bounds {
  const oxr_task *task;
  const oxr_index *index;
  uint8_t *marks; /* by site */
} bounds;

static const oxr_symbol *symbol_at(const bounds *self, int symbol) {
  return &self->index->symbols.items[symbol];
}

static int producer_of(const bounds *self, int symbol) {
  return symbol < 0 ? -1 : symbol_at(self, symbol)->producer;
}

/* Marks the module's nodes. The name of a function call also works as a module. */
static oxr_status mark_members(const bounds *self, int *scope) {
  uint8_t *marks = self->marks;
  const char *wanted = oxr_get_option(self->task->options, &oxr_extract_command, "module").text;
  const char *example = NULL;
  for (int i = 0; i < (int)self->index->sites.count; i++) {
    const oxr_site *site = &self->index->sites.items[i];
    const char *module;
    OXR_TRY(oxr_site_module(self->task->arena, self->index, i, &module));
    bool member = oxr_module_prefix(module, wanted);
    for (const oxr_origin *outer = site->node->origin->inside; outer; outer = outer->inside)
      member |= outer->call && oxr_equal(outer->written->name, wanted);
    if (member && oxr_holds_weight(self->index, site)) continue;
    marks[i] = member ? MEMBER : module ? 0 : NAMELESS;
    if (module) example = module;
    if (member && *scope < 0) *scope = site->scope;
    if (member && site->scope != *scope &&
        !(marks[self->index->scopes.items[site->scope].holder] & MEMBER))
      OXR_TRY(oxr_add_remark(self->task->report, OXR_WHY_MODULE_IN_SEVERAL_GRAPHS,
                             "the module has nodes in several graphs; these are the outermost's"));
  }
  if (*scope >= 0) return OXR_OK;
  if (!example)
    return OXR_FAIL(self->task->error, OXR_INVALID,
                    "its nodes name no modules; use --from and --to");
  return OXR_FAIL(self->task->error, OXR_INVALID,
                  "it has no module '%s'; one of its modules is '%s'", wanted, example);
}

static bool gives_lengths(const bounds *self, const oxr_site *site) {
  int output = site->node->outputs.count ? *site->outputs : -1;
  const oxr_tensor_type *type =
      output < 0 ? NULL : oxr_declared_tensor(symbol_at(self, output)->type);
  return type && type->shape && type->shape->dims.count <= 1 &&
         !oxr_is_float((oxr_dtype)type->dtype);
}

/* Marks the derived sites. Exporters compute a shape once for all layers; as an input of the part,
 * it would have to be given exactly right. */
static void mark_derived(const bounds *self, int end) {
  uint8_t *marks = self->marks;
  for (int i = 0; i < end; i++) {
    const oxr_site *site = &self->index->sites.items[i];
    bool derived = true, from_shapes = oxr_node_is(site->node, "Shape Size");
    for (size_t k = 0; k < site->inputs.count && !oxr_node_is(site->node, "Shape Size"); k++) {
      int input = site->inputs.items[k], producer = producer_of(self, input);
      derived &= producer >= 0 ? (marks[producer] & DERIVED) != 0
                               : input < 0 || oxr_is_weight(symbol_at(self, input));
      from_shapes |= producer >= 0 && marks[producer] & FROM_SHAPES;
    }
    if (derived && (!from_shapes || gives_lengths(self, site)))
      marks[i] |= from_shapes ? DERIVED | FROM_SHAPES : DERIVED;
  }
}

/* Adds to the module the nodes between its own that the exporter left without a module. */
static void adopt_nameless(const bounds *self, int first, int end) {
  uint8_t *marks = self->marks;
  for (int i = first; i < end; i++)
    OXR_EACH (input, self->index->sites.items[i].inputs) {
      int producer = producer_of(self, *input);
      if (producer >= first && marks[producer] & (MEMBER | AFTER) && marks[i] & NAMELESS)
        marks[i] |= AFTER;
    }
  for (int i = end; i-- > first;) {
    if ((marks[i] & AFTER) && (marks[i] & BEFORE)) marks[i] |= MEMBER;
    OXR_EACH (input, self->index->sites.items[i].inputs)
      if (marks[i] & MEMBER && producer_of(self, *input) >= first)
        marks[producer_of(self, *input)] |= BEFORE;
  }
}

/* Finds the module's borders. Its inputs are what it reads that is not derived, and its outputs are
 * what other nodes read. */
oxr_status oxr_bound_module(const oxr_task *task, const oxr_index *index, bool *cut,
                            oxr_ids *outputs) {
  uint8_t *marks;
  bool *exported;
  int position = -1;
  OXR_NEW(task->arena, marks, index->sites.count);
  OXR_NEW(task->arena, exported, index->symbols.count);
  const bounds self = {task, index, marks};
  OXR_TRY(mark_members(&self, &position));
  const oxr_graph_scope *scope = &index->scopes.items[position];
  int first = scope->first_site, end = first + (int)scope->graph->nodes.count;
  mark_derived(&self, end);
  adopt_nameless(&self, first, end);
  for (int i = 0; i < end; i++)
    OXR_EACH (input, index->sites.items[i].inputs) {
      int producer = producer_of(&self, *input);
      if (producer < 0 || marks[producer] & DERIVED) continue;
      exported[*input] |= !(marks[i] & MEMBER);
      cut[*input] |=
          marks[i] & (MEMBER | FROM_SHAPES) && !(producer >= first && marks[producer] & MEMBER);
    }
  for (int i = first; i < end; i++) {
    const oxr_site *site = &index->sites.items[i];
    for (size_t k = 0; marks[i] & MEMBER && k < site->node->outputs.count; k++)
      if (site->outputs[k] >= 0 &&
          (exported[site->outputs[k]] || symbol_at(&self, site->outputs[k])->is_output))
        OXR_PUSH(task->arena, *outputs, site->outputs[k]);
  }
  return OXR_OK;
}
