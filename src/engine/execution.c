#include "engine/execution.h"

#include "tensor/describe.h"

enum {
  /* Two executions may be active, each with a segment's results and the tensors that outlive it,
   * beside a cache. A segment aims at one share of the budget and is stopped at two. */
  BUDGET_SHARES = 8,
  /* Beside computing this many bytes, making a session costs nothing. Larger segments only touch
   * new pages of the pool, which costs more than filling them. */
  LARGEST_SEGMENT = 64 << 20,
  /* With sizes unknown, segments start short and double. Past the longest, making a session is no
   * faster per node. */
  FIRST_WINDOW = 32,
  LONGEST_WINDOW = 1024
};

struct oxr_value_state {
  int holds;       /* the caller's, and one for each use by a step that has yet to run */
  int uses_here;   /* how many of those uses are in the current segment */
  size_t segment;  /* the last segment that computed it or was fed it */
  size_t estimate; /* its estimated size */
  bool given, supplied, settled;
};

static void release_values(void *context) {
  oxr_execution *self = context;
  for (size_t i = 0; i < self->program->values.count; i++) oxr_tensor_release(self->values[i]);
}

oxr_status oxr_execution_new(oxr_arena *arena, const oxr_job_context *job,
                             const oxr_program *program, oxr_execution **execution) {
  oxr_execution *self;
  size_t count = program->values.count;
  OXR_NEW(arena, self, 1);
  *self = (oxr_execution){.arena = arena, .job = job, .program = program};
  OXR_NEW(arena, self->values, count);
  OXR_NEW(arena, self->states, count);
  OXR_NEW(arena, self->cut, count);
  OXR_NEW(arena, self->watched, count);
  for (size_t i = 0; i < count; i++)
    if (program->values.items[i].constant)
      oxr_execution_give(self, (int)i, program->values.items[i].constant);
  *execution = self;
  return oxr_defer(arena, release_values, self);
}

static void store(oxr_execution *self, int value, const oxr_tensor *tensor) {
  oxr_tensor *old = self->values[value];
  self->values[value] = oxr_tensor_retain(tensor);
  oxr_tensor_release(old);
}

void oxr_execution_give(oxr_execution *self, int value, const oxr_tensor *tensor) {
  store(self, value, tensor);
  self->states[value].given = true;
}

void oxr_execution_hold(oxr_execution *self, int value) {
  if (value >= 0) self->states[value].holds++;
}

void oxr_execution_drop(oxr_execution *self, int value) {
  if (value >= 0 && --self->states[value].holds == 0 && !self->states[value].given)
    store(self, value, NULL);
}

/* Whether the value's consumers read what its producer computes. */
static bool flows(const oxr_execution *self, int value) {
  return !self->cut[value] && !self->states[value].given;
}

oxr_status oxr_execution_start(oxr_execution *self) {
  const oxr_program *program = self->program;
  bool *needed;
  OXR_NEW(self->arena, needed, program->steps.count);
  for (size_t i = program->steps.count; i-- > 0;) {
    const oxr_step *step = &program->steps.items[i];
    OXR_EACH (output, step->outputs)
      needed[i] |= *output >= 0 && (self->watched[*output] ||
                                    (self->states[*output].holds && flows(self, *output)));
    if (needed[i])
      OXR_EACH (input, step->inputs) oxr_execution_hold(self, *input);
  }
  for (size_t i = 0; i < program->steps.count; i++) {
    int step = self->order ? self->order->items[i] : (int)i;
    if (needed[step]) OXR_PUSH(self->arena, self->plan, step);
  }
  self->window = self->in_one_piece ? self->plan.count
                 : self->sizes      ? LONGEST_WINDOW
                                    : FIRST_WINDOW;
  return OXR_OK;
}

/* Notes the likely size of each output, and returns the memory that the step adds. */
static size_t estimate_step(oxr_execution *self, const oxr_step *step) {
  size_t guess = self->typical_size, total = 0;
  OXR_EACH (input, step->inputs) {
    if (*input < 0) continue;
    const oxr_tensor *tensor = self->values[*input];
    bool weight = oxr_value_at(self->program, *input)->constant && step->inputs.count > 1;
    size_t size = weight   ? 0
                  : tensor ? oxr_tensor_footprint(tensor)
                           : self->states[*input].estimate;
    guess = OXR_MAX(guess, size);
  }
  OXR_EACH (output, step->outputs) {
    if (*output < 0) continue;
    self->states[*output].estimate =
        self->sizes && self->sizes[*output] ? self->sizes[*output] : guess;
    total += self->states[*output].estimate;
  }
  return total;
}

/* Fetches the step's cut inputs, and tells whether all its inputs will be there. */
static oxr_status gather_inputs(oxr_execution *self, const oxr_step *step, bool *ready) {
  *ready = true;
  OXR_EACH (input, step->inputs) {
    if (*input < 0) continue;
    struct oxr_value_state *state = &self->states[*input];
    if (self->cut[*input] && !state->supplied) {
      state->supplied = true;
      OXR_TRY(self->supply(self->context, *input, &self->values[*input]));
    }
    *ready &= self->values[*input] || (flows(self, *input) && state->segment == self->segments);
  }
  return OXR_OK;
}

