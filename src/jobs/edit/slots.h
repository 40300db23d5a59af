/* Every place in a model that can hold many numbers. `lighten` empties some of them in place, and
 * `unlighten` finds them again by their position in the list, so the order is part of the format:
 * see docs/formats.md. */
#pragma once

#include "graph/index.h"

/* A tensor, or else the lists and the string of an attribute. */
typedef struct oxr_slot {
  oxr_initializer *tensor;  /* may be NULL */
  oxr_attribute *attribute; /* NULL for an initializer */
  int scope;
  int site;        /* of the attribute's node; -1 for an initializer or a function's default */
  int symbol;      /* of an initializer, or -1 */
  bool is_indices; /* of a sparse tensor */
} oxr_slot;

typedef struct oxr_slots {
  /* It also has the graphs of training_info and of functions' defaults, as subgraphs. */
  oxr_index index;
  OXR_VECTOR(oxr_slot) list;
} oxr_slots;

/* Lists the slots. They point into `proto`, which is a copy of the model's. */
OXR_RESULT oxr_list_slots(oxr_arena *arena, const oxr_model *model, const oxr_model_proto *proto,
                          oxr_slots *slots);

/* Returns "weight" or "node.attribute"; NULL when out of memory. */
const char *oxr_slot_name(oxr_arena *arena, const oxr_slots *slots, const oxr_slot *slot);
/* Returns the slot's type and shape. For strings, `size` is their total length. */
oxr_layout oxr_slot_layout(const oxr_slot *slot);

/* Removes the data, and leaves the name, the type and a tensor's shape. */
void oxr_empty_slot(const oxr_slot *slot);
/* Whether the slot is empty, and is one for data of this tensor's type and shape. */
bool oxr_slot_awaits(const oxr_slot *slot, const oxr_initializer *data);
