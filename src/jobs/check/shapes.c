/* Runs the model with each free dimension at other sizes. */
#include "data/windows.h"
#include "jobs/check/sizes.h"
#include "tensor/describe.h"

#include <inttypes.h>

/* What happened at one size. */
typedef struct outcome {
  enum { RUNS, FAILS, STAYS, LOSES_AXIS, MISDECLARED, ONE_ROW } kind;
  int64_t size;
  double bytes;              /* of the outputs, if it ran */
  const oxr_step *step;      /* the step that fails, or that gives the wrong output */
  const char *account;       /* "it fails to run: ..." */
  oxr_draft_finding failure; /* holds the reproducer and the witness */
} outcome;

typedef struct sweep {
  oxr_checker *checker;
  oxr_arena *arena;
  oxr_free_dims dims;
  size_t sizes_tried;
  bool in_doubt, lacks_room;
  const oxr_free_dim *batch;   /* the batch, while that is varied; else NULL */
  const oxr_free_dim *suspect; /* a dimension that has failed at one size, or NULL */
} sweep;

static const char *name_group(const sweep *self, const oxr_ids *group, const int64_t *size) {
  oxr_text text = {.arena = self->arena};
  OXR_EACH (position, *group) {
    oxr_text_add(&text, position == group->items ? "" : size ? ", " : " and ");
    oxr_text_safe(&text, self->dims.items[*position].name);
    if (size) oxr_text_add(&text, "=%" PRId64, *size);
  }
  return oxr_text_string(&text);
}

static oxr_status find_failure(const sweep *self, oxr_arena *arena, const oxr_feeds *feeds,
                               const oxr_attempt *attempt, outcome *result) {
  oxr_checker *checker = self->checker;
  oxr_execution *run;
  OXR_TRY(oxr_execute(arena, checker->job, checker->program, feeds, &run));
  oxr_text text = {.arena = self->arena};
  result->kind = FAILS;
  if (run->failures.count) {
    bool complete;
    oxr_reproducer reproducer = {OXR_DOES_NOT_RUN};
    result->step = &checker->program->steps.items[run->failures.items[0].step];
    oxr_text_node(&text, result->step->node);
    oxr_text_add(&text, " ");
    oxr_text_failure(&text, run->failures.items);
    OXR_TRY(oxr_fetch(arena, checker->job, checker->program, feeds, &result->step->inputs, &run));
    OXR_TRY(oxr_step_segment(arena, checker->program, result->step, run->values,
                             &reproducer.segment, &complete));
    if (complete) OXR_TRY(oxr_attach_reproducer(checker, &result->failure, reproducer));
  } else {
    oxr_text_add(&text, "each node runs, but an ordinary session ");
    oxr_text_attempt(&text, attempt);
  }
  OXR_NEED(result->account = oxr_text_string(&text));
  return OXR_OK;
}

/* Whether an output axis kept its size although it is declared to follow an input axis that
 * changed. */
static bool stays(const oxr_checker *checker, const oxr_feeds *feeds, int value,
                  const oxr_tensor *got) {
  const oxr_tensor_type *type =
      oxr_declared_tensor(oxr_value_at(checker->program, value)->declared);
  const oxr_tensor *usual = checker->plain->values[value];
  for (size_t i = 0; type && type->shape && i < OXR_MIN(type->shape->dims.count, got->rank); i++) {
    const char *symbol = type->shape->dims.items[i].symbol;
    if (got->dims[i] == usual->dims[i] &&
        oxr_size_of_symbol(checker->program, &checker->inputs.feeds, symbol) == usual->dims[i] &&
        oxr_size_of_symbol(checker->program, feeds, symbol) != got->dims[i])
      return true;
  }
  return false;
}

