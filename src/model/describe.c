#include "model/describe.h"

#include "tensor/describe.h"

#include <inttypes.h>

static void add_tensor_type(oxr_text *text, const oxr_tensor_type *type) {
  oxr_text_add(text, "%s", oxr_dtype_of(type->dtype)->name);
  if (!type->shape) return;
  oxr_text_add(text, "[");
  OXR_EACH (dim, type->shape->dims) {
    if (dim != type->shape->dims.items) oxr_text_add(text, ",");
    if (oxr_dim_is_fixed(dim))
      oxr_text_add(text, "%" PRId64, dim->size);
    else
      oxr_text_safe(text, oxr_blank(dim->symbol) ? "?" : dim->symbol);
  }
  oxr_text_add(text, "]");
}

void oxr_text_declared_type(oxr_text *text, const oxr_type *type) {
  if (type && (type->tensor || type->sparse)) {
    if (!type->tensor) oxr_text_add(text, "sparse ");
    add_tensor_type(text, type->tensor ? type->tensor : type->sparse);
  } else if (type && (type->sequence || type->optional)) {
    oxr_text_add(text, type->sequence ? "sequence(" : "optional(");
    oxr_text_declared_type(text, (type->sequence ? type->sequence : type->optional)->item);
    oxr_text_add(text, ")");
  } else if (type && type->map) {
    oxr_text_add(text, "map(%s, ", oxr_dtype_of(type->map->key)->name);
    oxr_text_declared_type(text, type->map->value);
    oxr_text_add(text, ")");
  } else {
    oxr_text_add(text, "?");
  }
}

void oxr_text_initializer(oxr_text *text, const oxr_model *model,
                          const oxr_initializer *initializer) {
  oxr_shape shape = {initializer->dims.count, initializer->dims.items};
  oxr_text_add(text, "%s", oxr_dtype_of(initializer->dtype)->name);
  oxr_text_shape(text, shape);
  size_t count;
  if (initializer->is_external || !oxr_shape_count(shape, &count) || count > OXR_TINY_TENSOR)
    return;
  oxr_tensor *tensor;
  oxr_error ignored;
  oxr_text_add(text, " = ");
  if (!oxr_text_tolerates(text, oxr_model_tensor(model, initializer, &tensor, &ignored)))
    oxr_text_add(text, "(unreadable)");
  else
    oxr_text_values(text, tensor, OXR_TINY_TENSOR);
  oxr_tensor_release(tensor);
}

void oxr_text_sparse(oxr_text *text, const oxr_sparse *sparse) {
  oxr_text_add(text, "sparse %s", oxr_dtype_of(sparse->values ? sparse->values->dtype : 0)->name);
  oxr_text_shape(text, (oxr_shape){sparse->dims.count, sparse->dims.items});
}

void oxr_text_attribute(oxr_text *text, const oxr_model *model, const oxr_attribute *attribute) {
  oxr_tensor *tensor = NULL;
  oxr_error ignored;
  if (!oxr_blank(attribute->refers_to)) {
    oxr_text_add(text, "@");
    oxr_text_safe(text, attribute->refers_to);
  } else if (attribute->t) {
    oxr_text_initializer(text, model, attribute->t);
  } else if (attribute->sparse) {
    oxr_text_sparse(text, attribute->sparse);
  } else if (attribute->g || attribute->graphs.count) {
    oxr_text_add(text, "graph");
  } else if (oxr_text_tolerates(text, oxr_attribute_tensor(model, attribute, &tensor, &ignored)) &&
             tensor) {
    oxr_text_values(text, tensor, 2 * (size_t)OXR_TINY_TENSOR);
  } else {
    oxr_text_add(text, "...");
  }
  oxr_tensor_release(tensor);
}

void oxr_text_names(oxr_text *text, const oxr_names *names) {
  OXR_EACH (name, *names) {
    if (name != names->items) oxr_text_add(text, ", ");
    oxr_text_safe(text, **name ? *name : "_");
  }
}

void oxr_text_operator(oxr_text *text, const char *domain, const char *name, const char *overload) {
  oxr_text_safe(text, oxr_domain(domain));
  if (*oxr_domain(domain)) oxr_text_add(text, ".");
  oxr_text_safe(text, name);
  if (!oxr_blank(overload)) oxr_text_add(text, ":");
  oxr_text_safe(text, overload);
}

void oxr_text_attributes(oxr_text *text, const oxr_model *model, const oxr_attributes *attributes,
                         bool first) {
  OXR_EACH (attribute, *attributes) {
    if (attribute->g || attribute->graphs.count) continue;
    if (!first) oxr_text_add(text, ", ");
    oxr_text_safe(text, attribute->name);
    oxr_text_add(text, "=");
    oxr_text_attribute(text, model, attribute);
    first = false;
  }
}

void oxr_text_call(oxr_text *text, const oxr_model *model, const oxr_node *node) {
  oxr_text_operator(text, node->domain, node->op_type, node->overload);
  oxr_text_add(text, "(");
  oxr_text_names(text, &node->inputs);
  oxr_text_attributes(text, model, &node->attributes, !node->inputs.count);
  oxr_text_add(text, ")");
}
