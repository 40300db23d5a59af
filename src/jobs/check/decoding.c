/* Checks that decoding step by step with a cache gives the same as one pass over the sequence. */
#include "data/generate.h"
#include "jobs/check/sizes.h"
#include "probe/thresholds.h"

/* With several rows, only three single tokens can be decoded, because generated masks pad a longer
 * cache in all rows but the first. */
enum { AFTER_PROMPT = 4, SHORTEST_PROMPT = 2 };

/* The share of the budget for one step's tensors, while a difference is traced. */
enum { TRACE_SHARE = 4 };

/* The cache is also stepped past so many windows, each of which may be so long. */
enum { MOST_WINDOWS = 2, LONGEST_WINDOW = 4096, PAST_WINDOW = 8 };

static const char PRESENT_WORDS[] = "present past cache key value";

typedef struct decoder {
  oxr_checker *checker;
  oxr_arena *arena;
  oxr_free_dims dims;
  oxr_ids sequence, past;
  int *presents; /* for each value: if it is a cache input, the output that updates it; else -1 */
  bool has_encoder;
  size_t length, start, count; /* the sequence's length; the current step's range */
  oxr_feeds whole, step;
  const oxr_tensor **kept;
  size_t kept_bytes;
  oxr_agreement *agreements;
} decoder;

static oxr_role role_of(const oxr_checker *checker, oxr_feed feed) {
  return oxr_role_of(oxr_value_at(checker->program, feed.value)->name, feed.tensor->dtype,
                     feed.tensor->rank);
}

/* Returns the output that concatenates this cache with new entries, or -1. */
static int extension_of(const oxr_program *program, int cache) {
  OXR_EACH (output, program->outputs) {
    const oxr_step *step = oxr_producer(program, *output);
    while (step && oxr_node_is(step->node, "Identity"))
      step = oxr_producer(program, oxr_operand(step, 0));
    if (step && oxr_node_is(step->node, "Concat") && oxr_ids_find(&step->inputs, cache) >= 0)
      return *output;
  }
  return -1;
}

/* Pairs cache inputs with outputs by name and in order, keeping self-attention and cross-attention
 * apart. */
static oxr_status pair_caches(decoder *self, bool *paired) {
  const oxr_checker *checker = self->checker;
  const oxr_program *program = checker->program;
  OXR_NEW(self->arena, self->presents, program->values.count);
  memset(self->presents, -1, program->values.count * sizeof(int));
  *paired = true;
  for (int cross = 0; cross < 2; cross++) {
    size_t next = 0;
    OXR_EACH (feed, checker->inputs.feeds) {
      self->has_encoder |= oxr_mentions(oxr_value_at(program, feed->value)->name, "decoder_input");
      if (role_of(self->checker, *feed) != (cross ? OXR_ROLE_ENCODER_CACHE : OXR_ROLE_CACHE))
        continue;
      while (next < program->outputs.count && self->presents[feed->value] < 0) {
        int output = program->outputs.items[next++];
        const char *name = oxr_value_at(program, output)->name;
        if (oxr_mentions(name, PRESENT_WORDS) && oxr_mentions(name, "encoder cross") == cross &&
            checker->plain->values[output]->rank == feed->tensor->rank)
          self->presents[feed->value] = output;
      }
      if (self->presents[feed->value] < 0)
        self->presents[feed->value] = extension_of(program, feed->value);
      *paired &= cross || self->presents[feed->value] >= 0;
    }
  }
  return OXR_OK;
}

/* Slices a tensor of the whole pass to match one of the current step. Gives NULL if no slice
 * does. */
static oxr_status align(const decoder *self, oxr_arena *arena, const oxr_tensor *whole,
                        const oxr_tensor *part, const oxr_tensor **aligned) {
  *aligned = whole->rank == part->rank && oxr_is_real(whole->dtype) ? whole : NULL;
  for (size_t axis = 0; *aligned && axis < whole->rank; axis++) {
    size_t size = (size_t)part->dims[axis];
    if (whole->dims[axis] == part->dims[axis]) continue;
    if ((size_t)whole->dims[axis] != self->length ||
        (size != self->count && size != self->start + self->count))
      *aligned = NULL;
    else
      OXR_TRY(
          oxr_take_range(arena, *aligned, axis, self->start + self->count - size, size, aligned));
  }
  return OXR_OK;
}

