/* How compiling or running a segment ended. Only an engine's adapter reads that engine's messages;
 * all other code goes by these codes. */
#pragma once

#include "model/model.h"

typedef enum oxr_outcome {
  OXR_RAN,
  OXR_REFUSED,     /* the engine would not compile it; `lack` tells unsupported from invalid */
  OXR_FAILED,      /* it reported an error while running */
  OXR_CRASHED,     /* its process died */
  OXR_OVER_BUDGET, /* it was stopped for needing more than the memory limit */
  /* Memory, threads or disk were refused. This says nothing about the model, so the attempt also
   * fails with OXR_NO_RESOURCES. A smaller segment may fit. */
  OXR_SHORT_OF_RESOURCES
} oxr_outcome;

/* What the engine does not support, of a model that may well be valid. */
typedef enum oxr_lack {
  OXR_LACKS_NOTHING,
  OXR_LACKS_OPERATOR,
  OXR_LACKS_KERNEL, /* it knows the operator, but not for these types or this version */
  OXR_LACKS_OPSET,
  OXR_LACKS_IR_VERSION
} oxr_lack;

typedef struct oxr_attempt {
  oxr_outcome outcome;
  oxr_lack lack;
  bool hangs;           /* it counts as crashed because it gave no answer in time */
  oxr_tensor **results; /* one for each wanted value */
  const oxr_node *node; /* that failed, perhaps in a subgraph; NULL if the engine cannot tell */
  oxr_error cause;      /* in words, unless it ran */
} oxr_attempt;
