#include "graph/attributes.h"

oxr_status oxr_read_attribute(oxr_arena *arena, const oxr_model *model, const oxr_node *node,
                              const char *names, const oxr_tensor **tensor, oxr_error *error) {
  *tensor = NULL;
  OXR_EACH (attribute, node->attributes) {
    oxr_tensor *own;
    if (!oxr_among(attribute->name, names)) continue;
    OXR_TRY(oxr_attribute_tensor(model, attribute, &own, error));
    if (own) OXR_TRY(oxr_tensor_keep(arena, own));
    /* Converters write an empty list beside the form that they use. */
    if (own && !(*tensor && (*tensor)->count)) *tensor = own;
  }
  return OXR_OK;
}

oxr_status oxr_read_numbers(oxr_arena *arena, const oxr_model *model, const oxr_node *node,
                            const char *names, oxr_numbers *numbers, oxr_error *error) {
  const oxr_tensor *tensor;
  *numbers = (oxr_numbers){0};
  OXR_TRY(oxr_read_attribute(arena, model, node, names, &tensor, error));
  if (!tensor || !tensor->count) return OXR_OK;
  if (!oxr_is_real(tensor->dtype))
    return OXR_FAIL(error, OXR_INVALID, "%.*s does not hold numbers", (int)strcspn(names, " "),
                    names);
  OXR_NEW(arena, numbers->items, tensor->count);
  numbers->count = numbers->capacity = tensor->count;
  oxr_decode(tensor->dtype, tensor->data, 0, tensor->count, numbers->items);
  return OXR_OK;
}
