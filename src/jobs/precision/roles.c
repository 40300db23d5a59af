/* Which nodes may have the narrow type. The runtime knows every operator's schema, so it is asked
 * to load one node of each kind. */
#include "engine/loading.h"
#include "jobs/precision/narrowing.h"

#include <math.h>

static oxr_status declare(oxr_arena *arena, oxr_value_infos *list, const char *name,
                          oxr_dtype dtype) {
  oxr_value_info info = {.name = name};
  OXR_NEED(name);
  OXR_NEW(arena, info.type, 1);
  OXR_NEW(arena, info.type->tensor, 1);
  info.type->tensor->dtype = dtype;
  OXR_PUSH(arena, *list, info);
  return OXR_OK;
}

static oxr_status build_alone(const oxr_narrowing *self, const oxr_step *step,
                              oxr_model_builder *builder) {
  oxr_arena *arena = builder->arena;
  oxr_node node;
  OXR_TRY(oxr_builder_copy(builder, step->node, &node));
  OXR_TRY(oxr_narrow_attributes(self, OXR_REAL, arena, &node));
  for (size_t i = 0; i < node.inputs.count; i++) {
    int value = step->inputs.items[i];
    if (value < 0) continue;
    OXR_TRY(declare(arena, &builder->main.graph.inputs,
                    node.inputs.items[i] = oxr_format(arena, "#in%zu", i),
                    oxr_narrows_operand(self, step, i) ? self->to : self->ranges[value].dtype));
  }
  for (size_t i = 0; i < node.outputs.count; i++) {
    int value = step->outputs.items[i];
    oxr_dtype dtype = value < 0 ? OXR_UNDEFINED : self->ranges[value].dtype;
    if (dtype)
      OXR_TRY(declare(arena, &builder->main.graph.outputs,
                      node.outputs.items[i] = oxr_format(arena, "#out%zu", i),
                      dtype == OXR_FLOAT32 ? self->to : dtype));
  }
  return oxr_builder_add(builder, node);
}

static oxr_status program_of(const oxr_narrowing *self, const oxr_model_builder *builder,
                             const oxr_tensor *input, oxr_program **program, oxr_feeds *feeds) {
  oxr_model *model;
  OXR_TRY(oxr_build_model(builder, &model));
  OXR_TRY(oxr_program_of_model(builder->arena, model, program, self->baseline->job->error));
  OXR_EACH (value, (*program)->inputs) OXR_PUSH(builder->arena, *feeds, (oxr_feed){*value, input});
  return OXR_OK;
}

static oxr_status ask_runtime(const oxr_narrowing *self, oxr_arena *arena, const oxr_step *step,
                              const oxr_tensor *anything, bool *allowed) {
  oxr_model_builder builder = {arena, self->program};
  oxr_program *program;
  oxr_feeds feeds = {0};
  oxr_attempt attempt;
  OXR_TRY(build_alone(self, step, &builder));
  OXR_TRY(program_of(self, &builder, anything, &program, &feeds));
  OXR_TRY(oxr_try_loading(arena, self->baseline->job, program, &feeds, &attempt));
  /* Few providers have bfloat16 kernels, but a node that lacks only a kernel has passed the schema
   * check. */
  *allowed = !attempt.outcome || (self->to == OXR_BFLOAT16 && attempt.lack == OXR_LACKS_KERNEL);
  return OXR_OK;
}

/* Checks that a pair of casts really rounds. The emulation depends on that, and a runtime may drop
 * the pair as redundant. */
