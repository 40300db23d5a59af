#include "jobs/edit/declaration.h"

#include <stdlib.h>

static oxr_status read_shape(oxr_arena *arena, const char *list, oxr_declared_shape **shape) {
  oxr_names dims = {0};
  OXR_NEW(arena, *shape, 1);
  OXR_TRY(oxr_split_list(arena, list, &dims));
  OXR_EACH (dim, dims) {
    char *end;
    int64_t size = strtoll(*dim, &end, 10);
    OXR_PUSH(arena, (*shape)->dims,
             !*end ? (oxr_dim){{.present = OXR_DIM_HAS_SIZE}, size}
                   : (oxr_dim){.symbol = oxr_equal(*dim, "?") ? NULL : *dim});
  }
  return OXR_OK;
}

oxr_status oxr_given_type(oxr_arena *arena, const oxr_names *given, const char *name,
                          const oxr_type **type, oxr_error *error) {
  OXR_EACH (each, *given) {
    char *tensor = oxr_format(arena, "%s", *each);
    OXR_NEED(tensor);
    char *element = strrchr(tensor, '='), *dims = element ? strchr(element, '[') : NULL;
    bool closed = oxr_ends_with(tensor, "]");
    if (dims && closed) *dims++ = tensor[strlen(tensor) - 1] = '\0';
    int dtype = element ? OXR_DTYPE_COUNT - 1 : 0;
    while (dtype && !oxr_equal(element + 1, oxr_dtype_of(dtype)->name) &&
           !oxr_equal(element + 1, oxr_proto_type_name(dtype)))
      dtype--;
    if (!dtype)
      return OXR_FAIL(error, OXR_INVALID,
                      "--type takes NAME=TYPE, such as x=float32[batch,3], not '%s'", *each);
    *element = '\0';
    if (!oxr_equal(tensor, name)) continue;
    oxr_type *made;
    OXR_NEW(arena, made, 1);
    OXR_NEW(arena, made->tensor, 1);
    made->tensor->dtype = dtype;
    if (dims) OXR_TRY(read_shape(arena, dims, &made->tensor->shape));
    *type = made;
  }
  return OXR_OK;
}
