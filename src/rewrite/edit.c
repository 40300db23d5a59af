#include "rewrite/edit.h"

static bool is_chosen(const oxr_edit *edit, const oxr_map *anchors, const oxr_step *step) {
  const oxr_rewrite *rewrite = edit->rewrite;
  return rewrite->write && step->is_live &&
         (!rewrite->operators || oxr_node_is(step->node, rewrite->operators)) &&
         (!edit->anchors.count || oxr_map_get(anchors, oxr_anchor_of(step->node)) >= 0);
}

static oxr_status write_steps(oxr_rewriter *self, bool *applies) {
  oxr_model_builder *builder = self->builder;
  const oxr_program *program = builder->base;
  oxr_map anchors = {0};
  OXR_EACH (name, self->edit->anchors) OXR_TRY(oxr_map_put(self->arena, &anchors, *name, 0));
  OXR_EACH (step, program->steps) {
    bool is_rewritten = false;
    oxr_node copy;
    builder->target = builder->nest->step_graphs.items[step - program->steps.items];
    if (is_chosen(self->edit, &anchors, step)) {
      self->step = step;
      self->node = step->node;
      self->made.count = 0;
      memset((void *)self->results, 0, sizeof self->results);
      OXR_TRY(oxr_commit_rewrite(self, self->edit->rewrite->write(self), &is_rewritten));
    }
    *applies |= is_rewritten;
    if (is_rewritten) continue;
    OXR_TRY(oxr_builder_copy(builder, step->node, &copy));
    OXR_TRY(oxr_builder_add(builder, copy));
  }
  return OXR_OK;
}

static oxr_status copy_constants(oxr_model_builder *builder) {
  OXR_EACH (value, builder->base->values) {
    builder->target = builder->nest->value_graphs.items[value - builder->base->values.items];
    if (value->constant) OXR_TRY(oxr_builder_constant(builder, value->name, value->constant));
  }
  return OXR_OK;
}

oxr_status oxr_apply_edit(oxr_arena *arena, const oxr_editor *editor, const oxr_model *model,
                          const oxr_edit *edit, oxr_model **edited) {
  const oxr_rewrite *rewrite = edit->rewrite;
  oxr_error *error = editor->evaluator->error;
  oxr_program *main;
  oxr_nest *nest;
  oxr_model_builder *builder;
  oxr_facts facts;
  bool applies = false;
  *edited = NULL;
  OXR_TRY(oxr_program_of_model(arena, model, &main, error));
  OXR_TRY(oxr_open_nest(arena, main, &nest, error));
  OXR_TRY(oxr_gather_facts(arena, &nest->whole, editor->sightings, &facts, error));
  OXR_NEW(arena, builder, 1);
  OXR_TRY(oxr_open_builder(arena, nest, builder));
  OXR_TRY(copy_constants(builder));
  oxr_rewriter self = {arena,           builder, editor->evaluator,
                       &facts,          edit,    oxr_opset_version(&main->flat->opsets, ""),
                       rewrite->variant};
  OXR_TRY(write_steps(&self, &applies));
  if (!applies && !rewrite->finish) return OXR_OK;
  OXR_TRY(oxr_build_tidy_model(builder, edited, error));
  /* It is not the file that it came from. */
  (*edited)->path = NULL;
  if (rewrite->finish) OXR_TRY(rewrite->finish(&self, &(*edited)->proto, &applies));
  if (!applies) *edited = NULL;
  return OXR_OK;
}