/* Whether a longer length changed the number of rows instead, as after a Reshape to [-1, 8]. */
static bool folds(const oxr_free_dim *dim, const oxr_tensor *usual, const oxr_tensor *got) {
  bool kept = false;
  for (size_t i = 1; i < got->rank; i++)
    kept |= usual->dims[i] == dim->size && got->dims[i] == dim->size;
  return kept && dim->axis > 0 && dim->size > 1 && got->dims[0] != usual->dims[0];
}

/* Whether an output has one row at both sizes of a batch, and the rows went into another axis. */
static bool joins_rows(const oxr_free_dim *batch, int64_t rows, const oxr_tensor *usual,
                       const oxr_tensor *got) {
  bool grew = false, has_rows = false;
  for (size_t i = 1; i < got->rank; i++) {
    grew |= got->dims[i] && got->dims[i] * batch->size == usual->dims[i] * rows;
    has_rows |= got->dims[i] == rows && usual->dims[i] == batch->size;
  }
  return grew && !has_rows && got->dims[0] == 1 && usual->dims[0] == 1;
}

static oxr_status examine_outputs(const sweep *self, const oxr_segment *whole,
                                  oxr_tensor *const *results, outcome *result) {
  const oxr_checker *checker = self->checker;
  for (size_t i = 0; i < whole->wanted.count && result->kind == RUNS; i++) {
    int value = whole->wanted.items[i];
    const oxr_value *own = oxr_value_at(checker->program, value);
    const oxr_tensor *got = results[i], *usual = checker->plain->values[value];
    if (own->producer >= 0) result->bytes += (double)oxr_tensor_footprint(got);
    if (oxr_is_sequence(got) || own->producer < 0) continue;
    result->kind = got->rank < usual->rank && result->size == 1 ? LOSES_AXIS
                   : got->rank != usual->rank                   ? RUNS
                   : stays(checker, &whole->feeds, value, got) ||
                           (self->suspect && folds(self->suspect, usual, got))
                       ? STAYS
                   : self->batch && joins_rows(self->batch, result->size, usual, got) ? ONE_ROW
                   : !oxr_fits_shape(own->declared, got)                              ? MISDECLARED
                                                                                      : RUNS;
    if (result->kind == RUNS) continue;
    oxr_text text = {.arena = self->arena};
    oxr_text_add(&text, "the output '");
    oxr_text_safe(&text, own->name);
    oxr_text_add(&text, result->kind == STAYS     ? "' does not follow: it is "
                        : result->kind == ONE_ROW ? "' has one row: it is "
                                                  : "' loses an axis: it is ");
    oxr_text_type(&text, got);
    result->step = oxr_producer(checker->program, value);
    OXR_NEED(result->account = oxr_text_string(&text));
  }
  return OXR_OK;
}

static oxr_status run_in(sweep *self, oxr_arena *arena, const oxr_ids *group, bool optimized,
                         outcome *result) {
  oxr_checker *checker = self->checker;
  oxr_free_dims dims;
  oxr_input_search inputs;
  oxr_segment whole;
  oxr_compiled compiled;
  const char *sizes = name_group(self, group, &result->size),
             *where = sizes ? oxr_format(arena, " with %s", sizes) : NULL;
  OXR_NEED(where);
  OXR_TRY(oxr_resize(arena, &self->dims, group, result->size, &dims));
  OXR_TRY(oxr_make_inputs(checker, arena, &dims, 0, &inputs));
  bool fit;
  OXR_TRY(oxr_windows_fit(checker->program, &inputs.feeds, &fit));
  OXR_TRY(oxr_run_whole(checker, arena, &inputs.feeds,
                        (oxr_engine_settings){OXR_UNOPTIMIZED, .lean = true}, &whole, &compiled));
  /* What a runtime makes of an input that is too short for a window means nothing. */
  if (!fit && !compiled.attempt.outcome) return OXR_OK;
  if (compiled.attempt.outcome)
    OXR_TRY(find_failure(self, arena, &inputs.feeds, &compiled.attempt, result));
  else
    OXR_TRY(examine_outputs(self, &whole, compiled.attempt.results, result));
  bool stale = false;
  if (result->kind == MISDECLARED || (result->kind == FAILS && !result->step))
    OXR_TRY(oxr_find_stale_declaration(checker, &inputs.feeds, where, &stale));
  if (stale) result->kind = MISDECLARED;
  result->failure.is_fault = result->kind != RUNS;
  OXR_TRY(oxr_keep_witness(checker->job, checker->arena, checker->program, &inputs.feeds,
                           &result->failure));
  checker->report->inputs_tried += result->kind == RUNS && optimized;
  self->sizes_tried += optimized;
  return result->kind == RUNS && optimized
             ? oxr_recheck_optimizers(checker, &inputs.feeds, compiled.attempt.results, where)
             : OXR_OK;
}

