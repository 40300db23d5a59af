#include "data/data_set.h"

#include "base/paths.h"
#include "data/generate.h"
#include "findings/builder.h"

enum { MOST_PROBLEMS_TOLD = 20, MOST_NAMES_KEPT = 1000, MOST_STRAYS_LISTED = 8 };
/* If so many samples fail before one is read, all will. */
enum { MOST_FAILURES_AT_FIRST = 200 };

/* A stream, and how far the data set has come in it. */
typedef struct oxr_lane {
  oxr_stream *stream;
  oxr_data_sample *current, *waiting;
  bool is_paired_by_name;
  bool is_constant; /* its only sample goes with all the others */
} lane;

static void release(void *context) {
  oxr_data_set *self = context;
  OXR_EACH (each, self->lanes) {
    oxr_free_sample(each->current);
    oxr_free_sample(each->waiting);
  }
  oxr_free_sample(self->only);
  oxr_free_states(&self->states);
}

/* Reads a lane's first two samples, which tells whether it is constant. */
static oxr_status start_lane(const oxr_data_set *self, lane *own) {
  OXR_TRY(oxr_read_stream(own->stream, &own->current));
  if (!own->current)
    return OXR_FAIL(self->job->error, OXR_INVALID, "%s: there is no sample in it%s",
                    own->stream->source, own->stream->strays.count ? " for this model" : "");
  OXR_TRY(oxr_read_stream(own->stream, &own->waiting));
  own->is_constant = !own->waiting;
  if (own->is_constant && own->current->problem)
    return OXR_FAIL(self->job->error, OXR_INVALID, "%s", own->current->problem);
  return OXR_OK;
}

/* Joins NAME.0, NAME.1, ... into a sequence, which is how run saves results of unequal shapes. */
static oxr_status gather_items(const oxr_data_set *self, oxr_data_sample *sample) {
  const oxr_tensor_set *saved = sample->tensors;
  oxr_arena *arena = &sample->arena;
  oxr_error *error = self->job->error;
  OXR_TRY(oxr_tensor_set_in(arena, &sample->tensors));
  for (size_t i = 0; i < saved->entries.count;) {
    const oxr_named_tensor *entry = &saved->entries.items[i];
    OXR_VECTOR(const oxr_tensor *) items = {0};
    if (!oxr_ends_with(entry->name, ".0") ||
        oxr_map_get(&self->program->by_name, entry->name) >= 0) {
      OXR_TRY(oxr_tensor_set_add(sample->tensors, entry->name, entry->tensor, error));
      i++;
      continue;
    }
    const char *name = oxr_copy_text(arena, entry->name, strlen(entry->name) - 2), *next;
    OXR_NEED(name);
    do {
      OXR_PUSH(arena, items, saved->entries.items[i++].tensor);
      OXR_NEED(next = oxr_format(arena, "%s.%zu", name, items.count));
    } while (i < saved->entries.count && oxr_equal(saved->entries.items[i].name, next));
    oxr_tensor *sequence;
    OXR_TRY(oxr_tensor_sequence(items.items, items.count, &sequence, error));
    OXR_TRY(oxr_tensor_keep(arena, sequence));
    OXR_TRY(oxr_tensor_set_add(sample->tensors, name, sequence, error));
  }
  return OXR_OK;
}

/* Inputs and recorded outputs must pair up. If only one side has several samples, the other's one
 * file has them as rows. */
static oxr_status pair_up(oxr_data_set *self) {
  bool has_many[2] = {0};
  OXR_EACH (each, self->lanes) has_many[each->stream->decoding.of_outputs] |= !each->is_constant;
  OXR_EACH (each, self->lanes) {
    bool of_outputs = each->stream->decoding.of_outputs;
    if (!each->is_constant) continue;
    if (of_outputs) OXR_TRY(gather_items(self, each->current));
    if (of_outputs ? !has_many[0] && !has_many[1] : has_many[0] || !has_many[1]) continue;
    if (oxr_common_rows(each->current->tensors) < 2) {
      each->is_constant = !of_outputs;
      continue;
    }
    oxr_data_sample *table = each->current;
    each->current = NULL;
    OXR_TRY(oxr_split_table(each->stream, table));
    OXR_TRY(start_lane(self, each));
  }
  return OXR_OK;
}

static size_t stem_length(const char *name) {
  const char *dot = strrchr(oxr_file_name(name), '.');
  return dot ? (size_t)(dot - name) : strlen(name);
}

static bool are_namesakes(const oxr_data_sample *a, const oxr_data_sample *b) {
  size_t length = stem_length(a->name);
  return !a->is_part && !b->is_part && length == stem_length(b->name) &&
         strncmp(a->name, b->name, length) == 0;
}