static oxr_status generate(const decoder *self, oxr_feeds *feeds) {
  oxr_free_dims dims;
  oxr_input_search inputs;
  OXR_TRY(oxr_resize(self->arena, &self->dims, &self->sequence, (int64_t)self->count, &dims));
  OXR_TRY(oxr_resize(self->arena, &dims, &self->past, (int64_t)self->start, &dims));
  OXR_TRY(oxr_make_inputs(self->checker, self->arena, &dims, 0, &inputs));
  *feeds = inputs.feeds;
  return OXR_OK;
}

/* Builds the step's inputs. Masks and positions are generated; tokens and caches come from the runs
 * so far. */
static oxr_status feed_step(decoder *self, const oxr_execution *before) {
  OXR_TRY(generate(self, &self->step));
  for (size_t i = 0; i < self->step.count; i++) {
    oxr_feed *feed = &self->step.items[i];
    const oxr_tensor *whole = self->whole.items[i].tensor, *part = NULL;
    const char *name = oxr_value_at(self->checker->program, feed->value)->name;
    oxr_role role = role_of(self->checker, *feed);
    int present = self->presents[feed->value];
    bool of_encoder = self->has_encoder
                          ? !oxr_mentions(name, "decoder cache position") && role != OXR_ROLE_CACHE
                          : oxr_mentions(name, "encoder");
    if (before && present >= 0 && before->values[present]->count)
      part = before->values[present];
    else if (of_encoder || role == OXR_ROLE_ENCODER_CACHE)
      part = before ? before->values[feed->value] : whole;
    else if (role == OXR_ROLE_DATA && whole->count != feed->tensor->count)
      OXR_TRY(align(self, self->arena, whole, feed->tensor, &part));
    if (part) feed->tensor = part;
  }
  return OXR_OK;
}

static double limit_of(const decoder *self) { return oxr_path_limit(self->checker->roundoff); }

static oxr_status keep(void *context, int value, const oxr_tensor *tensor) {
  decoder *self = context;
  size_t budget = self->checker->job->options->memory / TRACE_SHARE;
  if (!tensor || tensor->size > (budget - self->kept_bytes) / 16) return OXR_OK;
  self->kept_bytes += tensor->size;
  self->kept[value] = tensor;
  return oxr_tensor_keep(self->arena, oxr_tensor_retain(tensor));
}

/* Compares a value with the one that was kept. Sizes, and numbers computed from them, are expected
 * to differ. */
static oxr_status compare_with_kept(void *context, int value, const oxr_tensor *tensor) {
  const decoder *self = context;
  const oxr_tensor *part = self->kept[value], *aligned = NULL;
  if (!tensor || !part ||
      (part->count == tensor->count && (!oxr_is_float(part->dtype) || part->count < 2)))
    return OXR_OK;
  oxr_arena scratch = {0};
  oxr_status status = align(self, &scratch, tensor, part, &aligned);
  if (!status && aligned)
    self->agreements[value] =
        oxr_output_error(aligned, part) > limit_of(self) ? OXR_UNLIKE : OXR_ALIKE;
  oxr_arena_free(&scratch);
  return status;
}

static oxr_status report(decoder *self, int output, double error) {
  oxr_checker *checker = self->checker;
  const oxr_program *program = checker->program;
  const oxr_step *origin;
  OXR_NEW(self->arena, self->kept, program->values.count);
  OXR_NEW(self->arena, self->agreements, program->values.count);
  OXR_TRY(oxr_watch_all(checker, &self->step, keep, self));
  OXR_TRY(oxr_watch_all(checker, &self->whole, compare_with_kept, self));
  OXR_TRY(oxr_trace_difference(self->arena, program, self->agreements, output, &origin));
  bool quantized =
      checker->quantizes && (!origin || oxr_mentions(origin->node->op_type, "quantize nbits"));
  oxr_text text = {.arena = self->arena};
  oxr_text_add(&text,
               "stepping with the cache departs here from one pass over the sequence%s\n"
               "with %zu of %zu positions cached and %zu new, the output '",
               quantized ? ", as quantization may" : "", self->start, self->length, self->count);
  oxr_text_safe(&text, oxr_value_at(program, output)->name);
  oxr_text_add(&text, isfinite(error) ? "' is off by %.3g%%" : "' has NaN or infinity",
               100 * error);
  oxr_draft_finding *finding;
  OXR_TRY(oxr_add_to_stage(checker, OXR_SHAPES, !quantized,
                           quantized ? OXR_WHY_CACHE_QUANTIZATION : OXR_WHY_CACHE_DIFFERS,
                           origin ? origin->node : NULL, &text, &finding));
  finding->effect = error;
  return oxr_keep_witness(checker->job, checker->arena, program, &self->step, finding);
}

