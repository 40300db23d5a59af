/* Streams a data set through two models. */
#include "score/scoreboard.h"
#include "tolerance/outputs.h"

typedef struct streaming {
  oxr_scoreboard *board;
  oxr_data_set *data;
  oxr_held_model reference, candidate;
  oxr_states states; /* the candidate's own, so that its drift adds up as it would in use */
} streaming;

oxr_status oxr_run_reference_on(oxr_data_set *data, oxr_held_model *reference, oxr_arena *scratch,
                                const oxr_data_sample *sample, const oxr_ids *values,
                                const oxr_tensor ***results) {
  oxr_attempt attempt;
  oxr_text cause = {.arena = scratch};
  OXR_TRY(oxr_run_held(reference, scratch, &sample->feeds, values, &attempt, results));
  bool shows_nothing = values->count;
  for (size_t i = 0; i < values->count; i++)
    shows_nothing &= !(*results)[i] || oxr_all_nan((*results)[i]);
  if (!shows_nothing) {
    OXR_TRY(oxr_carry_states(data, sample, values, *results));
    return OXR_OK;
  }
  *results = NULL;
  oxr_text_add(&cause, attempt.outcome ? "the reference " : "the reference gives only NaN");
  if (attempt.outcome) oxr_text_attempt(&cause, &attempt);
  return oxr_leave_sample_unchecked(data, sample, oxr_text_string(&cause));
}

static oxr_status score(void *context, oxr_arena *scratch, oxr_data_sample **sample) {
  streaming *self = context;
  oxr_scoreboard *board = self->board;
  const oxr_tensor **expected, **got;
  oxr_attempt attempt;
  bool is_skipped = oxr_ids_find(&board->skipped, (int)self->data->read) >= 0;
  if (is_skipped && !(*sample)->states.count) return OXR_OK;
  OXR_TRY(oxr_run_reference_on(self->data, &self->reference, scratch, *sample, &board->values,
                               &expected));
  if (!expected) return OXR_OK;
  oxr_feeds feeds;
  OXR_TRY(oxr_feeds_with_states(scratch, &self->states, *sample, &feeds, &(bool){false}));
  OXR_TRY(oxr_run_held(&self->candidate, scratch, &feeds, &board->partners, &attempt, &got));
  if (!board->shares_states)
    OXR_TRY(oxr_keep_states(board->arena, &self->states, *sample, &board->values, got));
  return is_skipped ? OXR_OK : oxr_score_sample(board, scratch, sample, expected, got, 0);
}

static oxr_status stream(streaming *self, oxr_arena *arena, const oxr_job_context *const jobs[2],
                         oxr_mode mode) {
  oxr_scoreboard *board = self->board;
  const oxr_engine_settings settings = {mode, .repeat = board->must_deploy};
  OXR_TRY(oxr_defer(arena, oxr_free_states, &self->states));
  OXR_TRY(oxr_hold_model(arena, jobs[0], board->reference, &board->values, settings,
                         board->reference, &self->reference));
  OXR_TRY(oxr_hold_model(arena, jobs[1], board->candidate, &board->partners, settings,
                         board->reference, &self->candidate));
  return oxr_visit_samples(self->data, score, self);
}

oxr_status oxr_score_data_set(oxr_scoreboard *board, oxr_data_set *data,
                              const oxr_job_context *const jobs[2], oxr_mode mode) {
  oxr_arena sessions = {0};
  streaming self = {board, data, .states = {board->reference}};
  oxr_status status = stream(&self, &sessions, jobs, mode);
  oxr_arena_free(&sessions);
  oxr_end_scoring(board);
  return status;
}
