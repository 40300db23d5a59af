/* Turns the kept nodes into findings: one for each place where a result is lost, with the nodes
 * that need float32 because of it. */
#include "base/sort.h"
#include "jobs/precision/narrowing.h"
#include "jobs/precision/wording.h"

#include <math.h>

enum { MOST_NOTES = 20 };

typedef struct cause {
  int main_step;    /* the step at which the loss starts */
  int out_of_range; /* the value that the type cannot hold, or -1 */
  oxr_node_list nodes;
  double error, effect;
} cause;
typedef OXR_VECTOR(cause) causes;

/* Returns how many tensors had been seen when a node that may be narrow first put this value out of
 * range; SIZE_MAX if none did. */
static size_t put_out_of_range(const oxr_narrowing *self, int value, oxr_fit least) {
  size_t since = SIZE_MAX;
  OXR_EACH (source, self->baseline->nest->sources[value]) {
    int producer = oxr_value_at(self->program, *source)->producer;
    if (producer >= 0 && self->roles[producer] == OXR_MAY_NARROW &&
        oxr_fit_of(self, *source) >= least)
      since = OXR_MIN(since, self->ranges[*source].since[least]);
  }
  return since;
}

/* Returns the value that first goes out of the type's range at this step, or -1 if none does or it
 * did so earlier. In a loop, an input may be out of range only because this step's result was. */
static int first_out_of_range(const oxr_narrowing *self, const oxr_step *step, oxr_fit least) {
  int found = -1;
  OXR_EACH (output, step->outputs)
    if (oxr_fit_of(self, *output) >= least) found = *output;
  size_t own = found < 0 ? SIZE_MAX : self->ranges[found].since[least];
  OXR_EACH (input, step->inputs) {
    if (oxr_fit_of(self, *input) < least || oxr_is_usable_epsilon(self, step, *input)) continue;
    size_t since = put_out_of_range(self, *input, least);
    if (since < own) return -1;
    if (since != SIZE_MAX) continue;
    if (found < 0 || oxr_fit_of(self, *input) >= oxr_fit_of(self, found)) found = *input;
  }
  return found;
}

static int most_harmful_first(const void *left, const void *right) {
  const cause *a = left, *b = right;
  double x = isnan(a->effect) ? a->error : a->effect, y = isnan(b->effect) ? b->error : b->effect;
  return x != y ? (x < y ? 1 : -1) : a->main_step - b->main_step;
}

static oxr_reason describe(const oxr_narrowing *self, const cause *own, oxr_text *text) {
  const char *type = oxr_dtype_name(self->to);
  if (own->out_of_range < 0) {
    bool amplifies = own->error > self->baseline->notable;
    oxr_text_add(text,
                 amplifies ? "it amplifies the rounding of its inputs to %s"
                           : "its rounding to %s adds to the error of the outputs",
                 type);
    return amplifies ? OXR_WHY_CANCELLATION : OXR_WHY_ROUNDING;
  }
  const oxr_value *value = oxr_value_at(self->program, own->out_of_range);
  double peak = self->ranges[own->out_of_range].peak;
  oxr_fit fit = oxr_fit_of(self, own->out_of_range);
  if (value->producer == own->main_step) {
    oxr_text_add(text, "its result");
  } else {
    oxr_text_add(text, "its %s '", value->constant ? "constant" : "input");
    oxr_text_safe(text, oxr_written_name(self->baseline->nest, own->out_of_range));
    oxr_text_add(text, "'");
  }
  if (fit == OXR_UNDERFLOWS)
    oxr_text_add(text, " is at most %.3g, and %s loses digits below %.2g", peak, type,
                 oxr_smallest_normal(self->to));
  else
    oxr_text_add(text, " reaches %.3g, and %s ends at %.5g", peak, type, oxr_largest(self->to));
  return fit == OXR_UNDERFLOWS  ? OXR_WHY_UNDERFLOW
         : fit == OXR_OVERFLOWS ? OXR_WHY_OVERFLOW
                                : OXR_WHY_HEADROOM;
}

static oxr_status add_finding(const oxr_narrowing *self, const cause *own, bool is_fault) {
  oxr_report *report = self->baseline->report;
  oxr_text text = {.arena = &report->arena};
  oxr_draft_finding finding = {.is_fault = is_fault,
                               .error = own->error,
                               .effect = own->effect,
                               .nodes = own->nodes,
                               .names_its_nodes = true};
  if (!is_fault) {
    oxr_text_node(&text, own->nodes.items[0]);
    oxr_text_surroundings(&text, own->nodes.items[0]);
    oxr_text_add(&text, ": ");
  }
  finding.reason = describe(self, own, &text);
  if (is_fault && !isnan(own->effect)) {
    oxr_text_add(&text, "; unless %s kept, ", own->nodes.count > 1 ? "these are" : "it is");
    oxr_text_output_error(&text, own->effect);
  } else if (!is_fault) {
    oxr_text_add(&text, self->kept[own->main_step]           ? "; kept for the sake of other inputs"
                        : finding.reason == OXR_WHY_HEADROOM ? "; other inputs may overflow"
                                                             : "; these outputs bear it");
  }
  if (is_fault) oxr_text_surroundings(&text, own->nodes.items[0]);
  finding.message = oxr_text_string(&text);
  return oxr_add_finding(report, &finding);
}

