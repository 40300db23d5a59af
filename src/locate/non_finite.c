/* Traces a NaN or an infinity that no node makes from the reference's values. An earlier loss has
 * moved some node's input out of its domain, as when a quantizer rounds a logarithm's to zero. */
#include "locate/conversion.h"
#include "tensor/describe.h"

typedef struct origin {
  const oxr_step *step; /* NULL if the value is finite, or the reference's is not */
  const char *operands;
} origin;

typedef struct tracer {
  const oxr_scope *scope;
  oxr_execution *run;
  origin *origins; /* for each value of the candidate */
} tracer;

/* A mask holds infinities in both models. */
static bool is_so_in_reference(const oxr_scope *scope, int value) {
  int partner = scope->links[value].partner;
  for (size_t i = 0; partner >= 0 && i < scope->sketches[partner].sample_count; i++)
    if (!isfinite(scope->sketches[partner].samples[i])) return true;
  return false;
}

static oxr_status observe(void *context, int value, const oxr_tensor *tensor) {
  const tracer *self = context;
  const oxr_program *program = self->run->program;
  const oxr_step *step = oxr_producer(program, value);
  if (!tensor || !step || !oxr_is_float(tensor->dtype) || oxr_is_finite(tensor) ||
      is_so_in_reference(self->scope, value))
    return OXR_OK;
  OXR_EACH (input, step->inputs)
    if (*input >= 0 && !self->origins[value].step) self->origins[value] = self->origins[*input];
  if (self->origins[value].step) return OXR_OK;
  oxr_text text = {.arena = self->run->arena};
  oxr_text_operands(&text, program, step, self->run->values);
  self->origins[value] = (origin){step, oxr_text_string(&text)};
  return self->origins[value].operands ? OXR_OK : OXR_NO_MEMORY;
}

static oxr_status trace(oxr_arena *arena, const oxr_scope *scope, int output, oxr_text *text,
                        const oxr_step **step) {
  const oxr_side *side = &scope->candidate;
  tracer self = {scope};
  OXR_NEW(arena, self.origins, side->program->values.count);
  OXR_TRY(oxr_execution_new(arena, scope->locator->job, side->program, &self.run));
  self.run->sizes = side->sizes;
  self.run->observe = observe;
  self.run->context = &self;
  OXR_EACH (feed, side->feeds) oxr_execution_give(self.run, feed->value, feed->tensor);
  for (size_t i = 0; i < side->program->values.count; i++)
    self.run->watched[i] =
        side->program->values.items[i].is_live && !side->program->values.items[i].is_fixed;
  OXR_TRY(oxr_execution_start(self.run));
  OXR_TRY(oxr_execution_finish(self.run));
  if (!self.origins[output].step) return OXR_OK;
  *step = self.origins[output].step;
  oxr_text_add(text, "\nthat starts here, where the loss in earlier nodes has changed the inputs%s",
               self.origins[output].operands);
  return OXR_OK;
}

oxr_status oxr_trace_non_finite(const oxr_scope *scope, int output, oxr_text *text,
                                const oxr_step **step) {
  oxr_arena arena = {0};
  oxr_status status = trace(&arena, scope, output, text, step);
  oxr_arena_free(&arena);
  return status;
}
