/* Declared types and attributes in a few words. */
#pragma once

#include "model/model.h"

/* Writes "float32[batch,3]" or "sequence(int64[?])"; "?" for NULL. */
void oxr_text_declared_type(oxr_text *text, const oxr_type *type);
/* Writes the type, and the values of a tiny tensor that is in the model's own file. */
void oxr_text_initializer(oxr_text *text, const oxr_model *model,
                          const oxr_initializer *initializer);
void oxr_text_sparse(oxr_text *text, const oxr_sparse *sparse);
/* Writes the value alone, shortened. */
void oxr_text_attribute(oxr_text *text, const oxr_model *model, const oxr_attribute *attribute);

/* Writes "a, _, c", with an underscore for a name that is left out. */
void oxr_text_names(oxr_text *text, const oxr_names *names);
/* Writes "com.microsoft.Gelu:overload". */
void oxr_text_operator(oxr_text *text, const char *domain, const char *name, const char *overload);
/* Writes ", axis=1" for each attribute but graphs. With `first`, the first comma is left out. */
void oxr_text_attributes(oxr_text *text, const oxr_model *model, const oxr_attributes *attributes,
                         bool first);
/* Writes "Softmax(x, axis=1)". */
void oxr_text_call(oxr_text *text, const oxr_model *model, const oxr_node *node);