/* Joins the causes of two kept steps, unless each has its own out-of-range value. */
static void join_pair(const oxr_narrowing *self, int *parents, const cause *all, int producer,
                      int consumer, bool by_error) {
  if (producer < 0 || !self->kept[producer] || !self->kept[consumer]) return;
  int a = oxr_root_of(parents, producer), b = oxr_root_of(parents, consumer);
  if (all[a].out_of_range >= 0 && all[b].out_of_range >= 0) return;
  if (self->search.kept[self->parts[a]] != self->search.kept[self->parts[b]]) return;
  bool first_is_root = all[a].out_of_range >= 0 ||
                       (all[b].out_of_range < 0 && (!by_error || all[a].error >= all[b].error));
  parents[first_is_root ? b : a] = first_is_root ? a : b;
}

/* Joins neighbouring kept nodes into causes, starting with the edges whose tensor is out of range.
 */
static void join(const oxr_narrowing *self, int *parents, const cause *all) {
  const oxr_program *program = self->program;
  for (int round = 0; round < 2; round++)
    for (int index = 0; index < (int)program->steps.count; index++)
      OXR_EACH (input, program->steps.items[index].inputs) {
        if (*input < 0 || (!round && oxr_fit_of(self, *input) == OXR_FITS)) continue;
        OXR_EACH (source, self->baseline->nest->sources[*input])
          join_pair(self, parents, all, oxr_value_at(program, *source)->producer, index, round);
      }
}

static oxr_status gather(const oxr_narrowing *self, oxr_arena *arena, causes *faults,
                         causes *notes) {
  const oxr_program *program = self->program;
  int count = (int)program->steps.count, *parents;
  cause *all;
  OXR_NEW(arena, parents, (size_t)count);
  OXR_NEW(arena, all, (size_t)count);
  for (int i = 0; i < count; i++) {
    const oxr_step *step = &program->steps.items[i];
    parents[i] = i;
    all[i] = (cause){i, first_out_of_range(self, step, OXR_UNDERFLOWS),
                     .error = fmax(oxr_step_error(step, self->local), 0), .effect = NAN};
    OXR_PUSH(arena, all[i].nodes, step->node);
  }
  join(self, parents, all);
  for (int i = 0; i < count; i++) {
    cause *own = &all[oxr_root_of(parents, i)];
    if (!self->kept[i]) continue;
    if (own->main_step != i) OXR_PUSH(arena, own->nodes, program->steps.items[i].node);
    own->effect = fmax(own->effect, self->search.without[self->parts[i]]);
  }
  for (int i = 0; i < count; i++) {
    const oxr_step *step = &program->steps.items[i];
    cause *own = &all[i];
    bool needed = self->kept[i] && self->search.kept[self->parts[i]];
    if (self->kept[i] && !needed && own->out_of_range < 0)
      own->out_of_range = first_out_of_range(self, step, OXR_NEARLY_OVERFLOWS);
    if (self->kept[i] && parents[i] == i) OXR_PUSH(arena, *(needed ? faults : notes), *own);
    if (self->kept[i] || self->roles[i] != OXR_MAY_NARROW) continue;
    bool lossy = own->error > self->baseline->notable, inherited = false;
    OXR_EACH (input, step->inputs)
      inherited |= own->out_of_range < 0 && oxr_fit_of(self, *input) >= OXR_UNDERFLOWS;
    if (!lossy) own->out_of_range = first_out_of_range(self, step, OXR_NEARLY_OVERFLOWS);
    if (lossy ? !inherited : oxr_fit_of(self, own->out_of_range) == OXR_NEARLY_OVERFLOWS)
      OXR_PUSH(arena, *notes, *own);
  }
  /* If there is only one cause, its effect is the error of the plain conversion. */
  if (faults->count == 1) faults->items->effect = self->plain_error;
  return OXR_OK;
}

static bool alike(const oxr_finding *a, const oxr_finding *b) {
  return a->is_fault == b->is_fault && oxr_equal(a->kind, b->kind) &&
         oxr_equal(a->op_type, b->op_type) && oxr_equal(a->source, b->source);
}

/* Folds a cause that repeats in every layer, so that the short report shows it once. */
static oxr_status fold_repeats(oxr_arena *arena, oxr_report *report) {
  const oxr_finding *findings = report->findings.items;
  bool *folded;
  OXR_NEW(arena, folded, report->findings.count);
  for (size_t i = 0; i < report->findings.count; i++) {
    oxr_names others = {0};
    for (size_t k = i + 1; !folded[i] && k < report->findings.count; k++)
      if (alike(&findings[i], &findings[k])) {
        folded[k] = true;
        OXR_PUSH(arena, others, findings[k].nodes[0]);
      }
    oxr_text text = {.arena = arena};
    if (others.count) oxr_text_add(&text, "likewise ");
    oxr_text_list(&text, &others, 2);
    OXR_TRY(oxr_fold_finding(report, i, folded[i] ? NULL : oxr_keep_text(report, &text)));
  }
  return OXR_OK;
}

oxr_status oxr_add_causes(const oxr_narrowing *self) {
  causes lists[2] = {0};
  OXR_TRY(gather(self, self->baseline->arena, &lists[0], &lists[1]));
  for (int i = 0; i < 2; i++) {
    if (lists[i].count) oxr_sort(lists[i].items, lists[i].count, sizeof(cause), most_harmful_first);
    if (i) lists[i].count = OXR_MIN(lists[i].count, MOST_NOTES);
    OXR_EACH (each, lists[i]) OXR_TRY(add_finding(self, each, !i));
  }
  return fold_repeats(self->baseline->arena, self->baseline->report);
}
