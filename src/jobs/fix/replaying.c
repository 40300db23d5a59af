/* The model with some of the edits, and inputs that suit it by name. */
#include "base/scratch.h"
#include "jobs/fix/fixer.h"

oxr_status oxr_edit_model(oxr_fixer *self, oxr_arena *arena, const oxr_model *model,
                          const oxr_edit *edit, oxr_model **edited) {
  return oxr_apply_edit(arena, &(oxr_editor){&self->evaluator, &self->sightings}, model, edit,
                        edited);
}

static oxr_status read_back(const oxr_fixer *self, oxr_arena *arena, const oxr_model **model) {
  oxr_error *error = self->job->error;
  const char *folder, *path;
  oxr_model *loaded;
  OXR_TRY(oxr_scratch_in(arena, &folder, error));
  OXR_NEED(path = oxr_format(arena, "%s/model.onnx", folder));
  oxr_save_settings settings = {.with_data_file = self->original->data_files.count > 0};
  OXR_TRY(oxr_save_proto(arena, *model, &(*model)->proto, path, &settings, error));
  OXR_TRY(oxr_load_model_in(arena, path, &loaded, error));
  loaded->label = self->original->label;
  *model = loaded;
  return OXR_OK;
}

oxr_status oxr_replay_edits(oxr_fixer *self, oxr_arena *arena, size_t count,
                            const oxr_model **model) {
  size_t kept = 0;
  *model = self->original;
  for (size_t i = 0; i < self->edits.count; i++) {
    oxr_model *edited = NULL;
    if (i < count)
      OXR_TRY(oxr_edit_model(self, arena, *model, &self->edits.items[i].edit, &edited));
    if (edited) *model = edited;
    if (edited || i >= count) self->edits.items[kept++] = self->edits.items[i];
  }
  self->edits.count = kept;
  return *model == self->original ? OXR_OK : read_back(self, arena, model);
}

oxr_status oxr_make_baseline(oxr_fixer *self, oxr_arena *arena, const oxr_model **baseline) {
  const oxr_rewrite *widening = NULL;
  bool differs = false;
  oxr_model *edited;
  *baseline = self->original;
  OXR_EACH (kept, self->edits) {
    const oxr_rewrite *rewrite = kept->edit.rewrite;
    if (rewrite->cures == OXR_FLOAT16_OVERFLOW) widening = rewrite;
    if (rewrite == widening || !(rewrite->cures & OXR_MISTAKES)) {
      differs = true;
      continue;
    }
    OXR_TRY(oxr_edit_model(self, arena, *baseline, &kept->edit, &edited));
    if (edited) *baseline = edited;
  }
  if (widening) OXR_TRY(oxr_edit_model(self, arena, *baseline, &(oxr_edit){widening}, &edited));
  if (widening && edited) *baseline = edited;
  if (!differs) *baseline = NULL;
  return OXR_OK;
}

oxr_status oxr_feeds_of_set(oxr_arena *arena, const oxr_program *program, const oxr_tensor_set *set,
                            oxr_feeds *feeds) {
  *feeds = (oxr_feeds){0};
  OXR_EACH (entry, set->entries) {
    int value = oxr_map_get(&program->by_name, entry->name);
    if (value >= 0) OXR_PUSH(arena, *feeds, (oxr_feed){value, entry->tensor});
  }
  return OXR_OK;
}
