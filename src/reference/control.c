/* If, Loop and Scan. */
#include "reference/families.h"
#include "reference/layout.h"

typedef OXR_VECTOR(const oxr_array *) arrays;

static bool truth_of(oxr_call *call, const oxr_array *condition) {
  OXR_REQUIRE(call, condition->dtype == OXR_BOOL && condition->count == 1,
              "its condition is %s, not one bool", oxr_spelled(call, condition));
  int64_t truth;
  oxr_load_integers(condition, 0, 1, &truth);
  return truth;
}

static void branch(oxr_call *call) {
  oxr_body *body =
      oxr_open_body(call, truth_of(call, call->inputs[0]) ? "then_branch" : "else_branch", 0);
  oxr_run_body(call, body);
  OXR_FOR (i, body->output_count) oxr_give(call, i, body->outputs[i]);
}

static void append(oxr_call *call, arrays *list, const oxr_array *array) {
  const oxr_array **slot = OXR_APPEND(&call->scratch, *list);
  oxr_insist(call, slot ? OXR_OK : OXR_NO_MEMORY);
  *slot = oxr_hold(call, array);
}

/* Stacks what the iterations gave at one of the body's outputs, along a new axis. */
static const oxr_array *stacked(oxr_call *call, const oxr_body *body, int64_t output,
                                const arrays *list, int64_t axis) {
  if (list->count) return oxr_joined(call, (int64_t)list->count, list->items, axis, true);
  oxr_dims each, dims = {1, {0}};
  oxr_dtype dtype = oxr_body_type(body, output, &each);
  oxr_add_dims(call, &dims, each.rank, each.at);
  return oxr_moved_axis(call, oxr_blank_array(call, dtype, dtype, dims.rank, dims.at), 0, axis);
}

static void loop(oxr_call *call) {
  int64_t carried = OXR_MAX(call->input_count - 2, 0), most = oxr_integer_input(call, 0, INT64_MAX);
  oxr_body *body = oxr_open_body(call, "body", carried + 2);
  int64_t scanned = body->output_count - 1 - carried;
  OXR_REQUIRE(call, scanned >= 0, "its body has too few outputs");
  const oxr_array *condition = oxr_optional(call, 1);
  body->inputs[1] = condition ? condition : oxr_scalar(call, OXR_BOOL, 1);
  OXR_FOR (i, carried) body->inputs[2 + i] = oxr_input(call, 2 + i);
  arrays *lists = OXR_ROOM(call, arrays, scanned);
  const oxr_array *mark = call->newest;
  /* Without a condition the body's own is ignored; but with no count either, it must end the loop.
   */
  bool conditional = condition || !oxr_optional(call, 0);
  for (int64_t turn = 0; turn < most && (!conditional || truth_of(call, body->inputs[1])); turn++) {
    body->inputs[0] = oxr_scalar(call, OXR_INT64, (double)turn);
    oxr_run_body(call, body);
    OXR_FOR (i, carried + 1) body->inputs[1 + i] = body->outputs[i];
    OXR_FOR (i, scanned) append(call, &lists[i], body->outputs[1 + carried + i]);
    oxr_release_since(call, mark);
  }
  OXR_FOR (i, carried) oxr_give(call, i, body->inputs[2 + i]);
  OXR_FOR (i, scanned)
    oxr_give(call, carried + i, stacked(call, body, 1 + carried + i, &lists[i], 0));
}

static int64_t listed(oxr_call *call, const char *name, int64_t index) {
  oxr_list list = oxr_list_of(call, -1, name);
  OXR_REQUIRE(call, !list.count || index < list.count, "%s has too few entries", name);
  return list.count ? list.at[index] : 0;
}

