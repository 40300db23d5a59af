/* Looks into one sample whose results differ from the recorded ones. */
#include "jobs/sbs/recording.h"
#include "reference/reference.h"
#include "tolerance/outputs.h"

/* Each costs a run of its nodes. */
enum { MOST_STRETCHES = 64 };

/* Gives the board's values as `job` computes them, with NULL for those that it cannot. */
static oxr_status compute(const oxr_scoreboard *board, oxr_arena *arena, const oxr_job_context *job,
                          const oxr_data_sample *sample, const oxr_tensor ***results) {
  oxr_execution *run;
  OXR_NEW(arena, *results, board->values.count);
  oxr_status status = oxr_fetch(arena, job, board->candidate, &sample->feeds, &board->values, &run);
  for (size_t i = 0; !status && i < board->values.count; i++)
    (*results)[i] = run->values[board->values.items[i]];
  return status == OXR_UNAVAILABLE ? OXR_OK : status;
}

static double distance(const oxr_scoreboard *board, const oxr_tensor *const *exact,
                       const oxr_tensor *const *other) {
  double most = 0;
  for (size_t i = 0; i < board->values.count; i++) {
    if (!exact[i]) return NAN;
    if (other[i]) most = fmax(most, oxr_output_error(exact[i], other[i]));
  }
  return most;
}

static oxr_status ask(const oxr_scoreboard *board, oxr_arena *arena, const oxr_data_sample *sample,
                      oxr_second_opinion *opinion) {
  const oxr_tensor **got, **recorded, **evaluated[2];
  OXR_TRY(compute(board, arena, board->job, sample, &got));
  OXR_TRY(oxr_read_recorded(board, arena, sample, got, &recorded));
  for (int precise = 0; precise < 2; precise++) {
    oxr_job_context job = *board->job;
    OXR_TRY(oxr_open_reference(arena, job.options, (oxr_reference_settings){precise}, &job.engine));
    OXR_TRY(compute(board, arena, &job, sample, &evaluated[precise]));
  }
  *opinion = (oxr_second_opinion){distance(board, evaluated[1], evaluated[0]),
                                  distance(board, evaluated[0], got),
                                  distance(board, evaluated[0], recorded)};
  return OXR_OK;
}

oxr_status oxr_get_second_opinion(const oxr_scoreboard *board, const oxr_data_sample *sample,
                                  oxr_second_opinion *opinion) {
  oxr_arena arena = {0};
  oxr_status status = ask(board, &arena, sample, opinion);
  oxr_arena_free(&arena);
  return status;
}

typedef struct narrowing {
  const oxr_scoreboard *board;
  const oxr_data_sample *sample;
  const oxr_tensor **got, **recorded;
  double limit;
  oxr_draft_findings *findings;
} narrowing;

/* Makes the segment that computes one recorded value from the nearest recorded ones before it. */
static oxr_status make_stretch(const narrowing *self, oxr_arena *arena, size_t position,
                               oxr_segment *segment) {
  const oxr_scoreboard *board = self->board;
  *segment = (oxr_segment){board->candidate, .wanted = {&board->values.items[position], 1}};
  OXR_EACH (feed, self->sample->feeds) OXR_PUSH(arena, segment->feeds, *feed);
  for (size_t i = 0; i < board->values.count; i++) {
    const oxr_tensor *recorded = self->recorded[i], *got = self->got[i];
    if (i == position || !recorded || !got ||
        !oxr_producer(board->candidate, board->values.items[i]) || !oxr_is_real(recorded->dtype) ||
        !oxr_is_real(got->dtype) || !oxr_same_shape(oxr_shape_of(recorded), oxr_shape_of(got)))
      continue;
    oxr_tensor *typed = oxr_tensor_convert(recorded, got->dtype);
    OXR_TRY(oxr_tensor_keep(arena, typed));
    OXR_PUSH(arena, segment->feeds, (oxr_feed){board->values.items[i], typed});
  }
  return oxr_choose_steps(arena, segment);
}

static oxr_status try_stretch(const narrowing *self, oxr_arena *arena, size_t position) {
  const oxr_scoreboard *board = self->board;
  oxr_segment segment;
  oxr_attempt attempt;
  OXR_TRY(make_stretch(self, arena, position, &segment));
  if (!segment.steps.count) return OXR_OK;
  OXR_TRY(oxr_run_segment(board->job, arena, &segment, 0, &attempt));
  double error = attempt.outcome ? 0 : oxr_output_error(self->recorded[position], *attempt.results);
  if (error <= self->limit) return OXR_OK;
  oxr_draft_finding finding = oxr_new_finding(
      OXR_WHY_RECORDING_DIFFERS, true,
      oxr_format(board->arena,
                 "given the recorded tensors before %s, '%s' differs from its recording",
                 segment.steps.count > 1 ? "these nodes" : "it", oxr_scored_name(board, position)));
  OXR_NEED(finding.message);
  finding.rank = finding.error = error;
  for (size_t i = segment.steps.count; i-- > 0;)
    OXR_PUSH(board->arena, finding.nodes,
             board->candidate->steps.items[segment.steps.items[i]].node);
  OXR_PUSH(board->arena, *self->findings, finding);
  return OXR_OK;
}

static oxr_status narrow(narrowing *self, oxr_arena *arena) {
  const oxr_scoreboard *board = self->board;
  size_t outputs = 0, tried = 0;
  OXR_EACH (value, board->values) outputs += oxr_value_at(board->candidate, *value)->is_output;
  if (outputs == board->values.count) return OXR_OK;
  OXR_TRY(compute(board, arena, board->job, self->sample, &self->got));
  OXR_TRY(oxr_read_recorded(board, arena, self->sample, self->got, &self->recorded));
  /* The inner tensors follow the outputs, and the earliest matter most. */
  for (size_t i = 0; i < board->values.count && tried < MOST_STRETCHES; i++) {
    size_t position = (i + outputs) % board->values.count;
    if (!self->recorded[position] || !self->got[position] ||
        oxr_output_error(self->recorded[position], self->got[position]) <= self->limit)
      continue;
    oxr_arena scratch = {0};
    oxr_status status = try_stretch(self, &scratch, position);
    oxr_arena_free(&scratch);
    OXR_TRY(status);
    tried++;
  }
  return OXR_OK;
}

oxr_status oxr_narrow_to_nodes(const oxr_scoreboard *board, const oxr_data_sample *sample,
                               double limit, oxr_draft_findings *findings) {
  oxr_arena arena = {0};
  oxr_status status =
      narrow(&(narrowing){board, sample, .limit = limit, .findings = findings}, &arena);
  oxr_arena_free(&arena);
  return status;
}
