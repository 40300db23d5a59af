#include "locate/repro.h"

#include "base/output.h"
#include "os/folder.h"

/* A case holds its inputs until the job ends, outside the memory budget. */
enum { MOST_CASES = 64, FORMAT_VERSION = 1 };

static const char *const FILES[OXR_CASE_FILES] = {"reference.onnx", "candidate.onnx", "inputs.npz",
                                                  "repro.json"};

/* Clears `*complete` if one of the inputs is missing. */
static oxr_status capture_side(oxr_arena *arena, const oxr_execution *run, const oxr_region *region,
                               bool one_node, int result, oxr_segment *segment, bool *complete) {
  const oxr_program *program = run->program;
  *segment = (oxr_segment){.program = program};
  OXR_PUSH(arena, segment->wanted, result);
  for (size_t i = one_node ? region->steps.count - 1 : 0; i < region->steps.count; i++)
    OXR_PUSH(arena, segment->steps, region->steps.items[i]);
  oxr_ids inputs = {0};
  OXR_EACH (value, *(one_node ? &oxr_producer(program, result)->inputs : &region->boundary))
    if (*value >= 0 && run->values[*value] != oxr_value_at(program, *value)->constant)
      OXR_TRY(oxr_ids_add_once(arena, &inputs, *value));
  OXR_EACH (value, inputs) {
    *complete &= run->values[*value] && !oxr_is_sequence(run->values[*value]);
    if (!*complete) break;
    OXR_TRY(oxr_tensor_keep(arena, oxr_tensor_retain(run->values[*value])));
    OXR_PUSH(arena, segment->feeds, (oxr_feed){*value, run->values[*value]});
  }
  return OXR_OK;
}

oxr_status oxr_capture_case(const oxr_bench *bench, const oxr_check *check, bool one_node,
                            const oxr_tensor *got, const oxr_case **captured) {
  oxr_locator *locator = bench->scope->locator;
  oxr_arena *arena = locator->arena;
  bool complete = locator->cases++ < MOST_CASES;
  oxr_case *self;
  if (!complete) return OXR_OK;
  OXR_NEW(arena, self, 1);
  OXR_TRY(capture_side(arena, bench->reference, &check->reference, one_node, check->partner,
                       &self->reference, &complete));
  OXR_TRY(capture_side(arena, bench->candidate, &check->candidate, one_node, check->value,
                       &self->candidate, &complete));
  OXR_EACH (theirs, self->reference.feeds) {
    int shared = -1;
    OXR_EACH (ours, self->candidate.feeds)
      if (ours->tensor == theirs->tensor && oxr_ids_find(&self->shared, ours->value) < 0)
        shared = ours->value;
    OXR_PUSH(arena, self->shared, shared);
  }
  const oxr_tensor *expected = bench->reference->values[check->partner];
  if (oxr_is_foreign(bench->reference->program)) {
    self->reference =
        (oxr_segment){.program = bench->candidate->program, .wanted = self->candidate.wanted};
    self->shared.count = 0;
    self->expected = expected;
    OXR_TRY(oxr_tensor_keep(arena, oxr_tensor_retain(expected)));
  }
  const oxr_sketch *own = &bench->scope->links[check->value].isolated;
  OXR_TRY(oxr_type_of(arena, expected, true, &self->types[0]));
  OXR_TRY(oxr_type_of(arena, got ? got : expected, true, &self->types[1]));
  if (got && self->types[1]->tensor) self->types[1]->tensor->dtype = own->dtype;
  if (complete) *captured = self;
  return OXR_OK;
}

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

