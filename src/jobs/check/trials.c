#include "jobs/check/trials.h"

/* The values that a set of steps touches are kept, if they fit this share of the budget. */
enum { STOCK_SHARE = 4 };
/* Shrinking stops here, with a set that still shows the fault but may not be the smallest. */
enum { MOST_TRIALS = 600 };

oxr_status oxr_open_lab(oxr_checker *checker, oxr_arena *arena, const oxr_feeds *feeds,
                        oxr_lab *lab) {
  *lab = (oxr_lab){checker, arena, feeds};
  OXR_NEW(arena, lab->known, checker->program->values.count);
  OXR_EACH (feed, *feeds) lab->known[feed->value] = (oxr_tensor *)feed->tensor;
  return OXR_OK;
}

static oxr_status mark_steps(oxr_arena *arena, const oxr_program *program, const oxr_ids *steps,
                             bool **chosen) {
  OXR_NEW(arena, *chosen, program->steps.count);
  OXR_EACH (step, *steps) (*chosen)[*step] = true;
  return OXR_OK;
}

/* Has all that the steps read at hand, so that no subset of them needs a run of the model. */
static oxr_status stock(oxr_lab *lab, oxr_arena *scratch, const oxr_ids *steps) {
  const oxr_checker *checker = lab->checker;
  oxr_ids missing = {0};
  size_t bytes = 0;
  bool *listed;
  OXR_NEW(scratch, listed, checker->program->values.count);
  OXR_EACH (step, *steps)
    OXR_EACH (input, checker->program->steps.items[*step].inputs) {
      if (!oxr_producer(checker->program, *input) || lab->known[*input] || listed[*input]) continue;
      listed[*input] = true;
      bytes += checker->sizes[*input];
      OXR_PUSH(scratch, missing, *input);
    }
  if (!missing.count || bytes > checker->job->options->memory / STOCK_SHARE) return OXR_OK;
  oxr_execution *run;
  OXR_TRY(oxr_fetch(checker, lab->arena, lab->feeds, &missing, &run));
  OXR_EACH (value, missing) lab->known[*value] = run->values[*value];
  return OXR_OK;
}

/* What other steps read stays an output, as that decides which fusions apply. */
static oxr_status find_borders(const oxr_lab *lab, oxr_arena *arena, oxr_segment *segment) {
  const oxr_program *program = segment->program;
  bool *chosen, *fed;
  OXR_TRY(mark_steps(arena, program, &segment->steps, &chosen));
  OXR_NEW(arena, fed, program->values.count);
  OXR_EACH (index, segment->steps) {
    const oxr_step *step = &program->steps.items[*index];
    OXR_EACH (input, step->inputs) {
      const oxr_value *value = *input < 0 ? NULL : oxr_value_at(program, *input);
      if (!value || fed[*input] ||
          (value->producer < 0 ? !lab->known[*input] : chosen[value->producer]))
        continue;
      fed[*input] = true;
      OXR_PUSH(arena, segment->feeds, (oxr_feed){*input, lab->known[*input]});
    }
    OXR_EACH (output, step->outputs) {
      if (*output < 0) continue;
      bool leaves = oxr_value_at(program, *output)->is_output;
      OXR_EACH (consumer, oxr_value_at(program, *output)->consumers) leaves |= !chosen[*consumer];
      if (leaves) OXR_PUSH(arena, segment->wanted, *output);
    }
  }
  return OXR_OK;
}