static oxr_status run_at(sweep *self, const oxr_ids *group, int64_t size, bool optimized,
                         outcome *result) {
  oxr_arena scratch = {0};
  *result = (outcome){.size = size};
  /* The outputs are taken to grow with the size. Optimizations make a second copy of them. */
  int64_t own = group->count ? self->dims.items[group->items[0]].size : 0;
  double growth = own ? (double)size / (double)own : 1;
  bool has_room = oxr_has_room_for(self->checker, optimized ? 2 * growth : growth);
  self->lacks_room |= !has_room;
  if (!oxr_has_room_for(self->checker, growth)) return OXR_OK;
  optimized &= has_room;
  oxr_status status = run_in(self, &scratch, group, optimized, result);
  oxr_arena_free(&scratch);
  return status;
}

static oxr_status report(const sweep *self, const oxr_ids *group, const outcome *result,
                         oxr_reason reason, bool is_fault, const oxr_step *cause, oxr_text *text) {
  oxr_checker *checker = self->checker;
  const char *sizes = name_group(self, group, &result->size);
  OXR_NEED(sizes);
  oxr_text_add(text, "\nwith %s, %s", sizes, result->account);
  const oxr_step *blamed = cause ? cause : result->step;
  oxr_draft_finding *finding = NULL;
  /* One constant may freeze several dimensions. */
  OXR_EACH (each, checker->findings)
    if (blamed && oxr_equal(oxr_reason_kind(each->reason), oxr_reason_kind(reason)) &&
        each->is_fault == is_fault && each->nodes.count && each->nodes.items[0] == blamed->node)
      finding = each;
  if (finding) {
    const char *line = oxr_text_string(text);
    OXR_NEED(line);
    OXR_NEED(finding->message = oxr_format(&checker->report->arena, "%.*s\n%s",
                                           (int)strcspn(line, "\n"), line, finding->message));
    return OXR_OK;
  }
  OXR_TRY(oxr_add_to_stage(checker, OXR_SHAPES, is_fault, reason, blamed ? blamed->node : NULL,
                           text, &finding));
  finding->reproducer = result->failure.reproducer;
  finding->witness = result->failure.witness;
  return OXR_OK;
}

/* Finds which dimensions of a group also fail when changed alone. If none does, the whole group is
 * blamed. */
static oxr_status narrow_group(sweep *self, const oxr_ids *group, int64_t size, oxr_ids *frozen) {
  for (size_t i = 0; group->count > 1 && i < group->count; i++) {
    outcome alone;
    OXR_TRY(run_at(self, &(oxr_ids){&group->items[i], 1}, size, false, &alone));
    if (alone.kind != RUNS) OXR_PUSH(self->arena, *frozen, group->items[i]);
  }
  if (!frozen->count) *frozen = *group;
  return OXR_OK;
}

