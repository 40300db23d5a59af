#include "reduce/model_pair.h"

/* New names for the reference's tensors, so that both models take one file of inputs. */
typedef struct renaming {
  oxr_arena *arena;
  oxr_map positions, reserved;
  oxr_names names;
} renaming;

static oxr_status reserve_name(renaming *self, const char *from, const char *to) {
  OXR_PUSH(self->arena, self->names, to);
  if (from) OXR_TRY(oxr_map_put(self->arena, &self->positions, from, (int)self->names.count - 1));
  return oxr_map_put(self->arena, &self->reserved, to, 1);
}

static oxr_status rename_one(const renaming *self, const char **name) {
  int position = oxr_map_get(&self->positions, *name);
  if (position >= 0)
    *name = self->names.items[position];
  else if (oxr_map_get(&self->reserved, *name) >= 0)
    OXR_NEED(*name = oxr_format(self->arena, "%s#reference", *name));
  return OXR_OK;
}

/* The graph's lists belong to the flattened model, so each is copied before it is changed. */
#define OWN(arena, vector)                                                                         \
  OXR_NEED((vector).items = (void *)oxr_copy_text(arena, (vector).items,                           \
                                                  ((vector).capacity = (vector).count) *           \
                                                      sizeof(__typeof__(*(vector).items))))

static oxr_status rename_graph(const renaming *self, oxr_graph *graph) {
  oxr_arena *arena = self->arena;
  oxr_value_infos *lists[] = {&graph->inputs, &graph->outputs, &graph->value_infos};
  for (size_t i = 0; i < OXR_COUNT(lists); i++) {
    OWN(arena, *lists[i]);
    OXR_EACH (info, *lists[i]) OXR_TRY(rename_one(self, &info->name));
  }
  OWN(arena, graph->initializers);
  OXR_EACH (initializer, graph->initializers) OXR_TRY(rename_one(self, &initializer->name));
  OWN(arena, graph->nodes);
  OXR_EACH (node, graph->nodes) {
    OWN(arena, node->inputs);
    OWN(arena, node->outputs);
    OWN(arena, node->attributes);
    OXR_EACH (name, node->inputs) OXR_TRY(rename_one(self, name));
    OXR_EACH (name, node->outputs) OXR_TRY(rename_one(self, name));
    OXR_EACH (attribute, node->attributes) {
      if (!attribute->g) continue;
      OXR_NEED(attribute->g = (void *)oxr_copy_text(arena, attribute->g, sizeof *attribute->g));
      OXR_TRY(rename_graph(self, attribute->g));
    }
  }
  return OXR_OK;
}

/* Renames each input that both segments are fed to the candidate's name for it. */
static oxr_status share_inputs(renaming *names, const oxr_segment *reference,
                               const oxr_segment *candidate) {
  oxr_ids taken = {0};
  OXR_EACH (theirs, reference->feeds) {
    int shared = -1;
    OXR_EACH (ours, candidate->feeds)
      if (ours->tensor == theirs->tensor && oxr_ids_find(&taken, ours->value) < 0)
        shared = ours->value;
    if (shared < 0) continue;
    OXR_PUSH(names->arena, taken, shared);
    OXR_TRY(reserve_name(names, oxr_value_at(reference->program, theirs->value)->name,
                         oxr_value_at(candidate->program, shared)->name));
  }
  return OXR_OK;
}

static oxr_status rename_reference(oxr_arena *arena, const oxr_reproducer *self,
                                   oxr_graph *reference, const oxr_graph *candidate) {
  renaming names = {.arena = arena};
  OXR_EACH (input, candidate->inputs) OXR_TRY(reserve_name(&names, NULL, input->name));
  OXR_EACH (initializer, candidate->initializers)
    OXR_TRY(reserve_name(&names, NULL, initializer->name));
  OXR_EACH (node, candidate->nodes)
    OXR_EACH (output, node->outputs)
      if (**output) OXR_TRY(reserve_name(&names, NULL, *output));
  OXR_TRY(share_inputs(&names, &self->reference, &self->segment));
  const char *result = candidate->outputs.items[0].name;
  if (self->reference.steps.count)
    OXR_TRY(reserve_name(&names, reference->outputs.items[0].name, result));
  OXR_TRY(rename_graph(&names, reference));
  if (self->reference.steps.count) return OXR_OK;
  oxr_node copy = {.op_type = "Identity"};
  OXR_PUSH(arena, copy.inputs, reference->outputs.items[0].name);
  OXR_PUSH(arena, copy.outputs, result);
  OXR_PUSH(arena, reference->nodes, copy);
  reference->outputs.items[0].name = result;
  return OXR_OK;
}

oxr_status oxr_make_reference(oxr_arena *arena, const oxr_reproducer *self, oxr_graph *candidate,
                              oxr_tensor_set *inputs, oxr_model_proto *reference,
                              oxr_error *error) {
  const oxr_segment constant = {.program = self->segment.program, .wanted = self->segment.wanted};
  oxr_feeds feeds;
  OXR_TRY(oxr_segment_model(arena, self->reference.program ? &self->reference : &constant,
                            OXR_TO_SAVE, reference, &feeds));
  oxr_graph *graph = reference->graph;
  OXR_TRY(oxr_type_of(arena, self->expected[0], true, &graph->outputs.items[0].type));
  candidate->outputs.items[0].type = self->type;
  if (!self->reference.program) {
    oxr_initializer *result = OXR_APPEND(arena, graph->initializers);
    OXR_NEED(result);
    OXR_TRY(oxr_make_initializer(arena, graph->outputs.items[0].name, self->expected[0], result));
  }
  OXR_TRY(rename_reference(arena, self, graph, candidate));
  for (size_t i = 0; i < feeds.count; i++) {
    oxr_value_info input = graph->inputs.items[i];
    if (oxr_map_get(&inputs->positions, input.name) >= 0) continue;
    OXR_TRY(oxr_tensor_set_add(inputs, input.name, feeds.items[i].tensor, error));
    OXR_PUSH(arena, candidate->inputs, input);
  }
  graph->inputs = candidate->inputs;
  return OXR_OK;
}