oxr_status oxr_open_trial(oxr_lab *lab, oxr_arena *arena, const oxr_ids *steps, oxr_trial *trial) {
  const oxr_checker *checker = lab->checker;
  *trial = (oxr_trial){{.program = checker->program, .steps = *steps}};
  OXR_TRY(stock(lab, arena, steps));
  OXR_TRY(find_borders(lab, arena, &trial->segment));
  oxr_ids missing = {0};
  OXR_EACH (feed, trial->segment.feeds)
    if (!feed->tensor) OXR_PUSH(arena, missing, feed->value);
  oxr_execution *run;
  OXR_TRY(oxr_fetch(checker, arena, lab->feeds, &missing, &run));
  bool complete = trial->segment.wanted.count;
  OXR_EACH (feed, trial->segment.feeds) {
    if (!feed->tensor) feed->tensor = run->values[feed->value];
    complete &= feed->tensor != NULL;
  }
  if (!complete) return OXR_OK;
  oxr_session session;
  OXR_TRY(oxr_run_session(checker->job, arena, &trial->segment,
                          &(oxr_session_settings){OXR_LEVEL_NONE, .lean = checker->lean},
                          &session));
  if (!session.attempt.outcome) trial->plain = session.attempt.results;
  return OXR_OK;
}

oxr_status oxr_optimize_trial(const oxr_lab *lab, oxr_arena *arena, const oxr_trial *trial,
                              oxr_session_settings settings, oxr_effect *effect) {
  const oxr_checker *checker = lab->checker;
  *effect = (oxr_effect){0};
  if (!trial->plain) return OXR_OK;
  settings.lean = checker->lean;
  settings.disabled.capacity = 0;
  OXR_EACH (name, checker->disabled) OXR_PUSH(arena, settings.disabled, *name);
  OXR_TRY(oxr_run_session(checker->job, arena, &trial->segment, &settings, &effect->session));
  const oxr_attempt *attempt = &effect->session.attempt;
  if (!attempt->outcome)
    effect->opinion = oxr_weigh_results(&trial->segment, trial->plain, attempt->results);
  effect->shows = attempt->outcome || (effect->opinion.accuracy == OXR_INACCURATE &&
                                       effect->opinion.error >= lab->threshold);
  return OXR_OK;
}

oxr_status oxr_trial_shows(const oxr_lab *lab, const oxr_trial *trial, oxr_level level,
                           oxr_names disabled, bool *shows) {
  oxr_arena scratch = {0};
  oxr_effect effect;
  oxr_status status =
      oxr_optimize_trial(lab, &scratch, trial, (oxr_session_settings){level, disabled}, &effect);
  *shows = effect.shows;
  oxr_arena_free(&scratch);
  return status;
}

/* Tries the steps without those from `first` to `end`. */
static oxr_status shows_without(oxr_lab *lab, oxr_arena *arena, const oxr_names *cure,
                                const oxr_ids *steps, size_t first, size_t end, bool *shows) {
  oxr_ids rest = {0};
  oxr_trial trial;
  for (size_t i = 0; i < steps->count; i++)
    if (i < first || i >= end) OXR_PUSH(arena, rest, steps->items[i]);
  OXR_TRY(oxr_open_trial(lab, arena, &rest, &trial));
  *shows = true;
  for (size_t enabled = 0; *shows && enabled < OXR_MAX(cure->count, 1); enabled++) {
    oxr_names others = {0};
    for (size_t i = 0; i < cure->count; i++)
      if (i != enabled) OXR_PUSH(arena, others, cure->items[i]);
    OXR_TRY(oxr_trial_shows(lab, &trial, OXR_LEVEL_ALL, others, shows));
  }
  return OXR_OK;
}

oxr_status oxr_shrink(oxr_lab *lab, const oxr_names *cure, oxr_ids *steps) {
  size_t trials = 0;
  for (size_t length = steps->count / 2; length && trials < MOST_TRIALS;) {
    size_t before = steps->count;
    /* From the end: what comes after a fault is never needed. */
    for (size_t end = steps->count; end && trials++ < MOST_TRIALS;) {
      size_t first = end - OXR_MIN(length, end);
      oxr_arena scratch = {0};
      bool shows = false;
      oxr_status status = shows_without(lab, &scratch, cure, steps, first, end, &shows);
      oxr_arena_free(&scratch);
      OXR_TRY(status);
      if (shows) {
        memmove(steps->items + first, steps->items + end, (steps->count - end) * sizeof(int));
        steps->count -= end - first;
      }
      end = first;
    }
    length = length > 1 ? OXR_MAX(OXR_MIN(length, steps->count) / 2, 1) : steps->count < before;
  }
  return OXR_OK;
}

