/* Giving the user's tensors to a model's inputs. */
#include "data/inputs.h"
#include "data/map_inputs.h"
#include "model/describe.h"
#include "tensor/describe.h"

#include <ctype.h>

enum { MOST_NAMES_LISTED = 6 };

bool oxr_fits_shape(const oxr_type *declared, const oxr_tensor *tensor) {
  const oxr_tensor_type *type = oxr_declared_tensor(declared);
  if (!type || !type->shape) return true;
  bool fits = type->shape->dims.count == tensor->rank;
  for (size_t i = 0; fits && i < tensor->rank; i++)
    fits = !oxr_dim_is_fixed(&type->shape->dims.items[i]) ||
           type->shape->dims.items[i].size == tensor->dims[i];
  return fits;
}

oxr_status oxr_required_inputs(oxr_arena *arena, const oxr_program *program, oxr_ids *inputs) {
  *inputs = (oxr_ids){0};
  OXR_EACH (input, program->inputs)
    if (!oxr_value_at(program, *input)->constant) OXR_PUSH(arena, *inputs, *input);
  return OXR_OK;
}

oxr_status oxr_match_interface(oxr_arena *arena, const oxr_program *program, const oxr_ids *values,
                               const oxr_program *other, const oxr_ids *others,
                               oxr_ids *counterparts) {
  int *unmatched; /* how often each value is among `others` and still free */
  OXR_NEW(arena, unmatched, other->values.count);
  OXR_EACH (value, *others) unmatched[*value]++;
  *counterparts = (oxr_ids){0};
  OXR_EACH (value, *values) {
    int namesake = oxr_map_get(&other->by_name, oxr_value_at(program, *value)->name);
    bool found = namesake >= 0 && unmatched[namesake];
    if (found) unmatched[namesake]--;
    OXR_PUSH(arena, *counterparts, found ? namesake : -1);
  }
  size_t next = 0;
  OXR_EACH (counterpart, *counterparts) {
    while (next < others->count && !unmatched[others->items[next]]) next++;
    if (*counterpart >= 0 || next == others->count) continue;
    *counterpart = others->items[next];
    unmatched[*counterpart]--;
  }
  return OXR_OK;
}

/* numpy.savez calls unnamed arrays arr_0, arr_1, ... */
static bool is_positional(const char *name) {
  return !*name || (strncmp(name, "arr_", 4) == 0 && isdigit((unsigned char)name[4]));
}

static const char *list_inputs(oxr_arena *arena, const oxr_program *program,
                               const oxr_ids *values) {
  oxr_names names = {oxr_allocate(arena, values->count, sizeof(char *)), 0, 0};
  if (!names.items) return NULL;
  OXR_EACH (value, *values) names.items[names.count++] = oxr_value_at(program, *value)->name;
  oxr_text text = {.arena = arena};
  oxr_text_list(&text, &names, MOST_NAMES_LISTED);
  return names.count ? oxr_text_string(&text) : "none";
}

/* Converts a tensor to the input's narrow type if that loses nothing, since some formats can only
 * store it widened. */
static oxr_status narrow(oxr_arena *arena, oxr_dtype dtype, const oxr_tensor **tensor) {
  if (oxr_dtype_of(dtype)->numpy || !oxr_is_real(dtype) ||
      (*tensor)->dtype != (oxr_is_float(dtype) ? OXR_FLOAT32 : OXR_INT8))
    return OXR_OK;
  oxr_tensor *narrowed = oxr_tensor_convert(*tensor, dtype);
  OXR_TRY(oxr_tensor_keep(arena, narrowed));
  if (oxr_max_diff(*tensor, narrowed).absolute == 0) *tensor = narrowed;
  return OXR_OK;
}

static oxr_status feed_empty_sequence(oxr_arena *arena, int id, oxr_dtype dtype, oxr_feeds *feeds) {
  oxr_tensor *empty = oxr_sequence_new(dtype, 0);
  OXR_TRY(oxr_tensor_keep(arena, empty));
  OXR_PUSH(arena, *feeds, (oxr_feed){id, empty});
  return OXR_OK;
}

