/* A node with the same operator, attributes, weights and wiring on the same engine gives the same
 * result on every input. */
#include "jobs/sbs/probing.h"

static bool is_proved(const oxr_scope *scope, const oxr_node_comparison *comparison) {
  if (!comparison || comparison->status != OXR_AGREES) return false;
  return comparison->identical ||
         (comparison->relation <= OXR_RETYPED && oxr_is_identical(scope, comparison));
}

oxr_status oxr_prove(const oxr_scope *scope, oxr_proof *proof) {
  const oxr_program *reference = scope->reference.program, *candidate = scope->candidate.program;
  *proof = (oxr_proof){.is_whole = true};
  OXR_NEW(scope->arena, proof->steps[OXR_REFERENCE_SIDE], reference->steps.count);
  OXR_NEW(scope->arena, proof->steps[OXR_CANDIDATE_SIDE], candidate->steps.count);
  OXR_EACH (step, candidate->steps) {
    bool proved = step->is_live;
    int counterpart = -1;
    OXR_EACH (output, step->outputs) {
      if (*output < 0 || !oxr_value_at(candidate, *output)->is_live) continue;
      proved = proved && is_proved(scope, scope->links[*output].comparison);
      if (proved) counterpart = oxr_value_at(reference, scope->links[*output].partner)->producer;
    }
    proof->is_whole &= proved || !step->is_live;
    if (!proved || counterpart < 0) continue;
    proof->steps[OXR_CANDIDATE_SIDE][step - candidate->steps.items] = true;
    proof->steps[OXR_REFERENCE_SIDE][counterpart] = true;
    proof->nodes++;
  }
  /* An output that is an input of the candidate has no step to prove. */
  for (size_t i = 0; i < scope->outputs.count; i++) {
    int value = scope->outputs.items[i];
    proof->is_whole &=
        value >= 0 &&
        (oxr_producer(candidate, value) ? scope->links[value].partner == reference->outputs.items[i]
                                        : !oxr_producer(reference, reference->outputs.items[i]));
  }
  return OXR_OK;
}