static oxr_status add_to_segment(oxr_execution *self, oxr_arena *scratch, int index,
                                 oxr_segment *segment) {
  const oxr_step *step = &self->program->steps.items[index];
  OXR_PUSH(scratch, segment->steps, index);
  OXR_EACH (input, step->inputs) {
    if (*input < 0) continue;
    struct oxr_value_state *state = &self->states[*input];
    const oxr_tensor *tensor = self->values[*input];
    state->uses_here++;
    if (!tensor || tensor == oxr_value_at(self->program, *input)->constant ||
        state->segment == self->segments)
      continue;
    state->segment = self->segments;
    OXR_PUSH(scratch, segment->feeds, (oxr_feed){*input, tensor});
  }
  OXR_EACH (output, step->outputs) {
    if (*output < 0 || !flows(self, *output)) continue;
    self->states[*output].segment = self->segments;
    self->states[*output].uses_here = 0;
  }
  return OXR_OK;
}

/* Takes steps from the plan up to `*end`, leaving out those that lack an input. */
static oxr_status choose_segment(oxr_execution *self, oxr_arena *scratch, oxr_segment *segment,
                                 size_t *end) {
  size_t share = self->in_one_piece
                     ? SIZE_MAX
                     : OXR_MIN(self->job->options->memory / BUDGET_SHARES, LARGEST_SEGMENT),
         bytes = 0;
  self->segments++;
  for (*end = self->next; *end < self->plan.count && segment->steps.count < self->window; ++*end) {
    int index = self->plan.items[*end];
    const oxr_step *step = &self->program->steps.items[index];
    bytes += estimate_step(self, step);
    if (segment->steps.count && bytes > share) break;
    bool ready;
    OXR_TRY(gather_inputs(self, step, &ready));
    if (ready) OXR_TRY(add_to_segment(self, scratch, index, segment));
  }
  OXR_EACH (index, segment->steps)
    OXR_EACH (output, self->program->steps.items[*index].outputs) {
      const struct oxr_value_state *state = *output < 0 ? NULL : &self->states[*output];
      if (state &&
          (self->watched[*output] || (flows(self, *output) && state->holds > state->uses_here)))
        OXR_PUSH(scratch, segment->wanted, *output);
    }
  return OXR_OK;
}

void oxr_text_operands(oxr_text *text, const oxr_program *program, const oxr_step *step,
                       oxr_tensor *const *values) {
  for (size_t i = 0; i < step->node->inputs.count; i++) {
    int value = step->inputs.items[i];
    if (value < 0 || !values[value]) continue;
    oxr_text_add(text, "\ninput %zu, ", i);
    oxr_text_safe(text, oxr_value_at(program, value)->name);
    oxr_text_add(text, ": ");
    oxr_text_tensor(text, values[value]);
  }
}

static oxr_status record_failure(oxr_execution *self, int index, const oxr_attempt *attempt) {
  const oxr_step *step = &self->program->steps.items[index];
  oxr_text inputs = {.arena = self->arena};
  oxr_text_operands(&inputs, self->program, step, self->values);
  const oxr_node *inner = attempt->node == step->node ? NULL : attempt->node;
  oxr_failure failure = {index, attempt->outcome, attempt->lack,
                         inner ? oxr_format(self->arena, "at node '%s' (%s) inside it, %s",
                                            oxr_node_label(inner), inner->op_type,
                                            attempt->cause.message)
                               : oxr_format(self->arena, "%s", attempt->cause.message),
                         oxr_text_string(&inputs)};
  OXR_NEED(failure.cause && failure.inputs);
  OXR_PUSH(self->arena, self->failures, failure);
  return OXR_OK;
}

/* Fails if the runtime does not know the opset. It loads a model without nodes, since no node is to
 * blame if even that fails. */
static oxr_status check_opsets(const oxr_execution *self, oxr_arena *scratch) {
  const oxr_job_context *job = self->job;
  oxr_segment empty = {.program = self->program};
  oxr_tensor *anything = oxr_tensor_new(OXR_FLOAT32, (oxr_shape){0});
  OXR_TRY(oxr_tensor_keep(scratch, anything));
  OXR_PUSH(scratch, empty.feeds, (oxr_feed){0, anything});
  oxr_attempt attempt;
  OXR_TRY(oxr_run_segment(job, scratch, &empty, 0, &attempt));
  if (attempt.lack != OXR_LACKS_OPSET) return OXR_OK;
  return OXR_FAIL(job->error, OXR_UNAVAILABLE,
                  "%s: its opset is unknown to %s; upgrade the runtime, or export at a lower opset",
                  self->program->flat->model->label, job->engine->description);
}