/* Moves each lane on to its next sample. Sets `*more` unless all have ended. */
static oxr_status advance(oxr_data_set *self, bool *more) {
  const lane *ended = NULL, *going = NULL;
  OXR_EACH (each, self->lanes) {
    if (each->is_constant) continue;
    oxr_free_sample(each->current);
    each->current = each->waiting;
    each->waiting = NULL;
    if (!each->current) OXR_TRY(oxr_read_stream(each->stream, &each->current));
    *(each->current ? &going : &ended) = each;
  }
  *more = going;
  if (!ended || !going) return OXR_OK;
  return OXR_FAIL(self->job->error, OXR_INVALID,
                  "%s: it ends after %zu sample%s, so nothing goes with %s", ended->stream->source,
                  self->read, oxr_plural(self->read), going->current->path);
}

static oxr_status join(const oxr_data_set *self, const lane *leader, oxr_data_sample *sample) {
  const oxr_data_sample *first = leader->current;
  oxr_arena *arena = &sample->arena;
  OXR_TRY(oxr_name_sample(sample, first->name, first->path, ""));
  sample->is_part = first->is_part;
  sample->continues = first->continues;
  sample->is_sound = first->is_sound;
  if (first->caption) OXR_NEED(sample->caption = oxr_format(arena, "%s", first->caption));
  OXR_EACH (each, self->lanes) {
    const oxr_data_sample *part = each->current;
    bool of_outputs = each->stream->decoding.of_outputs;
    if (part->problem) OXR_NEED(sample->problem = oxr_format(arena, "%s", part->problem));
    if (of_outputs && !sample->expected) OXR_TRY(oxr_tensor_set_in(arena, &sample->expected));
    if (of_outputs) sample->decimals = part->decimals;
    oxr_tensor_set *set = of_outputs ? sample->expected : sample->tensors;
    size_t known = set->entries.count;
    OXR_TRY(oxr_blame(oxr_tensor_set_merge(set, part->tensors, self->job->error), self->job->error,
                      part->path));
    if (!each->stream->files.count && !self->has_many) continue;
    if (!part->tensors->last_file) OXR_NEED(set->last_file = oxr_format(arena, "%s", part->path));
    for (size_t i = known; i < set->entries.count; i++)
      if (!set->entries.items[i].file) set->entries.items[i].file = set->last_file;
  }
  return OXR_OK;
}

/* The lane that names the samples. */
static const lane *leader_of(const oxr_data_set *self) {
  OXR_EACH (each, self->lanes)
    if (!each->is_constant || each->stream->is_collection) return each;
  OXR_EACH (each, self->lanes)
    if (each->stream->files.count) return each;
  return self->lanes.items;
}

/* Files of two folders are paired in order. That is wrong if they have the same names but for one.
 */
static oxr_status check_pairing(const oxr_data_set *self, const lane *leader) {
  OXR_EACH (each, self->lanes) {
    if (each == leader || each->is_constant) continue;
    bool same = are_namesakes(leader->current, each->current);
    if (!self->read) each->is_paired_by_name = same;
    if (each->is_paired_by_name && !same && !leader->current->problem && !each->current->problem)
      return OXR_FAIL(self->job->error, OXR_INVALID,
                      "%s: it would be paired with %s; each file needs one of the same name",
                      leader->current->path, each->current->path);
  }
  return OXR_OK;
}

/* Gets the next sample, readable or not; NULL after the last. */
static oxr_status read_sample(oxr_data_set *self, oxr_data_sample **sample) {
  bool more = true;
  *sample = NULL;
  if (self->read) OXR_TRY(advance(self, &more));
  if (!more) return OXR_OK;
  const lane *leader = leader_of(self);
  OXR_TRY(check_pairing(self, leader));
  self->read++;
  OXR_TRY(oxr_new_sample(sample));
  return join(self, leader, *sample);
}

/* Returns the number of samples if the files alone tell it, and otherwise 0. */
static size_t count_ahead(const oxr_stream *stream) {
  size_t count = stream->sets.count;
  if (stream->table) return stream->files.count > 1 ? 0 : stream->rows.rows;
  OXR_EACH (file, stream->files) {
    if (!file->is_stray && file->kind > OXR_IMAGE_FILE) return 0;
    count += !file->is_stray;
  }
  return count;
}

