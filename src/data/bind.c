/* Giving the user's tensors to a model's inputs. */
#include "data/inputs.h"
#include "data/map_inputs.h"
#include "model/describe.h"
#include "tensor/describe.h"

#include <ctype.h>

enum { MOST_NAMES_LISTED = 6 };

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

oxr_status oxr_pair_inputs(oxr_arena *arena, const oxr_program *fed, const oxr_feeds *feeds,
                           const oxr_program *other, oxr_ids *inputs, oxr_ids *partners,
                           oxr_error *error) {
  oxr_ids given = {0};
  OXR_TRY(oxr_required_inputs(arena, other, inputs));
  OXR_EACH (feed, *feeds) {
    /* If the user overrides an input's default, override it in both models. */
    const oxr_value *input = oxr_value_at(fed, feed->value);
    int namesake = oxr_map_get(&other->by_name, input->name);
    if (input->constant && oxr_ids_find(&other->inputs, namesake) >= 0)
      OXR_TRY(oxr_ids_add_once(arena, inputs, namesake));
    OXR_PUSH(arena, given, feed->value);
  }
  OXR_TRY(oxr_match_interface(arena, other, inputs, fed, &given, partners));
  int lacking = oxr_ids_find(partners, -1);
  if (lacking < 0) return OXR_OK;
  return OXR_FAIL(
      error, OXR_INVALID,
      "%s: its input '%s' has no counterpart in %s; compare models with the same inputs",
      other->flat->model->label, oxr_value_at(other, inputs->items[lacking])->name,
      fed->flat->model->label);
}

bool oxr_is_positional(const char *name) {
  return !*name || (strncmp(name, "arr_", 4) == 0 && isdigit((unsigned char)name[4]));
}

const char *oxr_list_values(oxr_arena *arena, const oxr_program *program, const oxr_ids *values) {
  oxr_names names = {oxr_allocate(arena, values->count, sizeof(char *)), 0, 0};
  if (!names.items) return NULL;
  OXR_EACH (value, *values) names.items[names.count++] = oxr_value_at(program, *value)->name;
  oxr_text text = {.arena = arena};
  oxr_text_list(&text, &names, MOST_NAMES_LISTED);
  return names.count ? oxr_text_string(&text) : "none";
}

/* Whether the tensor is how files hold that type, which NumPy lacks. */
static bool is_widened(oxr_dtype dtype, const oxr_tensor *tensor) {
  return !oxr_dtype_of(dtype)->numpy &&
         tensor->dtype == (oxr_is_float(dtype) ? OXR_FLOAT32 : OXR_INT8);
}

/* Fits the tensor to the input, and notes what that took. */
static oxr_status fit(oxr_arena *arena, const oxr_value *input, oxr_binding *binding,
                      const oxr_tensor **tensor) {
  const oxr_tensor *given = *tensor;
  oxr_dtype dtype = (oxr_dtype)oxr_declared_tensor(input->declared)->dtype;
  if (binding->is_lenient || is_widened(dtype, given)) OXR_TRY(oxr_fit_type(arena, dtype, tensor));
  if (binding->is_lenient) OXR_TRY(oxr_fit_shape(arena, input->declared, tensor));
  if (*tensor == given) return OXR_OK;
  oxr_text text = {.arena = arena};
  if (given->dtype != dtype && !is_widened(dtype, given) && given->rank)
    oxr_text_add(&text, ", converted from %s to %s", oxr_dtype_name(given->dtype),
                 oxr_dtype_name(dtype));
  if ((*tensor)->count != given->count)
    oxr_text_add(&text, ", repeated to fill its fixed batch");
  else if ((*tensor)->rank != given->rank && given->rank)
    oxr_text_add(&text, (*tensor)->rank > given->rank ? ", given the axis of size 1 that it lacked"
                                                      : ", without its spare axes of size 1");
  if (!text.size) return text.status;
  const char *note = oxr_format(arena, "%s:%s", input->name, text.data + 1);
  OXR_NEED(note);
  OXR_PUSH(arena, binding->notes, note);
  return text.status;
}

static oxr_status feed_empty_sequence(oxr_arena *arena, int id, oxr_dtype dtype, oxr_feeds *feeds) {
  oxr_tensor *empty = oxr_sequence_new(dtype, 0);
  OXR_TRY(oxr_tensor_keep(arena, empty));
  OXR_PUSH(arena, *feeds, (oxr_feed){id, empty});
  return OXR_OK;
}

