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

oxr_status oxr_remark_on_unreached(const oxr_baseline *baseline, const size_t *left, size_t closed,
                                   const char *as) {
  const oxr_nest *nest = baseline->nest;
  size_t *inside, idle = 0, bodies = 0;
  OXR_NEW(baseline->arena, inside, nest->graphs.count);
  for (size_t i = nest->graphs.count; i-- > 1;)
    inside[nest->graphs.items[i].outer] += inside[i] += left[i];
  oxr_text names = {.arena = baseline->arena};
  for (int i = 1; i < (int)nest->graphs.count; i++) {
    if (!inside[i] || oxr_is_entered(baseline, i) ||
        !oxr_is_entered(baseline, nest->graphs.items[i].outer))
      continue;
    bool runs = baseline->observer.reach[i] == OXR_NOT_FOLLOWED;
    *(runs ? &closed : &idle) += inside[i];
    if (runs || bodies++ >= MOST_NAMED) continue;
    if (bodies > 1) oxr_text_add(&names, "; ");
    name_body(baseline, i, &names);
  }
  if (bodies > MOST_NAMED) oxr_text_add(&names, "; and %zu more", bodies - MOST_NAMED);
  OXR_NEED(oxr_text_string(&names));
  if (idle)
    OXR_TRY(oxr_add_remark(
        baseline->report, OXR_WHY_BRANCH_NOT_TAKEN,
        oxr_format(baseline->arena,
                   "no input set runs %zu node%s, left %s; add --inputs that reach %s", idle,
                   oxr_plural(idle), as, names.data)));
  if (!closed) return OXR_OK;
  return oxr_add_remark(
      baseline->report, OXR_WHY_BODIES_NOT_EXAMINED,
      oxr_format(baseline->arena,
                 "subgraphs that cannot be run apart from their node hold %zu node%s, left %s",
                 closed, oxr_plural(closed), as));
}
