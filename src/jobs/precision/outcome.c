/* Writes the report of a conversion to a narrow type. */
#include "jobs/precision/confirming.h"
#include "jobs/precision/narrowing.h"
#include "jobs/precision/unreached.h"
#include "jobs/precision/wording.h"

#include <math.h>

/* If a smaller share of the weights can be converted, the result says little about the model. */
static const double MOST_OF_THE_WEIGHTS = 0.5;

static const oxr_column ROWS[] = {{"status"},     {"error", true}, {"accumulated", true},
                                  {"peak", true}, {"op_type"},     {"tensor"},
                                  {"node"},       {"module"}};
static const oxr_column RESULT[] = {{"to"},
                                    {"max_error", true},
                                    {"error", true},
                                    {"repaired_error", true},
                                    {"narrow_weights", true},
                                    {"node_block_list", .is_list = true},
                                    {"converter_error", true},
                                    {"written"}};

static oxr_status add_rows(const oxr_narrowing *self) {
  static const char *const WORDS[] = {[OXR_STAYS_WIDE] = "fixed", [OXR_MAY_NARROW] = "narrow"};
  oxr_report *report = self->baseline->report;
  report->rows = OXR_TABLE(ROWS);
  for (size_t i = 0; i < self->program->steps.count; i++) {
    const oxr_step *step = &self->program->steps.items[i];
    if (self->roles[i] != OXR_MAY_NARROW && self->roles[i] != OXR_STAYS_WIDE) continue;
    oxr_provenance provenance = {0};
    OXR_TRY(oxr_read_provenance(&report->arena, step->node->origin->written, &provenance));
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && self->ranges[*output].dtype)
        OXR_TRY(oxr_add_row(
            report, &report->rows,
            (oxr_cell[]){{self->kept[i] ? "kept" : WORDS[self->roles[i]]},
                         {.number = self->local[*output]},
                         {.number = self->accumulated[*output]},
                         {.number = self->ranges[*output].dtype == OXR_FLOAT32
                                        ? self->ranges[*output].peak
                                        : NAN},
                         {oxr_keep(report, step->node->op_type)},
                         {oxr_keep(report, oxr_written_name(self->baseline->nest, *output))},
                         {oxr_keep(report, oxr_node_label(step->node))},
                         {provenance.module}}));
  }
  return OXR_OK;
}

static size_t nodes_inside(const oxr_node *node) {
  size_t count = 0;
  const oxr_graph *body;
  for (size_t k = 0; (body = oxr_subgraph(node, k)); k++)
    OXR_EACH (inner, body->nodes) count += !oxr_is_constant_node(inner) + nodes_inside(inner);
  return count;
}

static bool is_narrow_already(const oxr_narrowing *self, const oxr_step *step) {
  OXR_EACH (output, step->outputs)
    if (*output >= 0 &&
        (self->ranges[*output].dtype == OXR_FLOAT16 || self->ranges[*output].dtype == OXR_BFLOAT16))
      return !oxr_node_is(step->node, "Cast");
  return false;
}

/* Whether the step only passes on tensors that were measured outside its body. Many exported models
 * have such a branch for a rank that they never get. */
static bool only_passes_on(const oxr_narrowing *self, const oxr_step *step) {
  OXR_EACH (input, step->inputs)
    if (*input >= 0 && oxr_value_at(self->program, *input)->constant &&
        self->ranges[*input].dtype == OXR_FLOAT32)
      return false;
  return oxr_only_moves_elements(step->node);
}

/* Fills the coverage, and says what stays in float32 whatever the error. */
static oxr_status count_examined(const oxr_narrowing *self, size_t *unexamined) {
  const oxr_nest *nest = self->baseline->nest;
  oxr_report *report = self->baseline->report;
  oxr_names refused = {0};
  size_t inside = 0, narrow = 0, idle = 0, *left;
  OXR_NEW(self->baseline->arena, left, nest->graphs.count);
  for (size_t i = 0; i < self->program->steps.count; i++) {
    const oxr_node *node = self->program->steps.items[i].node;
    report->compared += self->roles[i] == OXR_MAY_NARROW;
    report->total += self->roles[i] == OXR_MAY_NARROW || self->roles[i] == OXR_STAYS_WIDE;
    narrow +=
        self->roles[i] == OXR_NO_FLOATS && is_narrow_already(self, &self->program->steps.items[i]);
    if (self->roles[i] == OXR_NEVER_RUN && !only_passes_on(self, &self->program->steps.items[i])) {
      idle += 1 + nodes_inside(node);
      left[nest->step_graphs.items[i]] += 1 + nodes_inside(node);
    }
    if (self->roles[i] != OXR_STAYS_WIDE) continue;
    inside += nodes_inside(node);
    if (!oxr_subgraph(node, 0))
      OXR_TRY(oxr_names_add_once(self->baseline->arena, &refused, node->op_type));
  }
  report->total += *unexamined = inside + narrow + idle;
  OXR_TRY(oxr_remark_on_unreached(self->baseline, left, inside, "in float32"));
  if (narrow)
    OXR_TRY(oxr_add_remark(report, OXR_WHY_ALREADY_NARROW,
                           "some nodes have 16 bits already, and there is no exact result to "
                           "hold them to; pass the float32 original, or ask `onnxray check`"));
  oxr_text text = {.arena = self->baseline->arena};
  oxr_text_add(&text, "these stay in float32, as they do not take %s at this opset: ",
               oxr_dtype_name(self->to));
  oxr_text_list(&text, &refused, 8);
  return refused.count ? oxr_add_remark(report, OXR_WHY_TYPE_NOT_TAKEN, oxr_text_string(&text))
                       : OXR_OK;
}