oxr_status oxr_open_data_set(oxr_data_set *self, const oxr_tensor_set *const *sets,
                             size_t set_count) {
  oxr_streams streams = {0};
  oxr_decoding decoding = {self->job, self->program, self->other};
  OXR_TRY(oxr_open_streams(self->arena, &decoding, sets, set_count, self->report, &streams));
  self->has_inputs = streams.count;
  decoding.of_outputs = true;
  if (self->reads_expected)
    OXR_TRY(oxr_open_streams(self->arena, &decoding, NULL, 0, self->report, &streams));
  if (!streams.count) return OXR_OK;
  OXR_TRY(oxr_defer(self->arena, release, self));
  OXR_EACH (stream, streams) OXR_PUSH(self->arena, self->lanes, (lane){*stream});
  OXR_EACH (each, self->lanes) OXR_TRY(start_lane(self, each));
  OXR_TRY(pair_up(self));
  OXR_EACH (each, self->lanes) self->has_many |= !each->is_constant || each->stream->is_collection;
  self->total = count_ahead(leader_of(self)->stream);
  if (self->has_many) return OXR_OK;
  OXR_TRY(read_sample(self, &self->only));
  self->single = self->only;
  return oxr_add_sources(&self->report->arena, &self->report->sources, &self->only->tensors->files);
}

static oxr_status accept_feeds(void *context, oxr_arena *arena, const oxr_feeds *feeds,
                               bool *suitable) {
  const oxr_data_set *self = context;
  oxr_execution *run;
  OXR_TRY(oxr_execute(arena, self->job, self->program, feeds, &run));
  *suitable = !run->failures.count;
  return OXR_OK;
}

oxr_status oxr_generate_sample(oxr_data_set *self) {
  oxr_input_search search = {self->program, NULL, self->other, accept_feeds, self};
  oxr_tensor_set *inputs;
  OXR_TRY(oxr_choose_inputs(self->arena, self->job, &search));
  OXR_TRY(oxr_report_inputs(&search, self->report));
  OXR_TRY(oxr_tensor_set_in(self->arena, &inputs));
  inputs->is_prepared = true;
  OXR_EACH (feed, search.feeds)
    OXR_TRY(oxr_tensor_set_add(inputs, oxr_value_at(self->program, feed->value)->name, feed->tensor,
                               self->job->error));
  return oxr_open_data_set(self, (const oxr_tensor_set *[]){inputs}, 1);
}

static oxr_status record_problem(oxr_data_set *self, const char *name, const char *problem) {
  if (self->unchecked_count++ >= MOST_NAMES_KEPT) return OXR_OK;
  OXR_NEED(name = oxr_keep(self->report, name));
  OXR_PUSH(&self->report->arena, self->unchecked, name);
  if (self->problems.count >= MOST_PROBLEMS_TOLD) return OXR_OK;
  OXR_NEED(problem && (problem = oxr_format(self->arena, "%s", problem)));
  OXR_PUSH(self->arena, self->problems, problem);
  return OXR_OK;
}

oxr_status oxr_leave_sample_unchecked(oxr_data_set *self, const oxr_data_sample *sample,
                                      const char *cause) {
  oxr_error problem;
  OXR_NEED(cause);
  oxr_error_set(&problem, "%s: %s", sample->path, cause);
  self->count--;
  return record_problem(self, sample->name, problem.message);
}

oxr_status oxr_carry_states(oxr_data_set *self, const oxr_data_sample *sample,
                            const oxr_ids *values, const oxr_tensor *const *results) {
  self->states.program = self->program;
  return oxr_keep_states(self->arena, &self->states, sample, values, results);
}

static oxr_status use_states(oxr_data_set *self, oxr_data_sample *sample) {
  oxr_report *report = self->report;
  bool carried = false;
  OXR_TRY(oxr_feeds_with_states(&sample->arena, &self->states, sample, &sample->feeds, &carried));
  return carried ? oxr_names_add_once(
                       &report->arena, &report->preparation,
                       "the state is carried from each window of a recording to the next")
                 : OXR_OK;
}

/* Binds the sample's tensors, generates the missing ones, and makes them all its tensors. */
static oxr_status complete(oxr_data_set *self, oxr_data_sample *sample) {
  oxr_input_search search = {self->program, sample->tensors, self->other};
  const oxr_tensor_set *given = sample->tensors;
  OXR_TRY(oxr_complete_inputs(&sample->arena, self->job, &search));
  if (!self->count) OXR_TRY(oxr_report_inputs(&search, self->report));
  OXR_TRY(oxr_tensor_set_in(&sample->arena, &sample->tensors));
  sample->tensors->is_prepared = search.is_prepared;
  sample->feeds = search.feeds;
  OXR_EACH (feed, sample->feeds) {
    const char *name = oxr_value_at(self->program, feed->value)->name;
    if (sample->is_sound && oxr_is_state(name) && oxr_map_get(&given->positions, name) < 0)
      OXR_PUSH(&sample->arena, sample->states, feed->value);
  }
  if (sample->states.count) OXR_TRY(use_states(self, sample));
  OXR_EACH (feed, sample->feeds)
    OXR_TRY(oxr_tensor_set_add(sample->tensors, oxr_value_at(self->program, feed->value)->name,
                               feed->tensor, self->job->error));
  return OXR_OK;
}