oxr_status oxr_grow(const oxr_lab *lab, bool neighbours, oxr_ids *steps) {
  const oxr_program *program = lab->checker->program;
  bool *chosen;
  OXR_TRY(mark_steps(lab->arena, program, steps, &chosen));
  for (size_t i = 0; neighbours && i < steps->count; i++) {
    const oxr_step *step = &program->steps.items[steps->items[i]];
    OXR_EACH (input, step->inputs)
      if (oxr_producer(program, *input)) chosen[oxr_value_at(program, *input)->producer] = true;
    OXR_EACH (output, step->outputs)
      if (*output >= 0)
        OXR_EACH (consumer, oxr_value_at(program, *output)->consumers) chosen[*consumer] = true;
  }
  for (size_t i = program->steps.count; i-- > 0;)
    OXR_EACH (input, program->steps.items[i].inputs)
      if (chosen[i] && oxr_producer(program, *input) && oxr_value_at(program, *input)->is_fixed)
        chosen[oxr_value_at(program, *input)->producer] = true;
  *steps = (oxr_ids){0};
  for (size_t i = 0; i < program->steps.count; i++)
    if (chosen[i]) OXR_PUSH(lab->arena, *steps, (int)i);
  return OXR_OK;
}

static bool quantizes_input(const oxr_program *program, const oxr_step *step) {
  return oxr_node_is(step->node, "QuantizeLinear") && step->outputs.items[0] >= 0 &&
         !oxr_value_at(program, step->outputs.items[0])->is_fixed;
}

/* Adds the steps of the trial that compute `values` from its feeds, or from quantized values. */
static oxr_status add_part(oxr_arena *arena, const oxr_trial *trial, bool from_the_start,
                           const oxr_ids *values, oxr_regions *parts) {
  const oxr_program *program = trial->segment.program;
  const oxr_ids *steps = &trial->segment.steps;
  oxr_ids needed = {0}, part = {0};
  OXR_EACH (value, *values) OXR_PUSH(arena, needed, oxr_value_at(program, *value)->producer);
  for (size_t i = steps->count; i-- > 0;) {
    if (oxr_ids_find(&needed, steps->items[i]) < 0) continue;
    OXR_EACH (input, program->steps.items[steps->items[i]].inputs)
      if (oxr_producer(program, *input) &&
          (from_the_start || !quantizes_input(program, oxr_producer(program, *input))))
        OXR_TRY(oxr_ids_add_once(arena, &needed, oxr_value_at(program, *input)->producer));
  }
  OXR_EACH (step, *steps)
    if (oxr_ids_find(&needed, *step) >= 0) OXR_PUSH(arena, part, *step);
  if (part.count && part.count < steps->count) OXR_PUSH(arena, *parts, part);
  return OXR_OK;
}

oxr_status oxr_cut_at_quantizers(oxr_arena *arena, const oxr_trial *trial, bool from_the_start,
                                 oxr_regions *parts) {
  const oxr_program *program = trial->segment.program;
  bool reads_one = false;
  oxr_ids rest = {0};
  *parts = (oxr_regions){0};
  OXR_EACH (index, trial->segment.steps) {
    const oxr_step *step = &program->steps.items[*index];
    if (!quantizes_input(program, step)) continue;
    OXR_TRY(add_part(arena, trial, from_the_start, &step->outputs, parts));
    OXR_EACH (consumer, oxr_value_at(program, step->outputs.items[0])->consumers)
      reads_one |= oxr_ids_find(&trial->segment.steps, *consumer) >= 0;
  }
  OXR_EACH (value, trial->segment.wanted)
    if (!quantizes_input(program, oxr_producer(program, *value))) OXR_PUSH(arena, rest, *value);
  OXR_TRY(add_part(arena, trial, from_the_start, &rest, parts));
  if (!reads_one) parts->count = 0;
  return OXR_OK;
}