/* Compares the step's outputs with the whole pass. `*compared` counts those that had a
 * counterpart. */
static oxr_status compare_step(const decoder *self, const oxr_execution *whole,
                               const oxr_execution *step, size_t *compared, int *worst,
                               double *error) {
  bool is_last = self->start + self->count == self->length;
  OXR_EACH (output, self->checker->program->outputs) {
    const oxr_tensor *part = step->values[*output], *aligned;
    OXR_TRY(align(self, self->arena, whole->values[*output], part, &aligned));
    /* An output whose shape does not follow the sequence, such as the last position's logits, is
     * comparable only at the last step. */
    if (!aligned || !oxr_is_float(part->dtype) || (aligned == whole->values[*output] && !is_last))
      continue;
    double own = oxr_output_error(aligned, part);
    ++*compared;
    if (own > *error) *worst = *output;
    *error = fmax(*error, own);
  }
  return OXR_OK;
}

static oxr_status step_through(decoder *self, const size_t *steps, const char **outcome,
                               bool *complete) {
  const oxr_checker *checker = self->checker;
  oxr_execution *whole, *step = NULL;
  for (const size_t *count = steps; *count; count++) self->count = self->length += *count;
  OXR_TRY(generate(self, &self->whole));
  OXR_TRY(oxr_execute(self->arena, checker->job, checker->program, &self->whole, &whole));
  *outcome = "; its cache is not stepped, as it does not run with an empty one";
  size_t compared = 0;
  for (const size_t *count = steps; *count && !whole->failures.count; self->start += *count++) {
    int worst = -1;
    double error = 0;
    self->count = *count;
    OXR_TRY(feed_step(self, step));
    OXR_TRY(oxr_execute(self->arena, checker->job, checker->program, &self->step, &step));
    *outcome = "; its cache is not stepped to the end, as the model fails on it";
    if (step->failures.count) break;
    OXR_TRY(compare_step(self, whole, step, &compared, &worst, &error));
    *outcome = "; its cache changes the result";
    if (error > limit_of(self)) return report(self, worst, error);
    *outcome = compared ? "; its cache agrees with one pass" : "; its steps could not be compared";
  }
  *complete &= compared && self->start == self->length;
  return OXR_OK;
}

/* Finds the shortest window of at least `length` tokens: a constant that positions are compared
 * with, an attribute, or the length to which an output is cut. Leaves 0 if there is none. */
static oxr_status find_window(const decoder *self, size_t length, size_t *window) {
  const oxr_program *program = self->checker->program;
  oxr_thresholds thresholds = {0};
  OXR_EACH (step, program->steps) {
    bool cuts_output = oxr_node_is(step->node, "Slice") &&
                       oxr_value_at(program, step->outputs.items[0])->is_output;
    if (step->is_live &&
        (cuts_output || !oxr_node_is(step->node, "Slice Cast Clip Gather Exp Equal")))
      OXR_TRY(
          oxr_add_thresholds(self->arena, program, step, &thresholds, self->checker->job->error));
  }
  *window = 0;
  OXR_EACH (each, thresholds) {
    double size = fabs(each->number);
    if (size == floor(size) && size >= (double)length && size <= LONGEST_WINDOW &&
        (!*window || size < (double)*window))
      *window = (size_t)size;
  }
  return OXR_OK;
}

