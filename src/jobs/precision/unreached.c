#include "jobs/precision/unreached.h"

enum { MOST_NAMED = 3 };

static void name_body(const oxr_baseline *baseline, int graph, oxr_text *text) {
  const char *attribute = baseline->nest->graphs.items[graph].attribute;
  int flag = oxr_flag_of_branch(baseline, graph);
  oxr_text_add(text, "the %s of ", attribute);
  oxr_text_node(text, oxr_holder_of(baseline->nest, graph));
  if (flag < 0) return;
  oxr_text_add(text, ", for '");
  oxr_text_safe(text, oxr_value_at(baseline->program, flag)->name);
  oxr_text_add(text, "' %s", oxr_equal(attribute, "then_branch") ? "true" : "false");
}

/* `inside` counts the nodes of each graph together with those of the graphs in it. */
static oxr_status remark_on_idle(const oxr_baseline *baseline, const size_t *inside,
                                 const char *as) {
  const oxr_nest *nest = baseline->nest;
  size_t nodes = 0, bodies = 0, harmless = 0;
  oxr_text names = {.arena = baseline->arena}, text = {.arena = baseline->arena};
  for (int i = 1; i < (int)nest->graphs.count; i++) {
    if (baseline->observer.reach[i] || !oxr_is_entered(baseline, nest->graphs.items[i].outer))
      continue;
    nodes += inside[i];
    harmless += !inside[i];
    if (!inside[i] || bodies++ >= MOST_NAMED) continue;
    if (bodies > 1) oxr_text_add(&names, "; ");
    name_body(baseline, i, &names);
  }
  if (!nodes && !harmless) return OXR_OK;
  if (bodies > MOST_NAMED) oxr_text_add(&names, "; and %zu more", bodies - MOST_NAMED);
  OXR_NEED(oxr_text_string(&names));
  if (nodes)
    oxr_text_add(&text, "no input set runs %zu node%s, left %s; add --inputs that reach %s%s",
                 nodes, oxr_plural(nodes), as, names.data, harmless ? "\n" : "");
  if (harmless)
    oxr_text_add(&text,
                 "no input set runs %zu %ssubgraph%s with nothing to measure, left unchanged",
                 harmless, nodes ? "more " : "", oxr_plural(harmless));
  return oxr_add_remark(baseline->report, OXR_WHY_BRANCH_NOT_TAKEN, oxr_text_string(&text));
}

oxr_status oxr_remark_on_unreached(const oxr_baseline *baseline, const size_t *left, size_t closed,
                                   const char *as) {
  const oxr_nest *nest = baseline->nest;
  size_t *inside;
  OXR_NEW(baseline->arena, inside, nest->graphs.count);
  for (size_t i = nest->graphs.count; i-- > 1;) {
    int outer = nest->graphs.items[i].outer;
    inside[i] += left[i];
    inside[outer] += inside[i];
    if (baseline->observer.reach[i] == OXR_NOT_FOLLOWED && oxr_is_entered(baseline, outer))
      closed += inside[i];
  }
  OXR_TRY(remark_on_idle(baseline, inside, as));
  if (!closed) return OXR_OK;
  return oxr_add_remark(
      baseline->report, OXR_WHY_BODIES_NOT_EXAMINED,
      oxr_format(baseline->arena,
                 "subgraphs that cannot be run apart from their node hold %zu node%s, left %s",
                 closed, oxr_plural(closed), as));
}