static oxr_status add_feed(oxr_arena *arena, const oxr_program *program, int id,
                           const oxr_named_tensor *entry, oxr_binding *binding, oxr_error *error) {
  oxr_feeds *feeds = &binding->feeds;
  const oxr_value *value = oxr_value_at(program, id);
  const oxr_tensor_type *type = oxr_declared_tensor(value->declared);
  const oxr_tensor *tensor = entry->tensor;
  const oxr_tensor_type *item = value->declared && value->declared->sequence
                                    ? oxr_declared_tensor(value->declared->sequence->item)
                                    : NULL;
  if (item && oxr_dtype_of(item->dtype)->family && oxr_is_sequence(tensor) && !tensor->count)
    return feed_empty_sequence(arena, id, (oxr_dtype)item->dtype, feeds);
  if (type) OXR_TRY(fit(arena, value, binding, &tensor));
  bool right_type =
      type ? !type->dtype || type->dtype == tensor->dtype
           : !value->declared || oxr_is_sequence(tensor) || oxr_fits_map(value->declared, tensor);
  if (right_type && oxr_fits_shape(value->declared, tensor)) {
    OXR_PUSH(arena, *feeds, (oxr_feed){id, tensor});
    return OXR_OK;
  }
  oxr_text text = {.arena = arena};
  oxr_text_type(&text, entry->tensor);
  oxr_text_add(&text, ", but %s takes ", program->flat->model->label);
  oxr_text_declared_type(&text, value->declared);
  OXR_NEED(oxr_text_string(&text));
  return OXR_FAIL(error, OXR_INVALID, "%s: '%s' is %s; give it that %s",
                  entry->file ? entry->file : "inputs", value->name, text.data,
                  right_type ? "shape" : "type");
}

oxr_status oxr_bind_inputs(oxr_arena *arena, const oxr_program *program,
                           const oxr_tensor_set *given, oxr_binding *binding, oxr_error *error) {
  const char *model = program->flat->model->label,
             *file = given->last_file ? given->last_file : "inputs";
  const oxr_named_tensor **sources; /* for each input */
  oxr_ids required, missing = {0};
  OXR_TRY(oxr_prepare_map_inputs(arena, program, &given, error));
  OXR_NEW(arena, sources, program->inputs.count);
  OXR_TRY(oxr_required_inputs(arena, program, &required));
  const char *names = oxr_list_values(arena, program, &required);
  OXR_NEED(names);

  OXR_VECTOR(const oxr_named_tensor *) unnamed = {0};
  OXR_EACH (entry, given->entries) {
    int position = oxr_ids_find(&program->inputs, oxr_map_get(&program->by_name, entry->name));
    if (entry->file) file = entry->file;
    if (position >= 0)
      sources[position] = entry;
    else if (oxr_is_positional(entry->name))
      OXR_PUSH(arena, unnamed, entry);
    else
      return OXR_FAIL(error, OXR_INVALID, "%s: '%s' is not an input of %s; its inputs are %s", file,
                      entry->name, model, names);
  }
  size_t used = 0;
  OXR_EACH (input, required) {
    const oxr_named_tensor **source = &sources[oxr_ids_find(&program->inputs, *input)];
    if (!*source && used < unnamed.count) *source = unnamed.items[used++];
    const oxr_type *declared = oxr_value_at(program, *input)->declared;
    if (!*source && !(binding->omits_optionals && declared && declared->optional))
      OXR_PUSH(arena, missing, *input);
  }
  if (used < unnamed.count)
    return OXR_FAIL(error, OXR_INVALID,
                    "%s: there are more tensors than inputs of %s; its inputs are %s", file, model,
                    names);
  if (missing.count && (!binding->is_lenient || !given->entries.count)) {
    OXR_NEED(names = oxr_list_values(arena, program, &missing));
    return OXR_FAIL(error, OXR_INVALID, "%s: %s also needs %s", file, model, names);
  }
  binding->lacks_inputs = missing.count;
  OXR_EACH (input, program->inputs) {
    const oxr_named_tensor *source = sources[oxr_ids_find(&program->inputs, *input)];
    if (source)
      OXR_TRY(add_feed(arena, program, *input, source, binding, error));
    else if (!oxr_value_at(program, *input)->constant && !binding->is_lenient)
      OXR_TRY(feed_empty_sequence(arena, *input, OXR_UNDEFINED, &binding->feeds));
  }
  return OXR_OK;
}