/* Scans `inputs`, one for each of the body's, and writes a result for each of its outputs. */
static void scan_once(oxr_call *call, oxr_body *body, const oxr_array *const *inputs,
                      const oxr_array **results) {
  int64_t scanned = oxr_count(call, "num_scan_inputs", 0), states = body->input_count - scanned,
          gathered = body->output_count - states, steps = 0;
  OXR_REQUIRE(call, states >= 0 && gathered >= 0, "num_scan_inputs does not suit its body");
  const oxr_array **sources = OXR_ROOM(call, const oxr_array *, scanned);
  OXR_FOR (i, scanned) {
    sources[i] = oxr_moved_axis(call, inputs[states + i], listed(call, "scan_input_axes", i), 0);
    steps = sources[0]->dims[0];
    OXR_REQUIRE(call, sources[i]->dims[0] == steps, "its scanned inputs differ in length");
  }
  OXR_FOR (i, states) body->inputs[i] = inputs[i];
  arrays *lists = OXR_ROOM(call, arrays, gathered);
  const oxr_array *mark = call->newest;
  OXR_FOR (step, steps) {
    OXR_FOR (i, scanned) {
      bool backward = listed(call, call->opset < 9 ? "directions" : "scan_input_directions", i);
      body->inputs[states + i] =
          oxr_selected(call, sources[i], 0, backward ? steps - 1 - step : step);
    }
    oxr_run_body(call, body);
    OXR_FOR (i, states) body->inputs[i] = body->outputs[i];
    OXR_FOR (i, gathered) append(call, &lists[i], body->outputs[states + i]);
    oxr_release_since(call, mark);
  }
  OXR_FOR (i, states) results[i] = oxr_hold(call, body->inputs[i]);
  OXR_FOR (i, gathered) {
    const oxr_array **items = lists[i].items;
    OXR_FOR (k, listed(call, "scan_output_directions", i) ? steps / 2 : 0) {
      const oxr_array *early = items[k];
      items[k] = items[steps - 1 - k];
      items[steps - 1 - k] = early;
    }
    results[states + i] =
        stacked(call, body, states + i, &lists[i], listed(call, "scan_output_axes", i));
  }
}

/* Runs a Scan of opset 8, where everything has a batch axis in front and the first input holds
 * lengths. */
static void scan_batches(oxr_call *call) {
  oxr_body *body = oxr_open_body(call, "body", call->input_count - 1);
  int64_t batch = oxr_ranked(call, 1, 1, OXR_MAX_RANK)->dims[0];
  const oxr_array **inputs = OXR_ROOM(call, const oxr_array *, body->input_count),
                  **results = OXR_ROOM(call, const oxr_array *, body->output_count);
  arrays *lists = OXR_ROOM(call, arrays, body->output_count);
  const int64_t *lengths = oxr_index_vector(call, 0, batch);
  int64_t states = body->input_count - oxr_count(call, "num_scan_inputs", 0);
  OXR_FOR (sample, batch) {
    OXR_FOR (i, body->input_count)
      inputs[i] = oxr_selected(call, oxr_input(call, i + 1), 0, sample);
    const oxr_array *whole = inputs[body->input_count - 1];
    for (int64_t i = OXR_MAX(states, 0); lengths && i < body->input_count; i++)
      inputs[i] = oxr_narrowed(call, inputs[i], 0, 0, lengths[sample]);
    scan_once(call, body, inputs, results);
    for (int64_t i = states; lengths && i < body->output_count; i++) {
      int64_t *steps = OXR_ROOM(call, int64_t, whole->dims[0]);
      OXR_FOR (k, whole->dims[0]) steps[k] = k < results[i]->dims[0] ? k : -1;
      results[i] = oxr_picked(call, results[i], 0, whole->dims[0], steps, NULL);
    }
    OXR_FOR (i, body->output_count) append(call, &lists[i], results[i]);
  }
  OXR_FOR (i, body->output_count) oxr_give(call, i, stacked(call, body, i, &lists[i], 0));
}

static void scan(oxr_call *call) {
  if (call->opset < 9) {
    scan_batches(call);
    return;
  }
  OXR_FOR (i, call->input_count) oxr_input(call, i);
  oxr_body *body = oxr_open_body(call, "body", call->input_count);
  const oxr_array **results = OXR_ROOM(call, const oxr_array *, body->output_count);
  scan_once(call, body, call->inputs, results);
  OXR_FOR (i, body->output_count) oxr_give(call, i, results[i]);
}

const oxr_operator oxr_control_rows[] = {
    {"If", branch, 1}, {"Loop", loop, .takes_sequences = true}, {"Scan", scan}, {0}};
