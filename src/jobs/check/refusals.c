/* Files that the runtime refuses for a cause that has a known cure. */
#include "engine/loading.h"
#include "graph/stale_casts.h"
#include "jobs/check/checker.h"

/* Loads the flat model. Its inputs have their declared types, so any tensor stands for them. */
static oxr_status load_flat_model(const oxr_checker *checker, oxr_attempt *loading) {
  const oxr_program *program = checker->program;
  oxr_feeds feeds = {0};
  oxr_tensor *anything = oxr_tensor_new(OXR_FLOAT32, (oxr_shape){0});
  OXR_TRY(oxr_tensor_keep(checker->arena, anything));
  OXR_EACH (input, program->inputs)
    if (!oxr_value_at(program, *input)->constant)
      OXR_PUSH(checker->arena, feeds, (oxr_feed){*input, anything});
  return oxr_try_loading(checker->arena, checker->job, program, &feeds, loading);
}

/* Makes one finding for all Casts that need the same change as `first`. */
static oxr_status report_casts(oxr_checker *checker, const oxr_stale_casts *casts,
                               const oxr_stale_cast *first, bool loads) {
  oxr_node_list nodes = {0};
  OXR_EACH (cast, *casts) {
    if (cast->given != first->given || cast->wanted != first->wanted) continue;
    if (cast < first) return OXR_OK;
    OXR_PUSH(checker->arena, nodes, cast->node);
  }
  oxr_text text = {.arena = checker->arena};
  oxr_text_stale_cast(&text, first);
  if (nodes.count > 1) oxr_text_add(&text, ", in each of these %zu Casts", nodes.count);
  oxr_text_add(&text, "\nthe runtime refuses the file; %s",
               loads ? "with that change it loads, and the other stages ran on the changed model"
                     : "that change alone does not make it load");
  oxr_draft_finding *finding;
  OXR_TRY(oxr_add_to_stage(checker, OXR_FILE, true, OXR_WHY_CAST_LEFT, NULL, &text, &finding));
  finding->nodes = nodes;
  return OXR_OK;
}

oxr_status oxr_cure_stale_casts(oxr_checker *checker, oxr_attempt *loading) {
  oxr_stale_casts casts = {0};
  if (loading->outcome == OXR_REFUSED)
    OXR_TRY(oxr_find_stale_casts(checker->arena, checker->program, &casts));
  if (!casts.count) return OXR_OK;
  OXR_TRY(oxr_retype_casts(checker->arena, &casts));
  OXR_TRY(load_flat_model(checker, loading));
  OXR_EACH (cast, casts) OXR_TRY(report_casts(checker, &casts, cast, !loading->outcome));
  return OXR_OK;
}

/* Returns the node, or one inside it, if it is a recurrent layer with the batch first. */
static const oxr_node *find_batch_first(const oxr_node *node) {
  if (oxr_node_is(node, "RNN GRU LSTM") && oxr_int_attribute(node, "layout", 0) == 1) return node;
  const oxr_graph *body;
  for (size_t i = 0; (body = oxr_subgraph(node, i)); i++)
    OXR_EACH (inner, body->nodes) {
      const oxr_node *found = find_batch_first(inner);
      if (found) return found;
    }
  return NULL;
}

static void text_present(oxr_text *text, const oxr_names *names, size_t position, const char *role,
                         const char *permutation) {
  if (position < names->count && !oxr_blank(names->items[position]))
    oxr_text_add(text, "\n  %s: perm %s", role, permutation);
}

void oxr_text_way_around(oxr_text *text, const oxr_node *refused) {
  enum { INITIAL_H = 5, INITIAL_C };
  const char *swap = "[1,0,2]";
  const oxr_node *node = find_batch_first(refused);
  if (!node) return;
  oxr_text_add(text,
               "\nuse the same %s with layout 0 between Transposes: set layout to 0, and add a "
               "Transpose",
               node->op_type);
  text_present(text, &node->inputs, 0, "before the input X", swap);
  text_present(text, &node->inputs, INITIAL_H, "before the input initial_h", swap);
  text_present(text, &node->inputs, INITIAL_C, "before the input initial_c", swap);
  text_present(text, &node->outputs, 0, "after the output Y", "[2,0,1,3]");
  text_present(text, &node->outputs, 1, "after the output Y_h", swap);
  text_present(text, &node->outputs, 2, "after the output Y_c", swap);
}
