/* Tensors in a few words. */
#pragma once

#include "tensor/tensor.h"

/* Over the finite elements of a real tensor; NaN where there are none. */
typedef struct oxr_summary {
  double min, max, mean;
  size_t nans, infinities;
} oxr_summary;

oxr_summary oxr_summarize(const oxr_tensor *tensor);

/* Writes "[2,3]". */
void oxr_text_shape(oxr_text *text, oxr_shape shape);
/* Writes "float32[2,3]". */
void oxr_text_type(oxr_text *text, const oxr_tensor *tensor);
/* Writes the coordinates of the element with this flat index, as "[1,0]". */
void oxr_text_position(oxr_text *text, const oxr_tensor *tensor, size_t index);
/* Writes one element of a real tensor. */
void oxr_text_element(oxr_text *text, const oxr_tensor *tensor, size_t index);
/* Writes "0.5" for a scalar, otherwise "[1, 2, ...]" with at most `most` elements. */
void oxr_text_values(oxr_text *text, const oxr_tensor *tensor, size_t most);
/* Writes the type, then the values of a tiny tensor or the range of a larger one. */
void oxr_text_tensor(oxr_text *text, const oxr_tensor *tensor);

/* Tensors of up to this many elements are shown by their values. */
enum { OXR_TINY_TENSOR = 8 };