/* Whether one pass over so many tokens fits the budget, given the tensors of the first inputs. */
static bool can_afford(const decoder *self, size_t length, size_t usual_length) {
  const oxr_checker *checker = self->checker;
  double largest = 0, growth = (double)length / (double)usual_length;
  for (size_t i = 0; i < checker->program->values.count; i++)
    if (!checker->program->values.items[i].is_fixed)
      largest = fmax(largest, (double)checker->sizes[i]);
  /* Attention's scores take about this much for each pair of tokens. */
  double scores = 32 * sizeof(float) * (double)length * (double)length;
  return largest * growth + scores <= (double)checker->job->options->memory / TRACE_SHARE;
}

/* Decodes again, past each window. A length that the model refuses shows nothing. */
static oxr_status step_past_windows(decoder *self, oxr_text *detail) {
  oxr_checker *checker = self->checker;
  size_t known = checker->findings.count, usual_length = self->length, window;
  for (int turn = 0; turn < MOST_WINDOWS && checker->findings.count == known; turn++) {
    OXR_TRY(find_window(self, self->length, &window));
    if (!window) break;
    if (!can_afford(self, window + PAST_WINDOW, usual_length)) {
      oxr_text_add(detail, " (not past %zu tokens, which needs more --memory)", window);
      break;
    }
    const size_t steps[] = {window + PAST_WINDOW - AFTER_PROMPT, 1, 1, 2, 0};
    const char *outcome;
    bool complete = true;
    self->length = self->start = 0;
    OXR_TRY(step_through(self, steps, &outcome, &complete));
    if (checker->findings.count > known) oxr_text_add(detail, ", but not past %zu tokens", window);
    if (!complete) break;
    checker->report->inputs_tried++;
  }
  return OXR_OK;
}

bool oxr_has_cache(const oxr_checker *checker) {
  OXR_EACH (feed, checker->inputs.feeds) {
    if (role_of(checker, *feed) != OXR_ROLE_CACHE) continue;
    /* With three axes it could also be the past of a time series, so the output's name must fit
     * too. */
    OXR_EACH (output, checker->program->outputs)
      if (checker->plain->values[*output]->rank == feed->tensor->rank &&
          (feed->tensor->rank > 3 ||
           oxr_mentions(oxr_value_at(checker->program, *output)->name, PRESENT_WORDS)))
        return true;
  }
  return false;
}

oxr_status oxr_check_cache(oxr_checker *checker, oxr_arena *arena, const oxr_free_dims *dims,
                           const oxr_ids *batch, oxr_text *detail, bool *complete) {
  decoder self = {checker, arena};
  bool one_row = true, paired;
  if (!oxr_has_cache(checker)) return OXR_OK;
  OXR_EACH (feed, checker->inputs.feeds)
    one_row &= role_of(checker, *feed) != OXR_ROLE_MASK || batch->count || !feed->tensor->rank ||
               feed->tensor->dims[0] == 1;
  OXR_TRY(oxr_resize(arena, dims, batch, 1, &self.dims));
  OXR_TRY(oxr_dims_meaning(arena, dims, OXR_SEQUENCE, &self.sequence));
  OXR_TRY(oxr_dims_meaning(arena, dims, OXR_PAST, &self.past));
  OXR_TRY(pair_caches(&self, &paired));
  const char *outcome = !self.past.count ? "; its cache is not stepped, as it has a fixed size"
                        : !self.sequence.count
                            ? "; its cache is not stepped, as it takes a fixed number of tokens"
                            : "; its cache is not stepped, as its outputs were not recognized";
  bool can_step = paired && self.sequence.count && self.past.count;
  *complete &= can_step;
  if (can_step) {
    /* Decode past + sequence tokens, a length that is known to work. After the prompt come single
     * tokens, and then two at once, which needs the causal mask to be offset. */
    int64_t length = INT64_MAX;
    OXR_EACH (position, self.sequence)
      length = OXR_MIN(length, dims->items[*position].size + dims->items[self.past.items[0]].size);
    const size_t steps[2][5] = {{1, 1, 1},
                                {(size_t)OXR_MAX(length - AFTER_PROMPT, SHORTEST_PROMPT), 1, 1, 2}};
    OXR_TRY(step_through(&self, steps[one_row], &outcome, complete));
  }
  oxr_text_add(detail, "%s", outcome);
  bool agrees = can_step && one_row && self.start == self.length;
  return agrees && checker->job->options->probes ? step_past_windows(&self, detail) : OXR_OK;
}
