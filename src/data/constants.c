#include "data/constants.h"

#include "tensor/describe.h"

/* The dimensions of these operators' weights count features, not lengths of the input. */
static const char LAYERS[] = "MatMul Gemm Conv ConvTranspose Gather LayerNormalization "
                             "BatchNormalization DequantizeLinear";

oxr_status oxr_list_ancestors(oxr_arena *arena, const oxr_program *program, const oxr_step *step,
                              oxr_ids *steps) {
  bool *seen;
  OXR_NEW(arena, seen, program->steps.count);
  *steps = (oxr_ids){0};
  OXR_PUSH(arena, *steps, (int)(step - program->steps.items));
  for (size_t next = 0; next < steps->count; next++) {
    const oxr_step *own = &program->steps.items[steps->items[next]];
    if (oxr_node_is(own->node, "Shape Size")) continue;
    OXR_EACH (input, own->inputs) {
      int producer = *input < 0 ? -1 : oxr_value_at(program, *input)->producer;
      if (producer < 0 || seen[producer]) continue;
      seen[producer] = true;
      OXR_PUSH(arena, *steps, producer);
    }
  }
  return OXR_OK;
}

size_t oxr_sizes_in_constant(const oxr_step *reader, size_t position, const oxr_tensor *constant,
                             bool is_at_fault, int64_t sizes[OXR_MAX_RANK]) {
  bool is_list = oxr_is_integer(constant->dtype) && constant->rank <= 1 &&
                 constant->count <= OXR_TINY_TENSOR,
       is_axes = position == 1 ? oxr_node_is(reader->node, "Squeeze Unsqueeze") ||
                                     oxr_mentions(reader->node->op_type, "reduce")
                               : position > 2 && oxr_node_is(reader->node, "Slice");
  size_t count = 0;
  if (is_axes || (!is_at_fault && oxr_node_is(reader->node, LAYERS))) return count;
  for (size_t i = 0; is_list && i < constant->count; i++) {
    double size = oxr_tensor_at(constant, i);
    if (size > 0 && size <= OXR_LARGEST_SIZE_TRIED) sizes[count++] = (int64_t)size;
  }
  bool lists_sizes =
      is_list &&
      (oxr_node_is(
          reader->node,
          "Reshape Expand Slice Split Tile Range ConstantOfShape Concat Unsqueeze Cast Resize"));
  for (size_t i = 0; !lists_sizes && i < constant->rank; i++) sizes[count++] = constant->dims[i];
  return count;
}
