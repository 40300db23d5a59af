/* Where an index tensor points: shared by gathering and scattering. */
#pragma once

#include "reference/layout.h"

/* The data, seen as a list of slices of `run` elements; and the slices that are addressed. */
typedef struct oxr_addresses {
  int64_t count, run, *slices;
  oxr_dims dims; /* of the addressed elements together */
} oxr_addresses;

/* Both read the data at input 0 and the indices at input 1, and check every index. */
oxr_addresses oxr_address_elements(oxr_call *call);
oxr_addresses oxr_address_tuples(oxr_call *call, int64_t batch_axes);

/* Gathers slices, as the operator Gather does. */
oxr_array *oxr_gathered(oxr_call *call, const oxr_array *data, const oxr_array *indices,
                        int64_t axis);
