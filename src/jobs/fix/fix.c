/* oxr_fix: rounds of checking and editing, the proof, and the file. */
#include "jobs/fix/frozen.h"
#include "jobs/fix/options.h"
#include "reference/reference.h"

#include <onnxray/diagnose.h>

/* ONNX Runtime's check shows one place of an optimizer's fault at a time. */
enum { MOST_ROUNDS = 512 };

typedef struct arguments {
  const oxr_model *model;
  const oxr_tensor_set *inputs;
  const char *path;
} arguments;

typedef struct fix_job {
  oxr_fixer fixer;
  const arguments *given;
  oxr_job_context checking;        /* keeps reproducers, and writes none */
  const oxr_tensor_set *postponed; /* the user's sample, while the rounds run on generated inputs */
  size_t retried_below; /* a data set's worst sample was retried with fewer edits than this */
  bool has_postponed, has_many, is_done;
} fix_job;

/* Makes the user's only sample the one that the rounds run on, or the worst of a data set. */
static oxr_status choose_sample(fix_job *self, oxr_arena *arena, const oxr_model *model,
                                oxr_report **report) {
  oxr_fixer *fixer = &self->fixer;
  oxr_tensor_set *sample;
  OXR_TRY(oxr_report_in(arena, report));
  OXR_TRY(oxr_tensor_set_in(fixer->arena, &sample));
  OXR_TRY(oxr_find_worst_sample(arena, fixer->job, model, self->given->inputs, *report, sample,
                                &self->has_many));
  if (sample->entries.count) fixer->inputs = sample;
  return OXR_OK;
}

static oxr_status count_leftovers(const oxr_fixer *fixer, const oxr_round *round, size_t *count) {
  const oxr_frozen_sizes *latest = NULL;
  OXR_EACH (kept, fixer->edits) {
    oxr_size_views views;
    if (!kept->frozen || kept->frozen == latest || *count) continue;
    latest = kept->frozen;
    OXR_TRY(oxr_view_sizes(round->arena, round, round->model, latest, &views));
    OXR_TRY(oxr_note_leftovers(&views, round->arena, fixer->report, count));
  }
  return OXR_OK;
}

/* A sample may fail for a size that is frozen at another. Only generated inputs find that size, so
 * they come first. Returns whether the next round has other inputs. */
static bool change_inputs(fix_job *self, const oxr_round *round) {
  oxr_fixer *fixer = &self->fixer;
  const oxr_checker *checker = &round->checker;
  if (self->postponed) {
    fixer->inputs = self->postponed;
    self->postponed = NULL;
    return true;
  }
  if (self->has_postponed || !fixer->inputs || !checker->plain || !checker->plain->failures.count)
    return false;
  self->postponed = fixer->inputs;
  self->has_postponed = true;
  fixer->inputs = NULL;
  return true;
}

static oxr_status prove_and_write(fix_job *self, const oxr_round *round) {
  oxr_fixer *fixer = &self->fixer;
  const oxr_model *baseline, *model = round->model;
  const oxr_report *comparison = NULL;
  size_t leftovers = 0;
  OXR_TRY(count_leftovers(fixer, round, &leftovers));
  if (leftovers) return oxr_report_leftovers(fixer, leftovers);
  OXR_TRY(oxr_make_baseline(fixer, round->arena, &baseline));
  if (baseline)
    OXR_TRY(oxr_compare_exactly(fixer, round->arena, baseline, model, fixer->inputs, true,
                                &comparison));
  if (comparison && comparison->verdict != OXR_VERDICT_OK)
    return oxr_report_no_cure(fixer, comparison);
  OXR_TRY(oxr_report_cure(fixer, round, comparison, self->given->path));
  OXR_TRY(oxr_verify_model(fixer->original, fixer->job->error));
  return oxr_save_proto(round->arena, model, &model->proto, self->given->path,
                        &(oxr_save_settings){.uses_scratch = model != fixer->original},
                        fixer->job->error);
}

