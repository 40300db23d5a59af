#include "rewrite/facts.h"

#include "engine/execution.h"
#include "graph/inference.h"
#include "graph/model_builder.h"

/* The sizes of their results depend on values. */
static const char SIZED_BY_VALUES[] = "NonZero Compress NonMaxSuppression Unique If Loop";

typedef struct watcher {
  oxr_sightings *sightings;
  const oxr_program *program;
} watcher;

oxr_status oxr_record_sighting(oxr_sightings *sightings, const oxr_value *value,
                               const oxr_tensor *tensor) {
  int64_t *dims;
  if (!tensor || oxr_is_sequence(tensor)) return OXR_OK;
  const char *name = oxr_format(sightings->arena, "%s", value->name);
  OXR_NEED(name);
  OXR_NEW(sightings->arena, dims, tensor->rank);
  memcpy(dims, tensor->dims, tensor->rank * sizeof *dims);
  bool is_short = tensor->count <= OXR_MAX_RANK,
       is_list = is_short && oxr_is_integer(tensor->dtype),
       has_value = value->is_fixed && (is_short || !sightings->keeps_lists_only);
  oxr_tensor *kept = is_list || has_value ? oxr_tensor_detach(tensor) : NULL;
  if (is_list || has_value) OXR_TRY(oxr_tensor_keep(sightings->arena, kept));
  OXR_PUSH(
      sightings->arena, sightings->all,
      (oxr_sighting){
          tensor->dtype, {tensor->rank, dims}, has_value ? kept : NULL, is_list ? kept : NULL});
  return oxr_map_put(sightings->arena, &sightings->positions, name, (int)sightings->all.count - 1);
}

static oxr_status record(void *context, int value, const oxr_tensor *tensor) {
  const watcher *self = context;
  return oxr_record_sighting(self->sightings, oxr_value_at(self->program, value), tensor);
}

static oxr_status watch(oxr_arena *arena, watcher *self, const oxr_job_context *job,
                        const oxr_feeds *feeds, const oxr_ids *wanted) {
  oxr_execution *run;
  OXR_TRY(oxr_execution_new(arena, job, self->program, &run));
  run->observe = record;
  run->context = self;
  OXR_EACH (feed, *feeds) {
    oxr_execution_give(run, feed->value, feed->tensor);
    OXR_TRY(record(self, feed->value, feed->tensor));
  }
  OXR_EACH (value, *wanted)
    if (oxr_producer(self->program, *value)) run->watched[*value] = true;
  OXR_TRY(oxr_execution_start(run));
  return oxr_execution_finish(run);
}

oxr_status oxr_sight(oxr_sightings *sightings, const oxr_job_context *job,
                     const oxr_program *program, const oxr_feeds *feeds, const oxr_ids *wanted) {
  oxr_arena scratch = {0};
  oxr_status status = watch(&scratch, &(watcher){sightings, program}, job, feeds, wanted);
  oxr_arena_free(&scratch);
  return oxr_ends_job(status) ? status : OXR_OK;
}

const oxr_sighting *oxr_sighting_of(const oxr_sightings *sightings, const char *name) {
  int position = oxr_map_get(&sightings->positions, name);
  return position < 0 ? NULL : &sightings->all.items[position];
}

/* Whether no input can change a size. A short list of integers may be one. */
static bool has_fixed_inputs(const oxr_program *program) {
  OXR_EACH (input, program->inputs) {
    const oxr_tensor_type *type = oxr_declared_tensor(oxr_value_at(program, *input)->declared);
    if (!type || !type->shape) return false;
    if (!oxr_value_at(program, *input)->constant && type->shape->dims.count < 2 &&
        type->dtype == OXR_INT64)
      return false;
    OXR_EACH (dim, type->shape->dims)
      if (!oxr_dim_is_fixed(dim)) return false;
  }
  return true;
}

oxr_status oxr_gather_facts(oxr_arena *arena, const oxr_program *program,
                            const oxr_sightings *sightings, oxr_facts *facts, oxr_error *error) {
  oxr_flat_model *flat;
  *facts = (oxr_facts){program, sightings, .is_static = has_fixed_inputs(program)};
  OXR_EACH (step, program->steps) facts->is_static &= !oxr_node_is(step->node, SIZED_BY_VALUES);
  OXR_EACH (input, program->inputs)
    facts->has_defaults |=
        oxr_value_at(program, *input)->constant && oxr_is_overridable(program, *input);
  OXR_NEW(arena, flat, 1);
  OXR_TRY(oxr_index_flat(arena, program->flat->model, flat, &facts->index, error));
  OXR_TRY(oxr_infer_types(arena, &facts->index));
  OXR_EACH (symbol, facts->index.symbols)
    OXR_TRY(oxr_map_put(arena, &facts->symbols, symbol->name,
                        (int)(symbol - facts->index.symbols.items)));
  return OXR_OK;
}

static void read_inferred(const oxr_facts *facts, const char *name, oxr_fact *fact) {
  int symbol = oxr_map_get(&facts->symbols, name);
  const oxr_tensor_type *type =
      symbol < 0 ? NULL : oxr_declared_tensor(facts->index.symbols.items[symbol].type);
  if (!type) return;
  fact->dtype = (oxr_dtype)type->dtype;
  if (!type->shape || type->shape->dims.count > OXR_MAX_RANK) return;
  fact->rank = 0;
  OXR_EACH (dim, type->shape->dims)
    fact->dims[fact->rank++] = oxr_dim_is_fixed(dim) ? dim->size : -1;
}

oxr_fact oxr_fact_of(const oxr_facts *facts, int value) {
  oxr_fact fact = {.rank = -1};
  if (value < 0) return fact;
  const oxr_value *own = oxr_value_at(facts->program, value);
  const oxr_tensor *constant = own->constant;
  const oxr_sighting *seen =
      constant ? &(oxr_sighting){constant->dtype, oxr_shape_of(constant), constant}
               : oxr_sighting_of(facts->sightings, own->name);
  read_inferred(facts, own->name, &fact);
  if (!seen) return fact;
  bool is_same = fact.rank == (int)seen->shape.rank;
  fact.dtype = seen->dtype;
  fact.rank = (int)seen->shape.rank;
  fact.seen = seen->shape.dims;
  if (constant ? !oxr_is_overridable(facts->program, value) : !facts->has_defaults)
    fact.value = seen->value;
  for (int i = 0; i < fact.rank; i++)
    if (facts->is_static || fact.value)
      fact.dims[i] = fact.seen[i];
    else if (!is_same || fact.dims[i] != fact.seen[i])
      fact.dims[i] = -1;
  return fact;
}

const char *oxr_anchor_of(const oxr_node *node) {
  OXR_EACH (output, node->outputs)
    if (**output) return *output;
  return "";
}
