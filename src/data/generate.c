/* Generating a whole set of inputs. */
#include "data/generate.h"

#include "data/map_inputs.h"
#include "format/expansion.h"
#include "model/describe.h"
#include "tensor/describe.h"

oxr_role oxr_role_of(const char *name, oxr_dtype dtype, size_t rank) {
  if (oxr_mentions(name, "mask")) return OXR_ROLE_MASK;
  if (oxr_is_integer(dtype) && oxr_mentions(name, "position pos_id")) return OXR_ROLE_POSITIONS;
  if (oxr_is_integer(dtype) && rank <= 1 && oxr_mentions(name, "length seqlen _len"))
    return OXR_ROLE_LENGTHS;
  if (rank >= 3 && oxr_mentions(name, "past cache"))
    return oxr_mentions(name, "encoder cross") ? OXR_ROLE_ENCODER_CACHE : OXR_ROLE_CACHE;
  return OXR_ROLE_DATA;
}

static const oxr_tensor_type *element_type(const oxr_value *value) {
  const oxr_type *type = value->declared;
  return oxr_declared_tensor(type && type->sequence ? type->sequence->item : type);
}

const oxr_integers *oxr_shape_from_options(const oxr_options *options, const char *input) {
  const oxr_integers *shape = NULL;
  OXR_EACH (dim, options->dims)
    if (dim->shape && oxr_equal(dim->name, input)) shape = dim->shape;
  return shape;
}

oxr_status oxr_without_sizes(oxr_arena *arena, const oxr_options *options,
                             const oxr_program *program, oxr_options *copy) {
  *copy = *options;
  copy->dims.count = copy->dims.capacity = 0;
  OXR_EACH (dim, options->dims) {
    int value = oxr_map_get(&program->by_name, dim->name);
    if (!dim->shape || oxr_ids_find(&program->inputs, value) < 0) continue;
    const oxr_tensor_type *type = element_type(oxr_value_at(program, value));
    if (type && !type->shape) OXR_PUSH(arena, copy->dims, *dim);
  }
  return OXR_OK;
}

static oxr_status add_given_plan(oxr_generator *generator, const oxr_feed *feed) {
  const oxr_value *value = oxr_value_at(generator->program, feed->value);
  const oxr_tensor_type *type = oxr_declared_tensor(value->declared);
  const oxr_tensor *tensor = feed->tensor;
  oxr_input_plan plan = {feed->value,
                         value->name,
                         oxr_role_of(value->name, tensor->dtype, tensor->rank),
                         tensor->dtype,
                         type ? type->shape : NULL,
                         .given = tensor};
  for (size_t i = 0; type && i < tensor->rank; i++)
    OXR_PUSH(generator->arena, plan.dims, tensor->dims[i]);
  generator->has_cache |= plan.role == OXR_ROLE_CACHE;
  OXR_PUSH(generator->arena, generator->plans, plan);
  return OXR_OK;
}

/* Makes the type of a map's values: a vector with one for each of its usual keys. Leaves NULL if no
 * keys are known. */
static oxr_status type_of_map(const oxr_generator *generator, int id, const oxr_tensor **keys,
                              const oxr_tensor_type **result) {
  oxr_arena *arena = generator->arena;
  oxr_tensor_type *type;
  OXR_TRY(oxr_usual_keys(arena, generator->program, id, keys));
  if (!*keys) return OXR_OK;
  OXR_NEW(arena, type, 1);
  OXR_NEW(arena, type->shape, 1);
  type->dtype = oxr_map_values(oxr_value_at(generator->program, id)->declared)->dtype;
  OXR_PUSH(arena, type->shape->dims,
           (oxr_dim){.message.present = OXR_DIM_HAS_SIZE, .size = (*keys)->dims[0]});
  *result = type;
  return OXR_OK;
}

static oxr_status add_plan(oxr_generator *generator, int id, const oxr_program *second, int twin) {
  OXR_EACH (feed, *generator->pinned)
    if (feed->value == id) return add_given_plan(generator, feed);
  const oxr_value *counterpart = twin < 0 ? NULL : oxr_value_at(second, twin);
  const oxr_value *value = oxr_value_at(generator->program, id);
  const oxr_tensor_type *type = element_type(value),
                        *other = counterpart ? element_type(counterpart) : NULL;
  const oxr_tensor *keys = NULL;
  if (oxr_map_values(value->declared)) OXR_TRY(type_of_map(generator, id, &keys, &type));
  oxr_dtype dtype = type ? (oxr_dtype)type->dtype : OXR_UNDEFINED;
  if (!type || (!oxr_is_real(dtype) && dtype != OXR_STRING))
    return OXR_FAIL(
        generator->job->error, OXR_INVALID,
        "%s: the type of the input '%s' is not one that can be generated; pass --inputs",
        generator->program->flat->model->label, value->name);
  oxr_input_plan plan = {.value = id,
                         .name = value->name,
                         .dtype = dtype,
                         .declared = type->shape,
                         .also_declared = other ? other->shape : NULL,
                         .keys = keys};
  const oxr_integers *whole = oxr_shape_from_options(generator->job->options, value->name);
  plan.dims.count = type->shape ? type->shape->dims.count : whole ? whole->count : 2;
  oxr_error *error = generator->job->error;
  OXR_TRY(oxr_blame(oxr_blame(oxr_check_rank(plan.dims.count, error), error, value->name), error,
                    generator->program->flat->model->label));
  plan.calibrated = oxr_calibrated_range(generator->program, id);
  if (counterpart && plan.calibrated.low == plan.calibrated.high)
    plan.calibrated = oxr_calibrated_range(second, twin);
  plan.role = oxr_role_of(value->name, dtype, plan.dims.count);
  generator->has_cache |= plan.role == OXR_ROLE_CACHE;
  OXR_NEW(generator->arena, plan.dims.items, plan.dims.count);
  OXR_PUSH(generator->arena, generator->plans, plan);
  return OXR_OK;
}