static oxr_status add_feed(oxr_arena *arena, const oxr_program *program, int id,
                           const oxr_named_tensor *entry, oxr_feeds *feeds, oxr_error *error) {
  const oxr_value *value = oxr_value_at(program, id);
  const oxr_tensor_type *type = oxr_declared_tensor(value->declared);
  const oxr_tensor *tensor = entry->tensor;
  const oxr_tensor_type *item = value->declared && value->declared->sequence
                                    ? oxr_declared_tensor(value->declared->sequence->item)
                                    : NULL;
  if (item && oxr_dtype_of(item->dtype)->family && oxr_is_sequence(tensor) && !tensor->count)
    return feed_empty_sequence(arena, id, (oxr_dtype)item->dtype, feeds);
  if (type) OXR_TRY(narrow(arena, (oxr_dtype)type->dtype, &tensor));
  bool right_type =
      type ? !type->dtype || type->dtype == tensor->dtype
           : !value->declared || oxr_is_sequence(tensor) || oxr_fits_map(value->declared, tensor);
  if (right_type && oxr_fits_shape(value->declared, tensor)) {
    OXR_PUSH(arena, *feeds, (oxr_feed){id, tensor});
    return OXR_OK;
  }
  oxr_text text = {.arena = arena};
  oxr_text_type(&text, tensor);
  oxr_text_add(&text, ", but %s takes ", program->flat->model->label);
  oxr_text_declared_type(&text, value->declared);
  OXR_NEED(oxr_text_string(&text));
  return OXR_FAIL(error, OXR_INVALID, "%s: '%s' is %s; give it that %s",
                  entry->file ? entry->file : "inputs", value->name, text.data,
                  right_type ? "shape" : "type");
}

oxr_status oxr_bind_inputs(oxr_arena *arena, const oxr_program *program,
                           const oxr_tensor_set *given, bool optionals, oxr_feeds *feeds,
                           oxr_error *error) {
  const char *model = program->flat->model->label,
             *file = given->last_file ? given->last_file : "inputs";
  const oxr_named_tensor **sources;
  oxr_ids required, missing = {0};
  OXR_TRY(oxr_prepare_map_inputs(arena, program, &given, error));
  OXR_NEW(arena, sources, program->values.count);
  OXR_TRY(oxr_required_inputs(arena, program, &required));
  const char *names = list_inputs(arena, program, &required);
  OXR_NEED(names);

  OXR_VECTOR(const oxr_named_tensor *) unnamed = {0};
  OXR_EACH (entry, given->entries) {
    int value = oxr_map_get(&program->by_name, entry->name);
    if (entry->file) file = entry->file;
    if (value >= 0 && oxr_ids_find(&program->inputs, value) >= 0)
      sources[value] = entry;
    else if (is_positional(entry->name))
      OXR_PUSH(arena, unnamed, entry);
    else
      return OXR_FAIL(error, OXR_INVALID, "%s: '%s' is not an input of %s; its inputs are %s", file,
                      entry->name, model, names);
  }
  size_t used = 0;
  OXR_EACH (input, required) {
    if (!sources[*input] && used < unnamed.count) sources[*input] = unnamed.items[used++];
    const oxr_type *declared = oxr_value_at(program, *input)->declared;
    if (!sources[*input] && !(optionals && declared && declared->optional))
      OXR_PUSH(arena, missing, *input);
  }
  if (used < unnamed.count)
    return OXR_FAIL(error, OXR_INVALID,
                    "%s: there are more tensors than inputs of %s; its inputs are %s", file, model,
                    names);
  if (missing.count) {
    OXR_NEED(names = list_inputs(arena, program, &missing));
    return OXR_FAIL(error, OXR_INVALID,
                    "%s: %s also needs %s; give every input, or none to have them generated", file,
                    model, names);
  }
  *feeds = (oxr_feeds){0};
  OXR_EACH (input, program->inputs) {
    if (sources[*input])
      OXR_TRY(add_feed(arena, program, *input, sources[*input], feeds, error));
    else if (!oxr_value_at(program, *input)->constant)
      OXR_TRY(feed_empty_sequence(arena, *input, OXR_UNDEFINED, feeds));
  }
  return OXR_OK;
}