static oxr_status check_casts(const oxr_narrowing *self, oxr_arena *arena,
                              const oxr_tensor *third) {
  const oxr_job_context *job = self->baseline->job;
  oxr_model_builder builder = {arena, self->program};
  oxr_program *program;
  oxr_feeds feeds = {0};
  oxr_execution *run;
  OXR_TRY(declare(arena, &builder.main.graph.inputs, "#in", OXR_FLOAT32));
  OXR_TRY(declare(arena, &builder.main.graph.outputs, "#out", OXR_FLOAT32));
  OXR_TRY(oxr_builder_node(&builder, "Neg", (const char *[]){"#in", NULL}, "#wide"));
  OXR_TRY(oxr_builder_cast(&builder, "#wide", self->to, "#narrow"));
  OXR_TRY(oxr_builder_cast(&builder, "#narrow", OXR_FLOAT32, "#rounded"));
  OXR_TRY(oxr_builder_node(&builder, "Neg", (const char *[]){"#rounded", NULL}, "#out"));
  OXR_TRY(program_of(self, &builder, third, &program, &feeds));
  OXR_TRY(oxr_execute(arena, job, program, &feeds, &run));
  oxr_tensor *rounded = oxr_tensor_convert(third, self->to);
  OXR_TRY(oxr_tensor_keep(arena, rounded));
  const oxr_tensor *got = run->values[program->outputs.items[0]];
  if (got && oxr_tensor_at(got, 0) == oxr_tensor_at(rounded, 0)) return OXR_OK;
  return OXR_FAIL(job->error, OXR_UNAVAILABLE,
                  "%s: casts to %s do not round under %s; try --provider cpu or a newer runtime",
                  self->program->flat->model->label, oxr_dtype_name(self->to),
                  job->engine->description);
}

/* Returns the role that follows from the node alone. `kind` gets a key of what the runtime's answer
 * depends on. */
static oxr_node_role first_look(const oxr_narrowing *self, const oxr_step *step, oxr_text *kind) {
  bool floats = false, sequences = false;
  const oxr_nest *nest = self->baseline->nest;
  int index = (int)(step - self->program->steps.items);
  if (!step->is_live || oxr_first_body(nest, step->node)) return OXR_NO_FLOATS;
  if (!oxr_is_entered(self->baseline, nest->step_graphs.items[index])) return OXR_NEVER_RUN;
  oxr_text_add(kind, "%s %s %zu", step->node->domain, step->node->op_type,
               step->node->attributes.count);
  for (int side = 0; side < 2; side++)
    OXR_EACH (value, *(side ? &step->outputs : &step->inputs)) {
      oxr_dtype dtype = *value < 0 ? OXR_UNDEFINED : self->ranges[*value].dtype;
      floats |= dtype == OXR_FLOAT32;
      sequences |= *value >= 0 && !dtype && oxr_value_at(self->program, *value)->is_live;
      oxr_text_add(kind, "%c%d", side ? '>' : '<', dtype);
    }
  if (!floats && !oxr_subgraph(step->node, 0)) return OXR_NO_FLOATS;
  if (oxr_node_is(step->node, "Shape Size")) return OXR_FOLLOWS;
  if (oxr_is_relay(nest, index)) return OXR_RELAYS;
  /* Another type would draw other numbers. */
  bool random = oxr_mentions(step->node->op_type, "Random Bernoulli Multinomial");
  return sequences || random || oxr_subgraph(step->node, 0) ? OXR_STAYS_WIDE : OXR_MAY_NARROW;
}

static oxr_status assign(oxr_narrowing *self, oxr_arena *arena) {
  oxr_tensor *third = oxr_tensor_new(OXR_FLOAT32, (oxr_shape){0});
  OXR_TRY(oxr_tensor_keep(arena, third));
  oxr_encode(OXR_FLOAT32, third->data, 0, 1, (double[]){1.0 / 3});
  OXR_TRY(check_casts(self, arena, third));
  oxr_map answers = {0};
  for (size_t i = 0; i < self->program->steps.count; i++) {
    const oxr_step *step = &self->program->steps.items[i];
    oxr_text kind = {.arena = arena};
    self->roles[i] = first_look(self, step, &kind);
    OXR_NEED(oxr_text_string(&kind));
    if (self->roles[i] != OXR_MAY_NARROW) continue;
    bool allowed = oxr_map_get(&answers, kind.data) > 0;
    if (oxr_map_get(&answers, kind.data) < 0) {
      OXR_TRY(ask_runtime(self, arena, step, third, &allowed));
      OXR_TRY(oxr_map_put(arena, &answers, kind.data, allowed));
    }
    if (!allowed) self->roles[i] = OXR_STAYS_WIDE;
  }
  return OXR_OK;
}

oxr_status oxr_assign_roles(oxr_narrowing *self) {
  oxr_arena arena = {0};
  oxr_status status = assign(self, &arena);
  oxr_arena_free(&arena);
  return status;
}