static oxr_status report_frozen(sweep *self, const oxr_ids *group, const outcome *result) {
  const oxr_program *program = self->checker->program;
  oxr_ids frozen = {0};
  OXR_TRY(narrow_group(self, group, result->size, &frozen));
  const oxr_free_dim *dim = &self->dims.items[frozen.items[0]];
  oxr_constant_use reading = {0};
  if (result->step)
    OXR_TRY(oxr_find_freezing_constant(self->arena, program, result->step, dim->size, &reading));
  const char *names = name_group(self, &frozen, NULL);
  OXR_NEED(names);
  oxr_text text = {.arena = self->arena};
  oxr_text_add(&text, "%s %s declared free, but frozen", names, frozen.count > 1 ? "are" : "is");
  if (!reading.step || reading.holds_size) oxr_text_add(&text, " at %" PRId64, dim->size);
  if (reading.step) {
    oxr_text_add(&text, " by the constant '");
    oxr_text_safe(&text, oxr_value_at(program, reading.constant)->name);
    oxr_text_add(&text, "', ");
    oxr_text_tensor(&text, oxr_value_at(program, reading.constant)->constant);
  }
  /* An unnamed dimension is not promised to be free, and a number of features is seldom meant to
   * be. */
  bool counts_features = oxr_mentions(dim->name, "channel feature hidden") || dim->is_dictated ||
                         (dim->meaning == OXR_SEQUENCE && dim->value >= 0 &&
                          dim->axis + 1 == self->checker->plain->values[dim->value]->rank &&
                          result->step && oxr_node_is(result->step->node, "MatMul Gemm"));
  bool is_fault =
      dim->is_named &&
      (!counts_features || oxr_mentions(dim->name, "batch seq len time token frame height width"));
  /* If no constant holds the size, the failure may come from generated integers that do not suit
   * it. */
  bool doubt = false;
  OXR_EACH (feed, self->checker->inputs.feeds)
    doubt |= is_fault && result->kind == FAILS && !reading.holds_size && dim->size > 1 &&
             oxr_is_integer(feed->tensor->dtype);
  self->in_doubt |= doubt;
  if (doubt)
    oxr_text_add(&text, ", unless it is the generated inputs that do not suit other sizes");
  return report(self, group, result, OXR_WHY_FROZEN_DIMENSION, is_fault && !doubt, reading.step,
                &text);
}

/* Reports a failure at size 1. That is normal for a window, a pool or a top-k, but a fault for a
 * batch or a Squeeze without axes. */
static oxr_status report_one(const sweep *self, const oxr_ids *group, const outcome *result) {
  const oxr_free_dim *dim = &self->dims.items[group->items[0]];
  const oxr_step *squeeze = NULL;
  if (result->step)
    OXR_TRY(
        oxr_find_squeeze_without_axes(self->arena, self->checker->program, result->step, &squeeze));
  bool is_fault = (squeeze && result->kind != STAYS &&
                   !(result->step && oxr_mentions(result->step->node->op_type, "conv pool"))) ||
                  (result->kind == FAILS && oxr_is_batch(self->checker, dim));
  oxr_text text = {.arena = self->arena};
  oxr_text_add(&text, squeeze && is_fault
                          ? "it has no axes, so it also drops a dimension that happens to be 1"
                          : "the model does not take a size of 1");
  return report(self, group, result,
                squeeze && is_fault ? OXR_WHY_SQUEEZE_WITHOUT_AXES : OXR_WHY_REFUSES_SIZE_ONE,
                is_fault, is_fault ? squeeze : NULL, &text);
}

/* Reports a batch that comes out as one row. That is a fault if a Reshape has a batch of 1 written
 * into it, as tracing leaves it. */
static oxr_status report_one_row(const sweep *self, const oxr_ids *group, const outcome *result) {
  const oxr_program *program = self->checker->program;
  oxr_constant_use reading;
  OXR_TRY(oxr_find_freezing_constant(self->arena, program, result->step, 1, &reading));
  oxr_text text = {.arena = self->arena};
  oxr_text_add(&text, "the rows of the batch come out as one");
  if (reading.holds_size) {
    oxr_text_add(&text, ", since the constant '");
    oxr_text_safe(&text, oxr_value_at(program, reading.constant)->name);
    oxr_text_add(&text, "' holds a batch of 1: ");
    oxr_text_tensor(&text, oxr_value_at(program, reading.constant)->constant);
  }
  return report(self, group, result, OXR_WHY_BATCH_FOLDED, reading.holds_size,
                reading.holds_size ? reading.step : NULL, &text);
}