static oxr_status visit_one(oxr_data_set *self, oxr_sample_visitor visit, void *context,
                            oxr_arena *scratch, oxr_data_sample **sample) {
  oxr_error *error = self->job->error;
  if ((*sample)->problem) return record_problem(self, (*sample)->name, (*sample)->problem);
  oxr_tensor_set *read;
  OXR_TRY(oxr_tensor_set_in(scratch, &read));
  OXR_TRY(oxr_tensor_set_merge(read, (*sample)->tensors, error));
  oxr_status status = complete(self, *sample);
  if (oxr_is_refusal(status)) return record_problem(self, (*sample)->name, error->message);
  OXR_TRY(status);
  self->count++;
  self->has_read_one = true;
  status = visit(context, scratch, sample);
  if (status != OXR_CANCELLED) OXR_TRY(oxr_verify_tensors(read, error));
  return status;
}

oxr_status oxr_visit_samples(oxr_data_set *self, oxr_sample_visitor visit, void *context) {
  const oxr_options *options = self->job->options;
  for (bool more = true; more && !self->is_stopped;) {
    if (options->progress && !options->progress(options->progress_context, self->stage, self->read,
                                                self->read < self->total ? self->total : 0))
      return OXR_CANCELLED;
    oxr_arena scratch = {0};
    oxr_data_sample *sample = self->only;
    self->single = self->only = NULL;
    oxr_status status = sample ? OXR_OK : read_sample(self, &sample);
    more = sample && (self->has_read_one || self->unchecked_count < MOST_FAILURES_AT_FIRST);
    if (!status && more) status = visit_one(self, visit, context, &scratch, &sample);
    oxr_arena_free(&scratch);
    oxr_free_sample(sample);
    OXR_TRY(status);
  }
  if (self->has_read_one) return OXR_OK;
  return OXR_FAIL(self->job->error, OXR_INVALID, "%s%s", self->problems.items[0],
                  self->unchecked_count > 1 ? "; no other sample could be read either" : "");
}

static oxr_status tell_strays(const oxr_data_set *self, const oxr_stream *stream) {
  oxr_text text = {.arena = self->arena};
  if (!stream->strays.count) return OXR_OK;
  oxr_text_add(&text, "left out of %s, as hidden or no data for this model: ", stream->source);
  oxr_text_list(&text, &stream->strays, MOST_STRAYS_LISTED);
  return oxr_add_remark(self->report, OXR_WHY_FILES_LEFT_OUT, oxr_text_string(&text));
}

oxr_status oxr_close_data_set(const oxr_data_set *self, oxr_status status) {
  oxr_report *report = self->report;
  if (self->single && status != OXR_CANCELLED)
    OXR_TRY(oxr_verify_tensors(self->single->tensors, self->job->error));
  OXR_TRY(status);
  OXR_EACH (problem, self->problems)
    OXR_TRY(oxr_add_remark(report, OXR_WHY_SAMPLES_UNCHECKED, *problem));
  OXR_EACH (each, self->lanes) OXR_TRY(tell_strays(self, each->stream));
  size_t left = self->unchecked_count;
  if (!left) return OXR_OK;
  OXR_TRY(oxr_leave_unchecked(report, OXR_WHY_SAMPLES_UNCHECKED));
  oxr_text text = {.arena = &report->arena};
  bool leads = report->verdict == OXR_VERDICT_UNCHECKED;
  if (!leads) oxr_text_add(&text, "%s\n", report->summary);
  oxr_text_add(&text, "%zu of %zu sample%s could not be read or run: ", left, left + self->count,
               oxr_plural(left + self->count));
  for (size_t i = 0; i < OXR_MIN(left, 3); i++)
    oxr_text_add(&text, "%s%s", i ? ", " : "", self->unchecked.items[i]);
  if (left > 3) oxr_text_add(&text, " and %zu more", left - 3);
  if (leads && report->summary)
    oxr_text_add(&text, "\n%s%s", self->count ? "on the others: " : "", report->summary);
  OXR_NEED(report->summary = oxr_text_string(&text));
  return OXR_OK;
}
