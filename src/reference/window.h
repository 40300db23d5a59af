/* A window that slides over the spatial axes: the geometry of convolutions and pools. */
#pragma once

#include "reference/layout.h"

#define OXR_WINDOW_ATTRIBUTES "auto_pad dilations kernel_shape pads strides"

typedef struct oxr_window_axis {
  int64_t size, places; /* the image's length, and how many positions the window has */
  int64_t kernel, stride, dilation, before, after;
} oxr_window_axis;

typedef struct oxr_window {
  int64_t rank;
  oxr_window_axis axes[OXR_MAX_RANK];
  /* Set by oxr_window_trace. */
  int64_t taps, places, area;
  int64_t *sources; /* [taps][places]: the offset in one channel's image, or -1 in the padding */
} oxr_window;

/* Reads the node's attributes. `kernel` may be NULL if kernel_shape must be among them. */
void oxr_window_read(oxr_call *call, oxr_window *window, int64_t rank, const int64_t *kernel);
/* Sets the sizes from the image's, and with them the places and any automatic padding. */
void oxr_window_slide(oxr_call *call, oxr_window *window, const int64_t *sizes);
/* The reverse: sets the places, and the sizes that follow from them or are `wanted`. */
void oxr_window_spread(oxr_call *call, oxr_window *window, const int64_t *places, oxr_list wanted);
/* Returns the shape [batch, channels, ...], over the places or over the image. */
oxr_dims oxr_window_dims(oxr_call *call, const oxr_window *window, int64_t batch, int64_t channels,
                         bool of_image);
void oxr_window_trace(oxr_call *call, oxr_window *window);

/* Convolves with the node's attributes. `bias` may be NULL. The result is float64 unless it is
 * final. */
oxr_array *oxr_convolved(oxr_call *call, const oxr_array *x, const oxr_array *weights,
                         const oxr_array *bias, bool is_final);

typedef enum oxr_pooling { OXR_POOL_MAX, OXR_POOL_AVERAGE, OXR_POOL_NORM } oxr_pooling;
/* Pools with the node's attributes. It also sets the node's second output, if that is wanted. */
oxr_array *oxr_pooled(oxr_call *call, const oxr_array *x, oxr_pooling kind);