/* Runs a group of dimensions at other sizes. Sets `*free` if some size other than 1 and the
 * original works. */
static oxr_status vary(sweep *self, const oxr_ids *group, bool *free) {
  const oxr_free_dim *dim = &self->dims.items[group->items[0]];
  int64_t own = dim->size;
  const int64_t sizes[] = {oxr_nearby_size(dim), 2 * own, own - 1, own / 2};
  outcome first, other;
  self->batch = oxr_is_batch(self->checker, dim) ? dim : NULL;
  OXR_TRY(run_at(self, group, sizes[0], true, &first));
  self->batch = NULL;
  *free = false;
  if (first.kind == ONE_ROW) return report_one_row(self, group, &first);
  other = first;
  self->suspect = dim;
  for (size_t i = 1; i < OXR_COUNT(sizes) && other.kind == FAILS; i++)
    if (sizes[i] > 1 && sizes[i] != sizes[0]) OXR_TRY(run_at(self, group, sizes[i], true, &other));
  self->suspect = NULL;
  *free = other.kind == RUNS;
  if (other.kind == MISDECLARED) return OXR_OK;
  if (!*free) return report_frozen(self, group, &first);
  if (first.kind != RUNS) {
    oxr_text text = {.arena = self->arena};
    oxr_text_add(&text, "the model takes a size of %" PRId64 " or %" PRId64 ", but not any", own,
                 other.size);
    return report(self, group, &first, OXR_WHY_REFUSES_SOME_SIZES, oxr_is_batch(self->checker, dim),
                  NULL, &text);
  }
  if (own == 1 || !oxr_may_be_one(dim)) return OXR_OK;
  OXR_TRY(run_at(self, group, 1, true, &other));
  return other.kind == RUNS || other.kind == MISDECLARED ? OXR_OK : report_one(self, group, &other);
}

/* Where the outputs are too large to be held at other sizes, goes on from smaller inputs. */
static oxr_status shorten(sweep *self, oxr_ids *shortened) {
  /* Lengths come after the batch, and are cut first. */
  for (int i = (int)self->dims.count; i-- > 0;) {
    const oxr_free_dim *dim = &self->dims.items[i];
    int64_t size = oxr_shorter_size(self->checker, dim);
    oxr_ids group;
    OXR_TRY(oxr_dims_of_group(self->arena, &self->dims, i, &group));
    if (!group.count || size == dim->size) continue;
    outcome result;
    self->suspect = dim;
    OXR_TRY(run_at(self, &group, size, false, &result));
    self->suspect = NULL;
    if (result.kind != RUNS || result.bytes == 0 || result.bytes >= oxr_output_bytes(self->checker))
      continue;
    oxr_free_dims dims;
    bool runs;
    OXR_TRY(oxr_resize(self->arena, &self->dims, &group, size, &dims));
    OXR_TRY(oxr_start_from(self->checker, self->arena, &dims, &runs));
    if (!runs) continue;
    self->dims = dims;
    OXR_EACH (position, group) OXR_PUSH(self->arena, *shortened, *position);
  }
  return OXR_OK;
}

static oxr_status vary_all(sweep *self, oxr_ids *batch, oxr_names *names) {
  bool free;
  OXR_TRY(oxr_dims_meaning(self->arena, &self->dims, OXR_BATCH, batch));
  for (int i = 0; i < (int)self->dims.count; i++) {
    oxr_ids group;
    OXR_TRY(oxr_dims_of_group(self->arena, &self->dims, i, &group));
    if (group.count) OXR_TRY(vary(self, &group, &free));
    if (group.count && !free && self->dims.items[i].meaning == OXR_BATCH) batch->count = 0;
  }
  for (int i = 0; i < (int)self->dims.count; i++) {
    const oxr_free_dim *dim = &self->dims.items[i];
    if (!dim->is_derived) OXR_PUSH(self->arena, *names, dim->name);
    if (!dim->is_derived && dim->is_dictated) OXR_TRY(vary(self, &(oxr_ids){&i, 1}, &free));
  }
  return OXR_OK;
}

