#include "reduce/declarations.h"

#include "data/inputs.h"
#include "model/describe.h"
#include "reduce/reducer.h"
#include "tensor/describe.h"
#include "tolerance/outputs.h"

#include <inttypes.h>

/* The first tensor that has a named dimension gives the name its size. */
typedef struct named_size {
  int value;
  int64_t size;
} named_size;

typedef struct search {
  oxr_arena *arena;
  const oxr_broken_session *session;
  const oxr_program *program;
  oxr_map names; /* positions in `sizes` */
  OXR_VECTOR(named_size) sizes;
  oxr_ids wrong;         /* the values that contradict their declarations */
  const char **accounts; /* for each of those values */
} search;

/* Sets `*axis` to an axis whose name has another size in an earlier tensor, or to the rank. */
static oxr_status bind_names(search *self, int value, const oxr_tensor_type *type,
                             const oxr_tensor *tensor, size_t *axis) {
  for (*axis = 0; *axis < tensor->rank; ++*axis) {
    const char *name = type->shape->dims.items[*axis].symbol;
    if (oxr_blank(name)) continue;
    int known = oxr_map_get(&self->names, name);
    if (known >= 0 && self->sizes.items[known].size != tensor->dims[*axis]) break;
    if (known >= 0) continue;
    OXR_TRY(oxr_map_put(self->arena, &self->names, name, (int)self->sizes.count));
    OXR_PUSH(self->arena, self->sizes, (named_size){value, tensor->dims[*axis]});
  }
  return OXR_OK;
}

static oxr_status compare_declaration(void *context, int value, const oxr_tensor *tensor) {
  search *self = context;
  const oxr_value *own = oxr_value_at(self->program, value);
  const oxr_tensor_type *type = oxr_declared_tensor(own->declared);
  if (!tensor || oxr_is_sequence(tensor) || !type || !type->shape) return OXR_OK;
  bool fits = oxr_fits_shape(own->declared, tensor);
  size_t axis = 0;
  if (fits) OXR_TRY(bind_names(self, value, type, tensor, &axis));
  if (fits && axis == tensor->rank) return OXR_OK;
  oxr_text text = {.arena = self->arena};
  oxr_text_add(&text, "the file declares '");
  oxr_text_safe(&text, own->name);
  oxr_text_add(&text, "' as ");
  oxr_text_declared_type(&text, own->declared);
  oxr_text_add(&text, ", but it is ");
  oxr_text_type(&text, tensor);
  if (fits) {
    const char *name = type->shape->dims.items[axis].symbol;
    named_size first = self->sizes.items[oxr_map_get(&self->names, name)];
    oxr_text_add(&text, ", while ");
    oxr_text_safe(&text, name);
    oxr_text_add(&text, " is %" PRId64 " in '", first.size);
    oxr_text_safe(&text, oxr_value_at(self->program, first.value)->name);
    oxr_text_add(&text, "'");
  }
  OXR_NEED(self->accounts[value] = oxr_text_string(&text));
  OXR_PUSH(self->arena, self->wrong, value);
  return OXR_OK;
}

static oxr_status list_wrong_declarations(search *self, oxr_arena *scratch) {
  const oxr_program *program = self->program;
  oxr_execution *run;
  OXR_NEW(self->arena, self->accounts, program->values.count);
  OXR_TRY(oxr_execution_new(scratch, self->session->job, program, &run));
  run->context = self;
  run->observe = compare_declaration;
  OXR_EACH (feed, self->session->whole->feeds) {
    oxr_execution_give(run, feed->value, feed->tensor);
    OXR_TRY(compare_declaration(self, feed->value, feed->tensor));
  }
  for (int value = 0; value < (int)program->values.count; value++)
    run->watched[value] = oxr_producer(program, value) && oxr_value_at(program, value)->declared;
  OXR_TRY(oxr_execution_start(run));
  return oxr_execution_finish(run);
}

/* Makes `copy` the program without the declarations of `values`. */
static oxr_status undeclare(oxr_arena *arena, const oxr_program *program, const oxr_ids *values,
                            oxr_program *copy) {
  oxr_graph *graph;
  OXR_NEW(arena, graph, 1);
  *graph = *program->graph;
  graph->value_infos = (oxr_value_infos){0};
  *copy = *program;
  copy->graph = graph;
  copy->values.count = copy->values.capacity = 0;
  OXR_EACH (value, program->values) OXR_PUSH(arena, copy->values, *value);
  OXR_EACH (value, *values) copy->values.items[*value].declared = NULL;
  OXR_EACH (info, program->graph->value_infos) {
    int value = info->name ? oxr_map_get(&program->by_name, info->name) : -1;
    if (value < 0 || oxr_value_at(copy, value)->declared)
      OXR_PUSH(arena, graph->value_infos, *info);
  }
  return OXR_OK;
}

static oxr_status is_cured_without(void *context, oxr_arena *scratch, const oxr_ids *values,
                                   bool *cured) {
  const search *self = context;
  const oxr_broken_session *session = self->session;
  oxr_program *program;
  oxr_compiled *compiled;
  *cured = false;
  if (!values->count) return OXR_OK;
  OXR_NEW(scratch, program, 1);
  OXR_NEW(scratch, compiled, 1);
  OXR_TRY(undeclare(scratch, self->program, values, program));
  oxr_segment segment = *session->whole;
  segment.program = program;
  OXR_TRY(oxr_compile_and_run(session->job, scratch, &segment, &session->settings, compiled));
  *cured = !compiled->attempt.outcome;
  for (size_t i = 0; *cured && session->expected && i < segment.wanted.count; i++)
    *cured =
        oxr_output_error(session->expected[i], compiled->attempt.results[i]) <= session->tolerance;
  return OXR_OK;
}

static oxr_status draft(const search *self, const char *symptom, oxr_draft_finding *finding) {
  const oxr_program *program = self->program;
  size_t others = self->wrong.count - 1;
  oxr_text text = {.arena = self->arena};
  oxr_text_add(&text, "%s", self->accounts[self->wrong.items[0]]);
  if (others)
    oxr_text_add(&text, "; %zu more declaration%s wrong", others, others > 1 ? "s are" : " is");
  oxr_text_add(&text, "\nso an ordinary session %s\nwithout %s it does not; correct or delete %s",
               symptom, others ? "those declarations" : "that declaration", others ? "them" : "it");
  *finding = oxr_new_finding(OXR_WHY_WRONG_DECLARATION, true, oxr_text_string(&text));
  OXR_NEED(finding->message);
  OXR_EACH (id, self->wrong) {
    const oxr_value *value = oxr_value_at(program, *id);
    int step = value->producer >= 0     ? value->producer
               : value->consumers.count ? value->consumers.items[0]
                                        : -1;
    if (step >= 0) OXR_TRY(oxr_blame_node(self->arena, finding, program->steps.items[step].node));
    if (value->producer < 0) finding->tensor = value->name;
  }
  return OXR_OK;
}

oxr_status oxr_blame_declarations(oxr_arena *arena, const oxr_broken_session *session,
                                  const char *symptom, oxr_draft_finding *finding) {
  search self = {arena, session, session->whole->program};
  oxr_arena scratch = {0};
  bool cured = false;
  *finding = (oxr_draft_finding){0};
  oxr_status status = list_wrong_declarations(&self, &scratch);
  if (!status) status = is_cured_without(&self, &scratch, &self.wrong, &cured);
  oxr_arena_free(&scratch);
  if (status || !cured) return status;
  OXR_TRY(oxr_shrink_list(&self.wrong, is_cured_without, &self));
  return draft(&self, symptom, finding);
}
