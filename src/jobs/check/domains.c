/* Inputs that we make may lie outside what a model is meant to take: negative amounts, or boxes
 * that end before they begin. Until a weight or an activation has worked on them, they are "raw",
 * and a NaN that they cause is not the model's fault. */
#include "jobs/check/checker.h"
#include "tensor/describe.h"

/* A summary, such as a mean, is raw too. Its difference from its own elements is not, since some
 * are on either side of it whatever the input. */
enum { COMPUTED = -1, RAW, SUMMARY };

static const char MOVING[] = "Identity Cast Reshape Squeeze Unsqueeze Flatten Expand Slice Split "
                             "Transpose Tile Gather GatherElements GatherND Concat Neg";
static const char COMBINING[] = "Add Sub Mul Div Min Max Sum Mean";
static const char SUMMARIZING[] = "ReduceSum ReduceMean ReduceMin ReduceMax ReduceProd CumSum";
/* These have no finite result for some finite numbers in their first input. */
static const char PARTIAL[] = "Log Sqrt Pow Acos Asin Acosh Atanh ReduceLogSum Reciprocal";

static int kind_of(const oxr_checker *checker, const oxr_program *program, int value) {
  return value < 0 ? COMPUTED
                   : oxr_map_get(&checker->raw_values, oxr_value_at(program, value)->name);
}

static bool is_zero(const oxr_tensor *constant) {
  return constant && constant->count == 1 && oxr_is_real(constant->dtype) &&
         oxr_tensor_at(constant, 0) == 0;
}

static int kind_of_combination(const oxr_checker *checker, const oxr_program *program,
                               const oxr_step *step) {
  bool has[2] = {0}, subtracts = oxr_node_is(step->node, "Sub");
  OXR_EACH (input, step->inputs) {
    if (*input < 0) continue;
    const oxr_value *value = oxr_value_at(program, *input);
    int kind = kind_of(checker, program, *input);
    if (kind != COMPUTED)
      has[kind] = true;
    else if (!value->is_fixed ||
             (is_zero(value->constant) && oxr_node_is(step->node, "Mul Div Min Max")))
      return COMPUTED;
  }
  if (subtracts && (oxr_operand(step, 0) == oxr_operand(step, 1) || (has[RAW] && has[SUMMARY])))
    return COMPUTED;
  return has[RAW] ? RAW : has[SUMMARY] ? SUMMARY : COMPUTED;
}

static int kind_of_result(const oxr_checker *checker, const oxr_program *program,
                          const oxr_step *step) {
  if (oxr_node_is(step->node, COMBINING)) return kind_of_combination(checker, program, step);
  int first = kind_of(checker, program, oxr_operand(step, 0));
  if (first == COMPUTED || oxr_node_is(step->node, MOVING)) return first;
  return oxr_node_is(step->node, SUMMARIZING) ? SUMMARY : COMPUTED;
}

bool oxr_reads_raw_value(const oxr_checker *checker, const oxr_program *program,
                         const oxr_step *step) {
  bool divides = oxr_node_is(step->node, "Div Mod");
  return !checker->inputs.given && (divides || oxr_node_is(step->node, PARTIAL)) &&
         kind_of(checker, program, oxr_operand(step, divides)) != COMPUTED;
}

static oxr_status mark_steps(oxr_checker *checker, oxr_arena *scratch, const oxr_program *program) {
  OXR_EACH (step, program->steps) {
    checker->may_leave_a_domain |= step->is_live && oxr_reads_raw_value(checker, program, step);
    int kind = kind_of_result(checker, program, step);
    OXR_EACH (output, step->outputs)
      if (*output >= 0 && kind != COMPUTED)
        OXR_TRY(oxr_map_put(checker->arena, &checker->raw_values,
                            oxr_value_at(program, *output)->name, kind));
    const oxr_graph *graph;
    for (size_t i = 0; (graph = oxr_subgraph(step->node, i)); i++) {
      oxr_program *body;
      oxr_error ignored;
      oxr_status status = oxr_program_of_body(scratch, program, graph, &body, &ignored);
      if (oxr_ends_job(status)) return status;
      if (!status) OXR_TRY(mark_steps(checker, scratch, body));
    }
  }
  return OXR_OK;
}