/* Stores the results of the plan's steps up to `end`, and releases their inputs. */
static oxr_status settle(oxr_execution *self, const oxr_segment *segment, oxr_tensor **results,
                         size_t end) {
  size_t wanted = 0, bytes = 0;
  for (; self->next < end; self->next++) {
    const oxr_step *step = &self->program->steps.items[self->plan.items[self->next]];
    OXR_EACH (output, step->outputs) {
      if (*output < 0) continue;
      const oxr_tensor *tensor =
          results && wanted < segment->wanted.count && segment->wanted.items[wanted] == *output
              ? results[wanted++]
              : NULL;
      bytes += tensor ? oxr_tensor_footprint(tensor) : 0;
      self->states[*output].settled = true;
      if (flows(self, *output) && self->states[*output].holds) store(self, *output, tensor);
      if (self->watched[*output] && self->observe)
        OXR_TRY(self->observe(self->context, *output, tensor));
    }
    OXR_EACH (input, step->inputs) oxr_execution_drop(self, *input);
  }
  if (wanted) self->typical_size = bytes / wanted;
  return OXR_OK;
}

static oxr_status run_segment(oxr_execution *self, oxr_arena *scratch) {
  const oxr_job_context *job = self->job;
  oxr_segment segment = {.program = self->program};
  size_t end;
  OXR_TRY(choose_segment(self, scratch, &segment, &end));
  size_t count = segment.steps.count;
  if (!segment.wanted.count) return settle(self, &segment, NULL, end);

  size_t limit = count > 1 && !self->in_one_piece ? job->options->memory / BUDGET_SHARES * 2 : 0;
  oxr_attempt attempt;
  oxr_status status = oxr_run_segment(job, scratch, &segment, limit, &attempt);
  if (attempt.outcome != OXR_SHORT_OF_RESOURCES || count == 1) OXR_TRY(status);
  if (attempt.outcome && count > 1) {
    self->window = count / 2;
    return OXR_OK;
  }
  if (attempt.outcome == OXR_REFUSED) OXR_TRY(check_opsets(self, scratch));
  if (attempt.outcome) OXR_TRY(record_failure(self, segment.steps.items[0], &attempt));
  if (self->window < LONGEST_WINDOW) self->window += self->window / 2 + 1;
  return settle(self, &segment, attempt.outcome ? NULL : attempt.results, end);
}

static oxr_status advance(oxr_execution *self) {
  const oxr_options *options = self->job->options;
  if (options->progress &&
      !options->progress(options->progress_context, self->stage, self->next, self->plan.count))
    return OXR_CANCELLED;
  oxr_arena scratch = {0};
  oxr_status status = run_segment(self, &scratch);
  oxr_arena_free(&scratch);
  return status;
}

oxr_status oxr_execution_reach(oxr_execution *self, int value) {
  if (!oxr_producer(self->program, value) || self->states[value].given) return OXR_OK;
  while (!self->states[value].settled && self->next < self->plan.count) OXR_TRY(advance(self));
  return OXR_OK;
}

oxr_status oxr_execution_finish(oxr_execution *self) {
  while (self->next < self->plan.count) OXR_TRY(advance(self));
  return OXR_OK;
}

const oxr_failure *oxr_execution_failure(const oxr_execution *self, int step) {
  OXR_EACH (failure, self->failures)
    if (failure->step == step) return failure;
  return NULL;
}

oxr_status oxr_fetch(oxr_arena *arena, const oxr_job_context *job, const oxr_program *program,
                     const oxr_feeds *feeds, const oxr_ids *values, oxr_execution **execution) {
  OXR_TRY(oxr_execution_new(arena, job, program, execution));
  (*execution)->in_one_piece = true;
  OXR_EACH (feed, *feeds) oxr_execution_give(*execution, feed->value, feed->tensor);
  OXR_EACH (value, *values) oxr_execution_hold(*execution, *value);
  OXR_TRY(oxr_execution_start(*execution));
  return oxr_execution_finish(*execution);
}

oxr_status oxr_execute(oxr_arena *arena, const oxr_job_context *job, const oxr_program *program,
                       const oxr_feeds *feeds, oxr_execution **execution) {
  return oxr_fetch(arena, job, program, feeds, &program->outputs, execution);
}

void oxr_text_failure(oxr_text *text, const oxr_failure *failure) {
  const char *verb = failure->outcome == OXR_CRASHED   ? "crashes the runtime"
                     : failure->outcome == OXR_REFUSED ? "cannot be loaded"
                                                       : "fails to run";
  oxr_text_add(text, "%s: %s%s", verb, failure->cause, failure->inputs);
}

void oxr_text_attempt(oxr_text *text, const oxr_attempt *attempt) {
  oxr_text_failure(
      text,
      &(oxr_failure){.outcome = attempt->outcome, .cause = attempt->cause.message, .inputs = ""});
}

oxr_reason oxr_failure_reason(oxr_outcome outcome) {
  return outcome == OXR_CRASHED ? OXR_WHY_NODE_CRASHES : OXR_WHY_NODE_FAILS;
}