/* Whether the model has an operator that takes lengths instead of a mask, and so would treat
 * padding differently. */
static bool ignores_padding(const oxr_program *program) {
  OXR_EACH (step, program->steps)
    if (oxr_node_is(step->node, "GroupQueryAttention")) return true;
  return false;
}

static oxr_status check_size(const oxr_generator *generator) {
  double size = 0;
  OXR_EACH (plan, generator->plans) {
    size_t count;
    oxr_shape_count((oxr_shape){plan->dims.count, plan->dims.items}, &count);
    size += (double)(plan->dtype == OXR_STRING ? count * sizeof(oxr_span)
                                               : oxr_packed_size(plan->dtype, count));
  }
  oxr_error *error = generator->job->error;
  return oxr_blame(
      oxr_check_expansion(size, "its inputs", "choose smaller sizes with --dim", error), error,
      generator->program->flat->model->label);
}

static oxr_status make_plans(oxr_generator *generator, const oxr_program *other) {
  oxr_ids inputs, others, counterparts = {0};
  OXR_TRY(oxr_required_inputs(generator->arena, generator->program, &inputs));
  if (other) {
    OXR_TRY(oxr_required_inputs(generator->arena, other, &others));
    OXR_TRY(oxr_match_interface(generator->arena, generator->program, &inputs, other, &others,
                                &counterparts));
  }
  generator->may_pad = !generator->is_beside_data && !ignores_padding(generator->program) &&
                       !(other && ignores_padding(other));
  for (size_t i = 0; i < inputs.count; i++)
    OXR_TRY(add_plan(generator, inputs.items[i], other, other ? counterparts.items[i] : -1));
  OXR_TRY(oxr_find_features(generator->arena, generator->program, &generator->features));
  OXR_TRY(oxr_choose_dims(generator));
  return check_size(generator);
}

/* Writes one line for each run of inputs that are alike, as the layers of a cache are. */
static oxr_status describe(oxr_generator *generator, const char **descriptions) {
  for (size_t first = 0, end; first < generator->plans.count; first = end) {
    for (end = first + 1;
         end < generator->plans.count && oxr_equal(descriptions[first], descriptions[end]);)
      end++;
    const oxr_input_plan *plans = generator->plans.items;
    if (plans[first].given) continue;
    const char *line =
        end - first > 2
            ? oxr_format(generator->arena, "%s and %zu more: %s", plans[first].name,
                         end - first - 1, descriptions[first])
            : oxr_format(generator->arena, "%s%s%s: %s", plans[first].name,
                         end - first > 1 ? ", " : "", end - first > 1 ? plans[first + 1].name : "",
                         descriptions[first]);
    OXR_NEED(line);
    OXR_PUSH(generator->arena, generator->assumptions, line);
  }
  return OXR_OK;
}

oxr_status oxr_generate_inputs(oxr_arena *arena, const oxr_job_context *job, oxr_recipe recipe,
                               oxr_input_search *search) {
  oxr_generator generator = {.arena = arena,
                             .job = job,
                             .program = search->program,
                             .sizes = recipe,
                             .pinned = &search->pinned,
                             .is_beside_data = search->given && search->pinned.count};
  OXR_TRY(make_plans(&generator, search->other));
  const char **descriptions;
  OXR_NEW(arena, descriptions, generator.plans.count);
  search->feeds = (oxr_feeds){0};
  OXR_EACH (plan, generator.plans) {
    const oxr_tensor *tensor;
    const char *how;
    if (plan->given) {
      OXR_PUSH(arena, search->feeds, (oxr_feed){plan->value, plan->given});
      continue;
    }
    OXR_TRY(oxr_fill_input(&generator, plan, &tensor, &how));
    oxr_text text = {.arena = arena};
    if (oxr_value_at(search->program, plan->value)->declared->sequence) {
      oxr_text_add(&text, "a sequence of one ");
      oxr_tensor *sequence = oxr_sequence_new(tensor->dtype, 1);
      OXR_TRY(oxr_tensor_keep(arena, sequence));
      sequence->items[0] = oxr_tensor_retain(tensor);
      OXR_PUSH(arena, search->feeds, (oxr_feed){plan->value, sequence});
    } else {
      OXR_PUSH(arena, search->feeds, (oxr_feed){plan->value, tensor});
    }
    if (tensor->keys) oxr_text_add(&text, "a map to ");
    oxr_text_type(&text, tensor);
    oxr_text_add(&text, ", %s", how);
    OXR_NEED(descriptions[plan - generator.plans.items] = oxr_text_string(&text));
  }
  OXR_EACH (feed, search->pinned)
    if (oxr_value_at(search->program, feed->value)->constant) OXR_PUSH(arena, search->feeds, *feed);
  OXR_TRY(describe(&generator, descriptions));
  search->assumptions = generator.assumptions;
  search->dims = generator.dims;
  search->positive = recipe.positive;
  return OXR_OK;
}
