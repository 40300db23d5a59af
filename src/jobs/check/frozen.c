/* Finds the constants and declarations that tie a model to one size. */
#include "data/constants.h"
#include "jobs/check/sizes.h"
#include "model/describe.h"
#include "tensor/describe.h"

/* How a constant may hold a size: as it is, in a product such as batch times length, or not at all
 * if a size of 1 is broadcast to it. */
enum { EQUAL, MULTIPLE, ANY };

oxr_status oxr_find_freezing_constant(oxr_arena *arena, const oxr_program *program,
                                      const oxr_step *step, int64_t size,
                                      oxr_constant_use *reading) {
  oxr_ids steps;
  OXR_TRY(oxr_list_ancestors(arena, program, step, &steps));
  *reading = (oxr_constant_use){0};
  for (int closeness = EQUAL; closeness <= ANY; closeness++)
    OXR_EACH (index, steps) {
      const oxr_step *reader = &program->steps.items[*index];
      for (size_t i = 0; i < reader->node->inputs.count; i++) {
        const oxr_tensor *constant = oxr_constant_operand(program, reader, i);
        int64_t sizes[OXR_MAX_RANK];
        for (size_t k = constant ? oxr_sizes_in_constant(reader, i, constant, reader == step, sizes)
                                 : 0;
             k-- > 0;) {
          bool shapes = oxr_node_is(reader->node, "Reshape Expand"),
               fits = closeness == EQUAL ? sizes[k] == size && (size > 1 || shapes)
                      : closeness == MULTIPLE
                          ? size > 1 && sizes[k] % size == 0 && (shapes || reader == step)
                          : sizes[k] > 1 && reader == step &&
                                !oxr_node_is(reader->node, "RNN GRU LSTM");
          if (!fits) continue;
          *reading = (oxr_constant_use){reader, reader->inputs.items[i], closeness != ANY};
          return OXR_OK;
        }
      }
    }
  return OXR_OK;
}

oxr_status oxr_find_squeeze_without_axes(oxr_arena *arena, const oxr_program *program,
                                         const oxr_step *step, const oxr_step **squeeze) {
  oxr_ids steps;
  OXR_TRY(oxr_list_ancestors(arena, program, step, &steps));
  *squeeze = NULL;
  OXR_EACH (index, steps) {
    const oxr_step *own = &program->steps.items[*index];
    int input = oxr_operand(own, 0);
    const oxr_step *source = oxr_producer(program, input);
    if (!*squeeze && oxr_node_is(own->node, "Squeeze") && oxr_operand(own, 1) < 0 && input >= 0 &&
        !oxr_find_attribute(&own->node->attributes, "axes") &&
        !oxr_value_at(program, input)->is_fixed && !(source && oxr_node_is(source->node, "Shape")))
      *squeeze = own;
  }
  return OXR_OK;
}

typedef struct search {
  oxr_checker *checker;
  const char *where;
  const oxr_feeds *feeds;
  bool found;
} search;

static oxr_status compare_declaration(void *context, int value, const oxr_tensor *tensor) {
  search *self = context;
  const oxr_program *program = self->checker->program;
  const oxr_value *own = oxr_value_at(program, value);
  if (self->found || !tensor || oxr_is_sequence(tensor) || oxr_fits_shape(own->declared, tensor) ||
      oxr_is_loosely_declared(program, value))
    return OXR_OK;
  self->found = true;
  oxr_text text = {.arena = self->checker->arena};
  oxr_text_misdeclared(&text, own, tensor, self->where, true);
  oxr_draft_finding *finding;
  OXR_TRY(oxr_add_to_stage(self->checker, OXR_SHAPES, true, OXR_WHY_WRONG_DECLARATION,
                           oxr_producer(program, value)->node, &text, &finding));
  return oxr_keep_witness(self->checker->job, self->checker->arena, program, self->feeds, finding);
}

oxr_status oxr_find_stale_declaration(oxr_checker *checker, const oxr_feeds *feeds,
                                      const char *where, bool *stale) {
  search self = {checker, where, feeds};
  OXR_EACH (finding, checker->findings)
    self.found |= finding->is_fault && finding->reason == OXR_WHY_WRONG_DECLARATION;
  /* The survey has already checked the declarations on the checker's own inputs. */
  if (!self.found && *where) OXR_TRY(oxr_watch_all(checker, feeds, compare_declaration, &self));
  *stale = self.found;
  return OXR_OK;
}
