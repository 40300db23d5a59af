/* The part of the graph around a finding's nodes. */
#include "findings/page_data.h"
#include "graph/index.h"

enum { MOST_FINDINGS = 40, MOST_BLAMED = 64, MOST_NODES = 18, MOST_OPERANDS = 16, RADIUS = 2 };

static const oxr_column COLUMNS[] = {{"finding", true},
                                     {"blamed", true},
                                     {"node"},
                                     {"op_type"},
                                     {"inputs", .is_list = true},
                                     {"outputs", .is_list = true},
                                     {"weights", .is_list = true},
                                     {"code"}};

typedef struct neighbourhood {
  oxr_arena *arena;
  const oxr_index *index;
  oxr_ids blamed, sites;
  bool blamed_only; /* may be included */
} neighbourhood;

static oxr_status include(neighbourhood *self, int site) {
  if (site < 0 || self->sites.count >= (self->blamed_only ? MOST_NODES / 2 : MOST_NODES) ||
      (self->blamed_only && oxr_ids_find(&self->blamed, site) < 0) ||
      oxr_holds_weight(self->index, &self->index->sites.items[site]))
    return OXR_OK;
  return oxr_ids_add_once(self->arena, &self->sites, site);
}

/* Adds the producers of the sites from `first` up to `end`, or their consumers. */
static oxr_status widen(neighbourhood *self, size_t first, size_t end, bool upwards) {
  const oxr_symbol *symbols = self->index->symbols.items;
  for (size_t i = first; i < end; i++) {
    const oxr_site *site = &self->index->sites.items[self->sites.items[i]];
    if (upwards)
      OXR_EACH (input, site->inputs)
        if (*input >= 0) OXR_TRY(include(self, symbols[*input].producer));
    for (size_t k = 0; !upwards && k < site->node->outputs.count; k++)
      if (site->outputs[k] >= 0)
        OXR_EACH (consumer, symbols[site->outputs[k]].consumers) OXR_TRY(include(self, *consumer));
  }
  return OXR_OK;
}

/* Returns the line of Python that a traceback quotes for "file.py:66", or NULL. */
static const char *quoted_code(neighbourhood *self, const oxr_node *node, const char *source) {
  const char *trace = oxr_entry_value(&node->metadata, "pkg.torch.onnx.stack_trace"),
             *colon = source ? strrchr(source, ':') : NULL;
  const char *frame = trace && colon ? oxr_format(self->arena, "%.*s\", line %s,",
                                                  (int)(colon - source), source, colon + 1)
                                     : NULL;
  const char *line = frame ? strstr(trace, frame) : NULL;
  if (!line || !(line = strchr(line, '\n'))) return NULL;
  line += 1 + strspn(line + 1, " ");
  return strncmp(line, "File \"", 6) != 0 ? oxr_copy_text(self->arena, line, strcspn(line, "\n"))
                                          : NULL;
}

static oxr_status add_site(neighbourhood *self, oxr_report *report, size_t finding, int position,
                           bool blamed) {
  enum { INPUTS, OUTPUTS, WEIGHTS, LISTS };
  const oxr_site *site = &self->index->sites.items[position];
  oxr_names *lists;
  OXR_NEW(&report->arena, lists, LISTS);
  for (size_t i = 0; i < OXR_MIN(site->inputs.count, MOST_OPERANDS); i++) {
    if (site->inputs.items[i] < 0) continue;
    const oxr_symbol *symbol = &self->index->symbols.items[site->inputs.items[i]];
    OXR_TRY(oxr_names_add_once(&report->arena, &lists[oxr_is_weight(symbol) ? WEIGHTS : INPUTS],
                               symbol->name));
  }
  for (size_t i = 0; i < OXR_MIN(site->node->outputs.count, MOST_OPERANDS); i++)
    if (site->outputs[i] >= 0)
      OXR_TRY(oxr_names_add_once(&report->arena, &lists[OUTPUTS], site->node->outputs.items[i]));
  const char *source = blamed ? report->findings.items[finding].source : NULL;
  return oxr_add_row(report, &report->neighbours,
                     (oxr_cell[]){{.number = (double)finding},
                                  {.number = blamed},
                                  {oxr_keep(report, oxr_node_label(site->node))},
                                  {oxr_keep(report, site->node->op_type)},
                                  {.names = &lists[INPUTS]},
                                  {.names = &lists[OUTPUTS]},
                                  {.names = &lists[WEIGHTS]},
                                  {oxr_keep(report, quoted_code(self, site->node, source))}});
}

/* Finds the sites of the finding's nodes. Sibling branches may reuse a tensor's name, so the node's
 * name must match too. */
static oxr_status find_blamed(neighbourhood *self, const oxr_finding *finding) {
  for (size_t i = 0; finding->tensors[i] && i < MOST_BLAMED; i++)
    OXR_EACH (scope, self->index->scopes) {
      int symbol = oxr_map_get(&scope->names, finding->tensors[i]),
          site = symbol < 0 ? -1 : self->index->symbols.items[symbol].producer;
      bool named = !scope->function && scope->outer < 0;
      for (const char *const *node = finding->nodes; site >= 0 && *node && !named; node++)
        named = oxr_equal(*node, oxr_node_label(self->index->sites.items[site].node));
      if (named && site >= 0) OXR_TRY(oxr_ids_add_once(self->arena, &self->blamed, site));
    }
  return OXR_OK;
}

static oxr_status add_neighbourhoods(oxr_arena *arena, oxr_report *report, const oxr_model *model) {
  oxr_index index;
  OXR_TRY(oxr_index_proto(arena, model, &model->proto, &index));
  report->neighbours = OXR_TABLE(COLUMNS);
  for (size_t i = 0; i < OXR_MIN(report->findings.count, MOST_FINDINGS); i++) {
    neighbourhood self = {arena, &index, .blamed_only = true};
    OXR_TRY(find_blamed(&self, &report->findings.items[i]));
    /* Of a finding in many places, the first is drawn. */
    OXR_EACH (site, self.blamed)
      if (!self.sites.count) OXR_TRY(include(&self, *site));
    for (size_t k = 0; k < 2 * self.sites.count; k++)
      OXR_TRY(widen(&self, k / 2, k / 2 + 1, k % 2));
    self.blamed_only = false;
    size_t blamed = self.sites.count, frontier[2][2] = {{0, blamed}, {0, blamed}};
    for (int round = 0; round < 2 * RADIUS; round++) {
      size_t *range = frontier[round % 2], before = self.sites.count;
      OXR_TRY(widen(&self, range[0], range[1], round % 2 == 0));
      range[0] = before;
      range[1] = self.sites.count;
    }
    for (size_t k = 0; k < self.sites.count; k++)
      OXR_TRY(add_site(&self, report, i, self.sites.items[k],
                       oxr_ids_find(&self.blamed, self.sites.items[k]) >= 0));
  }
  return report->lacks_memory ? OXR_NO_MEMORY : OXR_OK;
}

oxr_status oxr_add_neighbours(oxr_report *report, const oxr_model *model) {
  oxr_arena arena = {0};
  oxr_status status = report->findings.count ? add_neighbourhoods(&arena, report, model) : OXR_OK;
  oxr_arena_free(&arena);
  return status;
}