static oxr_status rename_reference(oxr_arena *arena, const oxr_case *self, oxr_graph *reference,
                                   const oxr_graph *candidate) {
  renaming names = {.arena = arena};
  const oxr_program *ours = self->candidate.program, *theirs = self->reference.program;
  OXR_EACH (input, candidate->inputs) OXR_TRY(reserve_name(&names, NULL, input->name));
  OXR_EACH (initializer, candidate->initializers)
    OXR_TRY(reserve_name(&names, NULL, initializer->name));
  OXR_EACH (node, candidate->nodes)
    OXR_EACH (output, node->outputs)
      if (**output) OXR_TRY(reserve_name(&names, NULL, *output));
  for (size_t i = 0; i < self->shared.count; i++)
    if (self->shared.items[i] >= 0)
      OXR_TRY(reserve_name(&names, oxr_value_at(theirs, self->reference.feeds.items[i].value)->name,
                           oxr_value_at(ours, self->shared.items[i])->name));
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

static oxr_status write_description(oxr_arena *arena, const oxr_finding *finding, const char *path,
                                    oxr_error *error) {
  oxr_output *output;
  OXR_TRY(oxr_output_open(arena, path, &output, error));
  oxr_text text = {.arena = arena, .write = oxr_output_writer, .context = output};
  oxr_text_add(&text, "{\n  \"format\": %d,\n  \"node\": ", FORMAT_VERSION);
  oxr_text_json(&text, finding->nodes[0]);
  oxr_text_add(&text, ",\n  \"message\": ");
  oxr_text_json(&text, finding->message);
  oxr_text_add(&text, ",\n  \"command\": \"onnxray sbs %s %s --inputs %s\"\n}\n", FILES[0],
               FILES[1], FILES[2]);
  OXR_TRY(oxr_text_flush(&text));
  return oxr_output_commit(output, error);
}

oxr_status oxr_case_paths(oxr_arena *arena, const char *folder, const char **paths) {
  for (size_t i = 0; i < OXR_COUNT(FILES); i++)
    OXR_NEED(paths[i] = oxr_format(arena, "%s/%s", folder, FILES[i]));
  return OXR_OK;
}

oxr_status oxr_write_case(oxr_arena *arena, const oxr_case *self, const oxr_finding *finding,
                          const char *folder, const oxr_sources *sources, oxr_error *error) {
  const oxr_segment *segments[] = {&self->reference, &self->candidate};
  oxr_model_proto protos[2];
  oxr_feeds feeds[2];
  for (int side = 0; side < 2; side++) {
    OXR_TRY(oxr_segment_model(arena, segments[side], OXR_TO_SAVE, &protos[side], &feeds[side]));
    protos[side].graph->outputs.items[0].type = self->types[side];
  }
  if (self->expected) {
    oxr_initializer *result = OXR_APPEND(arena, protos[0].graph->initializers);
    OXR_NEED(result);
    OXR_TRY(oxr_make_initializer(arena, protos[0].graph->outputs.items[0].name, self->expected,
                                 result));
  }
  OXR_TRY(rename_reference(arena, self, protos[0].graph, protos[1].graph));

  /* Both models declare every input, though one may not read it. */
  oxr_tensor_set *inputs;
  oxr_value_infos declared = {0};
  OXR_TRY(oxr_tensor_set_in(arena, &inputs));
  for (int side = 1; side >= 0; side--) {
    for (size_t i = 0; i < feeds[side].count; i++) {
      oxr_value_info input = protos[side].graph->inputs.items[i];
      if (oxr_map_get(&inputs->positions, input.name) >= 0) continue;
      OXR_TRY(oxr_tensor_set_add(inputs, input.name, feeds[side].items[i].tensor, error));
      OXR_PUSH(arena, declared, input);
    }
  }
  const char *paths[OXR_COUNT(FILES)];
  OXR_TRY(oxr_case_paths(arena, folder, paths));
  OXR_TRY(oxr_prepare_repro_folder(arena, sources, folder, error));
  for (int side = 0; side < 2; side++) {
    protos[side].graph->inputs = declared;
    OXR_TRY(oxr_save_proto(arena, segments[side]->program->flat->model, &protos[side], paths[side],
                           &(oxr_save_settings){.for_bug_report = true}, error));
  }
  OXR_TRY(oxr_tensor_set_save(inputs, paths[2], error));
  return write_description(arena, finding, paths[3], error);
}

oxr_status oxr_discard_case(oxr_arena *arena, const char *folder) {
  const char *paths[OXR_COUNT(FILES)];
  OXR_TRY(oxr_case_paths(arena, folder, paths));
  for (size_t i = 0; i < OXR_COUNT(FILES); i++) oxr_os_remove_file(paths[i]);
  oxr_os_remove_folder(folder);
  return OXR_OK;
}