/* Whether an input is named for tokens, embeddings or hidden states. A lone attention layer has a
 * cache too, but nobody decodes with it. */
static bool takes_tokens(const oxr_checker *checker) {
  OXR_EACH (feed, checker->inputs.feeds)
    if (oxr_mentions(oxr_value_at(checker->program, feed->value)->name, "ids token embed hidden"))
      return true;
  return false;
}

static oxr_status check_shapes(sweep *self, bool known) {
  oxr_checker *checker = self->checker;
  bool any = false;
  self->dims = checker->inputs.dims;
  OXR_EACH (dim, self->dims) any |= !dim->is_derived;
  if (!known) {
    OXR_EACH (feed, checker->inputs.feeds) {
      const oxr_tensor_type *type =
          oxr_declared_tensor(oxr_value_at(checker->program, feed->value)->declared);
      for (size_t i = 0; type && type->shape && i < type->shape->dims.count; i++)
        any |= !oxr_dim_is_fixed(&type->shape->dims.items[i]);
    }
  }
  if (!any && takes_tokens(checker) && oxr_has_cache(checker))
    return oxr_end_stage(checker, OXR_SHAPES, OXR_NOT_DONE,
                         "its cache is not stepped, as the inputs have fixed sizes");
  if (!any)
    return oxr_end_stage(checker, OXR_SHAPES, OXR_NOTHING_TO_DO,
                         "the inputs have no free dimension");
  outcome control = {RUNS};
  if (known && (checker->inputs.given || checker->stages[OXR_FILE].failed))
    OXR_TRY(run_at(self, &(oxr_ids){0}, 0, false, &control));
  if (!known || control.kind != RUNS)
    return oxr_end_stage(checker, OXR_SHAPES, OXR_NOT_DONE,
                         "other sizes need generated inputs, on which the model does not run");
  oxr_ids batch = {0}, shortened = {0};
  oxr_names names = {0};
  OXR_TRY(shorten(self, &shortened));
  OXR_TRY(vary_all(self, &batch, &names));
  oxr_text detail = {.arena = self->arena};
  oxr_text_add(&detail, "%zu dimension%s at %zu other size%s", names.count, oxr_plural(names.count),
               self->sizes_tried, oxr_plural(self->sizes_tried));
  if (shortened.count) {
    oxr_text_add(&detail, ", starting from ");
    oxr_text_sizes(&detail, &self->dims, &shortened);
    oxr_text_add(&detail, " to fit --memory");
  }
  if (self->lacks_room) oxr_text_add(&detail, "; other sizes pass the budget, so raise --memory");
  bool complete = !self->lacks_room;
  if (batch.count)
    OXR_TRY(oxr_check_rows(checker, self->arena, &self->dims, &batch, &detail, &complete));
  OXR_TRY(oxr_check_cache(checker, self->arena, &self->dims, &batch, &detail, &complete));
  return oxr_end_stage(checker, OXR_SHAPES, complete && !self->in_doubt ? OXR_DONE : OXR_NOT_DONE,
                       oxr_text_string(&detail));
}

oxr_status oxr_check_shapes(oxr_checker *checker) {
  bool known;
  OXR_TRY(oxr_learn_dims(checker->arena, checker->job, &checker->inputs, &known));
  oxr_arena arena = {0};
  const oxr_checker first = *checker;
  checker->first_output_bytes = oxr_output_bytes(checker);
  oxr_status status = check_shapes(&(sweep){checker, &arena}, known);
  checker->inputs = first.inputs;
  checker->plain = first.plain;
  checker->sizes = first.sizes;
  oxr_arena_free(&arena);
  return status;
}