oxr_status oxr_tell_nothing_examined(const oxr_narrowing *self) {
  oxr_report *report = self->baseline->report;
  OXR_TRY(count_examined(self, &(size_t){0}));
  OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_NODES_NOT_EXAMINED));
  report->summary = "no float32 node that can be converted was examined";
  return OXR_OK;
}

static void summarize(const oxr_narrowing *self, size_t kept, double share, oxr_text *text) {
  const oxr_baseline *baseline = self->baseline;
  const char *type = oxr_dtype_name(self->to);
  if (baseline->report->verdict == OXR_VERDICT_UNCHECKED)
    oxr_text_add(text, "%zu of %zu nodes are not examined; with the rest ",
                 baseline->report->total - baseline->report->compared, baseline->report->total);
  oxr_text_add(text, "in %s ", type);
  oxr_text_output_error(text, self->plain_error);
  if (kept) {
    oxr_text_add(text, "; with %zu of %zu nodes in float32 ", kept, baseline->report->compared);
    oxr_text_output_error(text, self->error);
  }
  oxr_text_standing(text, baseline, self->error);
  if ((!kept && !baseline->path) || self->error > baseline->bound) return;
  oxr_text_add(text, baseline->path ? "\nwrote and verified " : "\n-o FILE.onnx writes that model");
  oxr_text_safe(text, baseline->path);
  oxr_text_add(text, ", with ");
  oxr_text_percent(text, floor(share * 1000) / 1000);
  oxr_text_add(text, " of its weight bytes in %s", type);
}

oxr_status oxr_tell_outcome(const oxr_narrowing *self) {
  const oxr_baseline *baseline = self->baseline;
  oxr_report *report = baseline->report;
  oxr_names *list;
  oxr_table *result;
  double share, converted = NAN;
  size_t kept = 0, unexamined;
  OXR_TRY(count_examined(self, &unexamined));
  for (size_t i = 0; i < self->program->steps.count; i++) kept += self->kept[i];
  OXR_NEW(&report->arena, list, 1);
  if (kept) OXR_TRY(oxr_advise_converter(self, list, &converted));
  OXR_TRY(add_rows(self));
  OXR_TRY(oxr_add_causes(self));
  OXR_TRY(oxr_narrow_weight_share(self, &share));
  OXR_TRY(oxr_add_section(report, (oxr_section){"", NULL, OXR_TABLE(RESULT)}, &result));
  OXR_TRY(oxr_add_row(report, result,
                      (oxr_cell[]){{oxr_dtype_name(self->to)},
                                   {.number = baseline->bound},
                                   {.number = self->plain_error},
                                   {.number = self->error},
                                   {.number = share},
                                   {.names = list},
                                   {.number = converted},
                                   {oxr_keep(report, baseline->path)}}));
  if (self->search.exhausted)
    OXR_TRY(oxr_add_remark(report, OXR_WHY_SEARCH_EXHAUSTED,
                           "the search ran out of trials, so fewer nodes may be enough"));
  bool partial = unexamined || (report->compared < report->total && share < MOST_OF_THE_WEIGHTS);
  if (kept || self->error > baseline->bound)
    OXR_TRY(oxr_report_excess_loss(baseline, OXR_WHY_ROUNDING, self->plain_error));
  if (partial) OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_NODES_NOT_EXAMINED));
  oxr_text text = {.arena = &report->arena};
  summarize(self, kept, share, &text);
  OXR_NEED(report->summary = oxr_text_string(&text));
  return OXR_OK;
}