oxr_status oxr_mark_raw_values(oxr_checker *checker) {
  const oxr_program *program = checker->program;
  OXR_EACH (input, program->inputs)
    if (!oxr_value_at(program, *input)->constant)
      OXR_TRY(oxr_map_put(checker->arena, &checker->raw_values, oxr_value_at(program, *input)->name,
                          RAW));
  oxr_arena scratch = {0};
  oxr_status status = mark_steps(checker, &scratch, program);
  oxr_arena_free(&scratch);
  return status;
}

bool oxr_holds_measurements(const oxr_tensor *tensor) {
  if (!oxr_is_float(tensor->dtype)) return false;
  oxr_summary summary = oxr_summarize(tensor);
  for (size_t i = 0; i < tensor->count; i++) {
    double number = oxr_tensor_at(tensor, i);
    if (number > summary.min && number < summary.max) return true;
  }
  return false;
}

/* Values that rise or fall along every axis, and from each input to the next. */
typedef struct ramp {
  double from, to;
  const char *words;
} ramp;
static const ramp RAMPS[] = {
    {0, 1, "rise from 0 to 1"}, {1, 0, "fall from 1 to 0"}, {1, 2, "rise from 1 to 2"}};

static oxr_status make_ramps(const oxr_checker *checker, const ramp *how, oxr_feeds *feeds) {
  double span = (how->to - how->from) / (double)checker->inputs.feeds.count, start = how->from;
  OXR_EACH (feed, checker->inputs.feeds) {
    OXR_PUSH(checker->arena, *feeds, *feed);
    if (!oxr_holds_measurements(feed->tensor)) continue;
    oxr_tensor *tensor = oxr_tensor_new(feed->tensor->dtype, oxr_shape_of(feed->tensor));
    OXR_TRY(oxr_tensor_keep(checker->arena, tensor));
    for (size_t i = 0; i < tensor->count; i++) {
      /* Uneven steps, so that neighbouring differences are not all alike. */
      double place = (double)i + 0.25 + oxr_uniform(oxr_mix((uint64_t)feed->value, i)) / 2,
             number = start + span * place / (double)tensor->count;
      oxr_encode(tensor->dtype, tensor->data, i, 1, &number);
    }
    feeds->items[feeds->count - 1].tensor = tensor;
    start += span;
  }
  return OXR_OK;
}

static bool gives_finite_outputs(const oxr_execution *run) {
  OXR_EACH (output, run->program->outputs)
    if (!run->values[*output] || !oxr_is_finite(run->values[*output])) return false;
  return true;
}

oxr_status oxr_enter_domains(oxr_checker *checker) {
  if (!checker->may_leave_a_domain || checker->plain->failures.count ||
      gives_finite_outputs(checker->plain))
    return OXR_OK;
  for (const ramp *how = RAMPS; how < RAMPS + OXR_COUNT(RAMPS); how++) {
    oxr_feeds feeds = {0};
    oxr_execution *run;
    OXR_TRY(make_ramps(checker, how, &feeds));
    OXR_TRY(oxr_execute(checker->arena, checker->job, checker->program, &feeds, &run));
    if (!gives_finite_outputs(run)) continue;
    const char *line = oxr_format(checker->arena,
                                  "those gave NaN or infinity, so the floats %s instead, along "
                                  "every axis and from one input to the next",
                                  how->words);
    OXR_NEED(line);
    OXR_PUSH(checker->arena, checker->inputs.assumptions, line);
    checker->inputs.feeds = feeds;
    checker->plain = run;
    break;
  }
  return OXR_OK;
}
