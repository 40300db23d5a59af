#include "engine/black_box/model_file.h"

/* Segments share larger weights. They get copies of the others, since an engine may fuse only a
 * weight that has one reader. */
enum { LARGEST_COPIED = 1 << 20 };

bool oxr_is_whole_file(const oxr_segment *segment) {
  const oxr_program *program = segment->program;
  const oxr_model *model = program->flat->model;
  bool is_whole = !segment->beside && !segment->sized && program->graph == program->flat->graph &&
                  segment->wanted.count == program->outputs.count;
  for (size_t i = 0; is_whole && i < program->outputs.count; i++)
    is_whole = segment->wanted.items[i] == program->outputs.items[i];
  OXR_EACH (feed, segment->feeds) {
    const oxr_value *value = oxr_value_at(program, feed->value);
    is_whole &= value->producer < 0 && !value->constant && !feed->is_constant;
  }
  return is_whole && model->path && oxr_storage_on_disk(model->storage);
}

/* Returns a tensor's name in the segment of that number. NULL when out of memory. */
static const char *name_in(oxr_arena *arena, size_t number, const char *name) {
  return number && !oxr_blank(name) ? oxr_format(arena, "part%zu/%s", number, name) : name;
}

typedef struct joiner {
  oxr_arena *arena;
  oxr_graph *graph;
  const oxr_program *program;
  oxr_map shared; /* the names of the large weights */
  size_t number;
} joiner;

static oxr_status rename_all(const joiner *self, oxr_names *names) {
  const oxr_names original = *names;
  *names = (oxr_names){0};
  OXR_EACH (name, original) {
    bool stays = oxr_blank(*name) || oxr_map_get(&self->shared, *name) >= 0;
    const char *own = stays ? *name : name_in(self->arena, self->number, *name);
    OXR_NEED(own);
    OXR_PUSH(self->arena, *names, own);
  }
  return OXR_OK;
}

static oxr_status join_interface(const joiner *self, const oxr_value_infos *from,
                                 oxr_value_infos *to) {
  OXR_EACH (info, *from) {
    OXR_NEED(info->name = name_in(self->arena, self->number, info->name));
    OXR_PUSH(self->arena, *to, *info);
  }
  return OXR_OK;
}

static oxr_status join(joiner *self, const oxr_graph *part) {
  OXR_EACH (weight, part->initializers) {
    if (oxr_map_get(&self->shared, weight->name) >= 0) continue;
    int value = oxr_map_get(&self->program->by_name, weight->name);
    if (oxr_initializer_size(weight) > LARGEST_COPIED && !oxr_producer(self->program, value))
      OXR_TRY(oxr_map_put(self->arena, &self->shared, weight->name, 1));
    else
      OXR_NEED(weight->name = name_in(self->arena, self->number, weight->name));
    OXR_PUSH(self->arena, self->graph->initializers, *weight);
  }
  OXR_EACH (node, part->nodes) {
    if (!oxr_blank(node->name))
      OXR_NEED(node->name = name_in(self->arena, self->number, node->name));
    OXR_TRY(rename_all(self, &node->inputs));
    OXR_TRY(rename_all(self, &node->outputs));
    OXR_PUSH(self->arena, self->graph->nodes, *node);
  }
  OXR_TRY(join_interface(self, &part->inputs, &self->graph->inputs));
  OXR_TRY(join_interface(self, &part->value_infos, &self->graph->value_infos));
  return join_interface(self, &part->outputs, &self->graph->outputs);
}

oxr_status oxr_write_segments(oxr_arena *arena, const oxr_segment *segment, const char *path,
                              oxr_error *error) {
  oxr_model_proto proto;
  oxr_graph graph = {.name = "parts"};
  joiner self = {arena, &graph, segment->program};
  for (const oxr_segment *each = segment; each; each = each->beside, self.number++) {
    oxr_feeds inputs;
    OXR_TRY(oxr_segment_model(arena, each, OXR_TO_SAVE, &proto, &inputs));
    OXR_TRY(join(&self, proto.graph));
  }
  proto.graph = &graph;
  return oxr_save_proto(arena, segment->program->flat->model, &proto, path,
                        &(oxr_save_settings){.for_bug_report = true}, error);
}

oxr_status oxr_name_feeds(oxr_arena *arena, const oxr_segment *segment, oxr_tensor_set *inputs,
                          oxr_error *error) {
  for (size_t number = 0; segment; segment = segment->beside, number++)
    OXR_EACH (feed, segment->feeds) {
      if (feed->is_constant) continue;
      const char *name = name_in(arena, number, oxr_value_at(segment->program, feed->value)->name);
      OXR_NEED(name);
      OXR_TRY(oxr_tensor_set_add(inputs, name, feed->tensor, error));
    }
  return OXR_OK;
}

bool oxr_can_be_passed(const oxr_tensor *tensor) {
  return !oxr_is_sequence(tensor) &&
         oxr_among(oxr_dtype_name(tensor->dtype), "bool float16 float32 float64 int8 int16 int32 "
                                                  "int64 uint8 uint16 uint32 uint64");
}

oxr_status oxr_need_passable(const oxr_program *program, int value, const oxr_tensor *tensor,
                             oxr_error *error) {
  if (oxr_can_be_passed(tensor)) return OXR_OK;
  return OXR_FAIL(error, OXR_UNAVAILABLE,
                  "%s: '%s' is of the type %s, and onnxray passes this runtime only tensors of "
                  "NumPy's numbers",
                  program->flat->model->label, oxr_value_at(program, value)->name,
                  oxr_is_sequence(tensor) ? "sequence or map" : oxr_dtype_name(tensor->dtype));
}
