/* Where nodes ran. The runtime puts what a provider lacks on the CPU, and says so only in its log:
 *
 *    All nodes placed on [CUDAExecutionProvider]. Number of nodes: 12
 *
 * or for each provider a line "Node(s) placed on [...", and then "  OP_TYPE (NAME)" for each node.
 */
#include "engine/onnxruntime/adapter.h"

#include <stdlib.h>

enum { OPERATORS_SHOWN = 8 };

typedef struct tally {
  size_t *counts; /* for each provider, and then the CPU */
  oxr_names cpu_operators;
} tally;

/* Returns the provider's position, which for the CPU's is after the last. */
static size_t position_of(const oxr_providers *providers, const char *name) {
  size_t position = 0;
  while (position < providers->count &&
         !oxr_same_provider(providers->items[position].full_name, name))
    position++;
  return position;
}

static oxr_status read_log(oxr_arena *arena, const oxr_providers *providers, const char *log,
                           tally *self) {
  static const char ALL[] = " All nodes placed on [", SOME[] = " Node(s) placed on [";
  size_t position = providers->count;
  OXR_NEW(arena, self->counts, providers->count + 1);
  for (const char *line = log, *end; (end = strchr(line, '\n')); line = end + 1) {
    bool all = oxr_starts_any_case(line, ALL);
    if (all || oxr_starts_any_case(line, SOME)) {
      const char *start = strchr(line, '[') + 1, *number = strchr(start, ':');
      const char *name = oxr_copy_text(arena, start, strcspn(start, "]"));
      OXR_NEED(name);
      position = position_of(providers, name);
      if (all && number) self->counts[position] = strtoul(number + 1, NULL, 10);
    } else if (oxr_starts_any_case(line, "  ") && !oxr_starts_any_case(line, "  Memcpy")) {
      self->counts[position]++;
      if (position < providers->count) continue;
      const char *op_type = oxr_copy_text(arena, line + 2, strcspn(line + 2, " \n"));
      OXR_NEED(op_type);
      OXR_TRY(oxr_names_add_once(arena, &self->cpu_operators, op_type));
    }
  }
  return OXR_OK;
}

/* Writes "3 nodes on cuda, 1 on the CPU (Det)", or nothing if the first provider has them all. */
static void text_tally(oxr_text *text, const oxr_providers *providers, const tally *self) {
  size_t others = 0;
  for (size_t i = 1; i <= providers->count; i++) others += self->counts[i];
  for (size_t i = 0; others && i <= providers->count; i++) {
    size_t count = self->counts[i];
    const char *name = i < providers->count ? providers->items[i].name : "the CPU";
    if (count && text->size)
      oxr_text_add(text, ", %zu on %s", count, name);
    else if (count)
      oxr_text_add(text, "%zu node%s on %s", count, oxr_plural(count), name);
  }
  if (!self->cpu_operators.count) return;
  oxr_text_add(text, " (");
  oxr_text_list(text, &self->cpu_operators, OPERATORS_SHOWN);
  oxr_text_add(text, ")");
}

/* A variant that a job makes of a model shares its storage, and counts as that model. A graph that
 * the runtime has saved counts as the latest one. */
static oxr_status find_placement(oxr_ort_engine *self, const oxr_model *model, size_t *position) {
  oxr_placements *all = &self->placements;
  bool is_saved = oxr_equal(model->label, OXR_ORT_GRAPH_LABEL);
  for (*position = all->count; (*position)-- > 0;) {
    const oxr_placement *known = &all->items[*position];
    if (is_saved || (known->storage == model->storage && oxr_equal(known->label, model->label)))
      return OXR_OK;
  }
  *position = all->count;
  const char *label = oxr_format(self->arena, "%s", model->label);
  OXR_NEED(label);
  OXR_PUSH(self->arena, *all, (oxr_placement){label, model->storage, model->proto.graph});
  return OXR_OK;
}

static oxr_status write_remarks(oxr_ort_engine *self) {
  oxr_remarks *remarks = &self->engine.remarks;
  oxr_remarks_remove(remarks, OXR_WHY_PROVIDER_UNUSED);
  oxr_remarks_remove(remarks, OXR_WHY_PARTLY_PLACED);
  OXR_EACH (each, self->placements)
    if (each->remark)
      OXR_TRY(oxr_remarks_add(self->arena, remarks,
                              each->is_used ? OXR_WHY_PARTLY_PLACED : OXR_WHY_PROVIDER_UNUSED,
                              each->remark));
  return OXR_OK;
}

oxr_status oxr_ort_note_placement(oxr_ort_engine *self, const oxr_compiled *compiled,
                                  oxr_arena *arena, const char *log) {
  const oxr_providers *providers = &self->providers;
  const oxr_model *model = compiled->segment.program->flat->model;
  size_t position;
  tally seen = {0};
  oxr_text text = {.arena = arena};
  OXR_TRY(read_log(arena, providers, log ? log : "", &seen));
  OXR_TRY(find_placement(self, model, &position));
  oxr_placement *placement = &self->placements.items[position];
  /* The remark is about the largest session in which the provider had a node, if there is one. An
   * optimized one comes first among equals, and a variant's last of all. */
  bool is_used = seen.counts[0] > 0;
  size_t rank = 1;
  if (model->proto.graph == placement->graph)
    rank += 2 * compiled->segment.steps.count + (compiled->settings.mode == OXR_OPTIMIZED);
  if (is_used == placement->is_used ? rank <= placement->rank : !is_used) return OXR_OK;
  text_tally(&text, providers, &seen);
  const char *counts = oxr_text_string(&text), *label = placement->label;
  OXR_NEED(counts);
  placement->rank = rank;
  placement->is_used = is_used;
  placement->remark = NULL;
  if (!is_used)
    OXR_NEED(placement->remark =
                 oxr_format(self->arena, "no node of %s ran on %s; the runtime placed %s", label,
                            providers->items[0].name, *counts ? counts : "none that it reports"));
  else if (*counts)
    OXR_NEED(placement->remark =
                 oxr_format(self->arena, "for %s, the runtime placed %s", label, counts));
  return write_remarks(self);
}