static oxr_status do_round(fix_job *self, oxr_arena *arena, bool is_last) {
  oxr_fixer *fixer = &self->fixer;
  oxr_round *round;
  oxr_report *report;
  bool progresses = false;
  OXR_NEW(arena, round, 1);
  round->arena = arena;
  OXR_TRY(oxr_replay_edits(fixer, arena, fixer->edits.count, &round->model));
  OXR_TRY(oxr_report_in(arena, &report));
  OXR_TRY(oxr_run_stages(arena, &self->checking, round->model, fixer->inputs, false, report,
                         &round->checker));
  if (report->verdict == OXR_VERDICT_FAULT && !is_last)
    OXR_TRY(oxr_treat_faults(fixer, round, &progresses));
  if (progresses || (!is_last && change_inputs(self, round))) return OXR_OK;
  if (report->verdict == OXR_VERDICT_OK && self->has_many) {
    OXR_TRY(choose_sample(self, arena, round->model, &report));
    /* The next round finds that fault again, unless the same sample has just passed. */
    progresses = report->verdict == OXR_VERDICT_FAULT && !is_last &&
                 fixer->edits.count >= self->retried_below;
    if (progresses) self->retried_below = fixer->edits.count + 1;
  }
  if (progresses) return OXR_OK;
  self->is_done = true;
  return report->verdict == OXR_VERDICT_OK ? prove_and_write(self, round)
                                           : oxr_report_no_cure(fixer, report);
}

static oxr_status open_jobs(fix_job *self) {
  oxr_fixer *fixer = &self->fixer;
  oxr_options *options;
  OXR_NEW(fixer->arena, options, 2);
  options[0] = options[1] = *fixer->job->options;
  options[0].repro = "";
  self->checking = (oxr_job_context){fixer->job->engine, options++, fixer->job->error};
  /* The evaluator gets one sample, and nothing that is meant for the engine. */
  options->inputs = (oxr_data_options){0};
  options->runtime = options->repro = NULL;
  options->runtime_settings = options->provider_settings = (oxr_names){0};
  options->provider = OXR_DEFAULT_PROVIDER;
  fixer->evaluator = (oxr_job_context){NULL, options, fixer->job->error};
  return oxr_open_reference(fixer->arena, options, (oxr_reference_settings){.falls_back = true},
                            &fixer->evaluator.engine);
}

static oxr_status read_data(fix_job *self, oxr_arena *arena) {
  oxr_report *report = self->fixer.report, *first;
  OXR_TRY(choose_sample(self, arena, self->fixer.original, &first));
  OXR_EACH (line, first->preparation)
    OXR_PUSH(&report->arena, report->preparation, oxr_keep(report, *line));
  return oxr_add_sources(&report->arena, &report->sources, &first->sources);
}

static oxr_status fix(oxr_arena *arena, const oxr_job_context *job, const void *context,
                      oxr_report *report) {
  const arguments *given = context;
  fix_job *self;
  oxr_arena *scratch;
  OXR_NEW(arena, self, 1);
  *self = (fix_job){{arena, job, .report = report, .original = given->model, .sightings = {arena}},
                    given};
  report->type = OXR_FIX_REPORT;
  OXR_TRY(oxr_arena_in(arena, &scratch));
  OXR_TRY(oxr_spare_sources(&report->sources, given->path, job->error));
  OXR_TRY(open_jobs(self));
  OXR_TRY(read_data(self, scratch));
  for (int round = 1; !self->is_done; round++) {
    oxr_arena_free(scratch);
    OXR_TRY(do_round(self, scratch, round == MOST_ROUNDS));
  }
  return report->lacks_memory ? OXR_NO_MEMORY : OXR_OK;
}

oxr_status oxr_fix(const oxr_model *model, const oxr_tensor_set *inputs, const char *path,
                   const oxr_options *options, oxr_report **report, oxr_error *error) {
  *report = NULL;
  if (oxr_blank(path))
    return OXR_FAIL(error, OXR_INVALID, "fix needs a file to write: -o OUT.onnx");
  if (oxr_lists_runtimes(options))
    return OXR_FAIL(error, OXR_INVALID, "fix takes one runtime; for another, fix its result again");
  return oxr_do_check(fix, &(arguments){model, inputs, path}, (oxr_job_inputs){{model}, &inputs, 1},
                      options, report, error);
}
