/* The two models of a reproducer of sbs, which take one file of inputs. */
#pragma once

#include "reduce/reproducer.h"

/* Makes the reference's model for the candidate's, and has both declare the same inputs. `inputs`
 * has the candidate's, and gets those that only the reference reads. */
OXR_RESULT oxr_make_reference(oxr_arena *arena, const oxr_reproducer *reproducer,
                              oxr_graph *candidate, oxr_tensor_set *inputs,
                              oxr_model_proto *reference, oxr_error *error);
