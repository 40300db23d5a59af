#include "data/stream.h"

#include "base/paths.h"
#include "data/inputs.h"
#include "os/file.h"

#include <stdio.h>

static oxr_status name_by_number(oxr_data_sample *sample, size_t number) {
  char name[32];
  (void)snprintf(name, sizeof name, "sample %zu", number);
  return oxr_name_sample(sample, name, name, "");
}

static oxr_status read_set(oxr_stream *self, oxr_data_sample *sample, bool *found) {
  if (!(*found = self->next < self->sets.count)) return OXR_OK;
  const oxr_tensor_set *set = self->sets.items[self->next];
  OXR_TRY(oxr_tensor_set_merge(sample->tensors, set, self->decoding.job->error));
  if (!set->last_file) return name_by_number(sample, self->next++);
  self->next++;
  return oxr_name_sample(sample, oxr_file_name(set->last_file), set->last_file, "");
}

static oxr_status read_from_caller(oxr_stream *self, oxr_data_sample *sample, bool *found) {
  *found = true;
  OXR_TRY(self->caller->reader(self->caller->context, self->next, sample->tensors, found,
                               self->decoding.job->error));
  return name_by_number(sample, self->next++);
}

static oxr_status read_tensor_file(oxr_stream *self, const oxr_data_path *file,
                                   oxr_data_sample *sample) {
  oxr_error *error = self->decoding.job->error;
  OXR_TRY(oxr_name_sample(sample, file->path + self->folder_length, file->path, ""));
  /* Nothing may ever write to a pipe that lies in a folder. */
  if (self->is_collection && oxr_os_path_kind(file->path) == OXR_OS_PIPE) {
    sample->problem = oxr_format(&sample->arena, "%s: it is a pipe", file->path);
    return sample->problem ? OXR_OK : OXR_NO_MEMORY;
  }
  oxr_status status = oxr_load_tensors(sample->tensors, file->path, self->decoding.name,
                                       self->decoding.of_outputs, error);
  if (!status || oxr_ends_job(status) || self->files.count == 1) return status;
  OXR_NEED(sample->problem = oxr_format(&sample->arena, "%s", error->message));
  return OXR_OK;
}

static oxr_status decode(oxr_stream *self, const oxr_data_path *file, oxr_data_sample *sample,
                         bool *found) {
  oxr_report *report = self->report;
  oxr_names notes = {0};
  if (!self->decoder)
    OXR_TRY(oxr_start_decoder(self->arena, &self->decoding, &self->files, &self->decoder));
  OXR_TRY(oxr_decode_sample(self->decoder, file->path + self->folder_length, file->path, sample,
                            &notes, found));
  OXR_EACH (note, notes) OXR_TRY(oxr_names_add_once(&report->arena, &report->preparation, *note));
  sample->is_sound = file->kind == OXR_SOUND_FILE;
  sample->tensors->is_prepared = file->kind < OXR_TABLE_FILE;
  return OXR_OK;
}

/* Whether a sample of a stray file is no data for this model. */
static oxr_status is_foreign(const oxr_stream *self, oxr_data_sample *sample, bool *foreign) {
  oxr_binding binding = {.is_lenient = true};
  oxr_error unused;
  *foreign = sample->problem || !sample->tensors->entries.count;
  if (*foreign || self->decoding.of_outputs) return OXR_OK;
  oxr_status status =
      oxr_bind_inputs(&sample->arena, self->decoding.program, sample->tensors, &binding, &unused);
  *foreign = status;
  return status == OXR_NO_MEMORY ? status : OXR_OK;
}

static oxr_status leave_out(oxr_stream *self, const oxr_data_path *file) {
  const char *name = file->path + self->folder_length;
  if (!self->strays.count || self->strays.items[self->strays.count - 1] != name)
    OXR_PUSH(self->arena, self->strays, name);
  return OXR_OK;
}

static oxr_status read_files(oxr_stream *self, oxr_data_sample **sample, bool *found) {
  for (*found = false; !*found && self->next < self->files.count;) {
    const oxr_data_path *file = &self->files.items[self->next];
    bool foreign = file->is_stray && file->kind == OXR_UNKNOWN_FILE;
    *found = true;
    if (oxr_needs_decoder(file->kind))
      OXR_TRY(decode(self, file, *sample, found));
    else if (!foreign)
      OXR_TRY(read_tensor_file(self, file, *sample));
    self->next += !*found || !oxr_needs_decoder(file->kind);
    if (*found && file->is_stray && !foreign) OXR_TRY(is_foreign(self, *sample, &foreign));
    if (foreign) OXR_TRY(leave_out(self, file));
    if ((*found &= !foreign)) break;
    oxr_free_sample(*sample);
    OXR_TRY(oxr_new_sample(sample));
  }
  return OXR_OK;
}

/* Whether a tensor fits its input only row by row. */
static oxr_status holds_rows(const oxr_stream *self, oxr_data_sample *sample, bool *holds) {
  const oxr_program *program = self->decoding.program;
  oxr_arena *arena = &sample->arena;
  oxr_binding whole = {.is_lenient = true}, part = whole;
  oxr_tensor_set *row;
  oxr_row_cursor rows;
  oxr_error unused;
  *holds = false;
  if (self->decoding.of_outputs || sample->problem || oxr_common_rows(sample->tensors) < 2)
    return OXR_OK;
  oxr_status status = oxr_bind_inputs(arena, program, sample->tensors, &whole, &unused);
  if (status != OXR_INVALID) return status;
  OXR_TRY(oxr_tensor_set_in(arena, &row));
  OXR_TRY(oxr_start_rows(arena, sample->tensors, &rows));
  OXR_TRY(oxr_take_row(&rows, row, &unused));
  status = oxr_bind_inputs(arena, program, row, &part, &unused);
  *holds = !status;
  /* A batch of the wrong size is more likely a mistake than samples to repeat. */
  OXR_EACH (feed, part.feeds) {
    bool is_a_row = false;
    OXR_EACH (entry, row->entries) is_a_row |= entry->tensor->count == feed->tensor->count;
    *holds &= is_a_row;
  }
  return status == OXR_NO_MEMORY ? status : OXR_OK;
}

oxr_status oxr_split_table(oxr_stream *self, oxr_data_sample *table) {
  oxr_free_sample(self->table);
  self->table = table;
  return oxr_start_rows(&table->arena, table->tensors, &self->rows);
}

static oxr_status read_row(oxr_stream *self, oxr_data_sample *sample) {
  char place[32];
  (void)snprintf(place, sizeof place, "[%zu]", self->rows.row);
  sample->decimals = self->table->decimals;
  OXR_TRY(oxr_name_sample(sample, self->table->name, self->table->path, place));
  return oxr_take_row(&self->rows, sample->tensors, self->decoding.job->error);
}

oxr_status oxr_read_stream(oxr_stream *self, oxr_data_sample **sample) {
  bool found, holds;
  OXR_TRY(oxr_new_sample(sample));
  if (self->rows.row < self->rows.rows) return read_row(self, *sample);
  OXR_TRY(self->caller       ? read_from_caller(self, *sample, &found)
          : self->sets.count ? read_set(self, *sample, &found)
                             : read_files(self, sample, &found));
  if (!found) {
    oxr_free_sample(*sample);
    *sample = NULL;
    return OXR_OK;
  }
  OXR_TRY(holds_rows(self, *sample, &holds));
  if (!holds) return OXR_OK;
  oxr_data_sample *table = *sample;
  *sample = NULL;
  OXR_TRY(oxr_split_table(self, table));
  OXR_TRY(oxr_new_sample(sample));
  return read_row(self, *sample);
}
