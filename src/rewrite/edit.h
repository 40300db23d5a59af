/* The table of rewrites, and applying one to some nodes of a model. docs/fix.md lists them. */
#pragma once

#include "findings/builder.h"
#include "rewrite/rewriter.h"

/* The kinds of fault, by what may cure them. */
typedef enum oxr_ailment {
  OXR_NO_KNOWN_CURE = 0,
  OXR_BAD_FUSION = 1,
  OXR_BAD_KERNEL = 2,
  OXR_BAD_FILE = 4, /* it is invalid, or the engine refuses it as a whole */
  OXR_BAD_DECLARATION = 8,
  OXR_STALE_CAST = 16,
  OXR_DROPOUT_LEFT_ON = 32,
  OXR_FROZEN_SIZE = 64,
  OXR_LOOSE_SQUEEZE = 128,
  OXR_FLOAT16_OVERFLOW = 256,
  /* What cures one of these is what the file should have said. */
  OXR_MISTAKES = OXR_BAD_DECLARATION | OXR_STALE_CAST | OXR_DROPOUT_LEFT_ON | OXR_FROZEN_SIZE |
                 OXR_LOOSE_SQUEEZE | OXR_FLOAT16_OVERFLOW
} oxr_ailment;

typedef struct oxr_rewrite {
  const char *code;      /* in JSON */
  const char *words;     /* what it does to a node */
  unsigned cures;        /* of oxr_ailment */
  const char *operators; /* that it takes; NULL for any */
  /* Writes the nodes that replace one, and returns the first result; NULL if it does not apply. */
  const char *(*write)(oxr_rewriter *self);
  int variant;
  bool is_global;      /* it concerns every node */
  const char *formula; /* for oxr_write_formula */
  /* Changes the model's declarations or versions, once its nodes are written. Sets `*applies`. */
  oxr_status (*finish)(oxr_rewriter *self, oxr_model_proto *proto, bool *applies);
  const char *changes; /* how the model's results change; NULL if they do not */
} oxr_rewrite;

/* Returns the rewrites, the cheapest first, and then NULL. */
const oxr_rewrite *oxr_rewrite_at(size_t position);

unsigned oxr_ailment_of(const oxr_draft_finding *fault);
/* Whether the table has something for this fault that is worth telling the user of. */
bool oxr_has_rewrite_for(const oxr_draft_finding *fault);

/* One element of a shape: `number`, or with a tensor that multiple of its size along `axis`,
 * divided by `divisor`. */
typedef struct oxr_size_rule {
  bool is_kept; /* the element stays as it is */
  int64_t number;
  const char *tensor;
  int64_t axis, divisor;
} oxr_size_rule;

typedef struct oxr_edit {
  const oxr_rewrite *rewrite;
  oxr_names anchors;               /* see oxr_anchor_of; with none it takes every node */
  OXR_VECTOR(oxr_size_rule) shape; /* for a frozen size */
} oxr_edit;

typedef struct oxr_editor {
  const oxr_job_context *evaluator;
  const oxr_sightings *sightings;
} oxr_editor;

/* Makes the edited model in `arena`, on top of `model`. It is NULL if the edit applies nowhere. */
OXR_RESULT oxr_apply_edit(oxr_arena *arena, const oxr_editor *editor, const oxr_model *model,
                          const oxr_edit *edit, oxr_model **edited);
