/* Matrix products, standard and fused, and the determinant. */
#include "reference/families.h"
#include "reference/product.h"

static const int64_t *batch_offsets(oxr_call *call, const oxr_array *x, const oxr_dims *batch) {
  int64_t rank = OXR_MAX(x->rank - 2, 0);
  oxr_array *own = oxr_new_integers(call, OXR_INT64, rank, x->dims);
  OXR_FOR (i, own->count) own->integers[i] = i * oxr_span_of(x->dims, rank, x->rank);
  return oxr_stretched(call, own, batch->rank, batch->at)->integers;
}

static oxr_product plan(oxr_call *call, const oxr_array *a, const oxr_array *b,
                        oxr_matmul_form form, oxr_dtype held) {
  oxr_require_numbers(call, a);
  oxr_require_numbers(call, b);
  OXR_REQUIRE(call, a->rank && b->rank, "it cannot multiply a scalar");
  bool flip_a = form.transpose_a && a->rank > 1, flip_b = form.transpose_b && b->rank > 1;
  oxr_product product = {.m = a->rank > 1 ? a->dims[a->rank - 2 + flip_a] : 1,
                         .n = b->rank > 1 ? b->dims[b->rank - 1 - flip_b] : 1,
                         .k = a->dims[a->rank - 1 - flip_a],
                         .a = {a, .transposed = flip_a},
                         .b = {b, .transposed = flip_b},
                         .alpha = form.alpha ? *form.alpha : 1,
                         .column_bias = form.column_bias};
  OXR_REQUIRE(call, product.k == b->dims[b->rank > 1 ? b->rank - 2 + flip_b : 0],
              "the inner sizes of %s and %s differ", oxr_spelled(call, a), oxr_spelled(call, b));
  oxr_dims batch = {0};
  oxr_broadcast_with(call, &batch, OXR_MAX(a->rank - 2, 0), a->dims);
  oxr_broadcast_with(call, &batch, OXR_MAX(b->rank - 2, 0), b->dims);
  oxr_dims dims = batch;
  oxr_add_dims(call, &dims, a->rank > 1, &product.m);
  oxr_add_dims(call, &dims, b->rank > 1, &product.n);
  product.result = oxr_blank_array(call, a->dtype, held, dims.rank, dims.at);
  product.batches = oxr_span_of(batch.at, 0, batch.rank);
  if (b->rank <= 2 && !flip_a) {
    product.m *= product.batches;
    product.batches = 1;
  } else if (product.result->count) {
    product.a.offsets = batch_offsets(call, a, &batch);
    product.b.offsets = batch_offsets(call, b, &batch);
  }
  return product;
}

oxr_array *oxr_matmul(oxr_call *call, const oxr_array *a, const oxr_array *b,
                      oxr_matmul_form form) {
  oxr_product product =
      plan(call, a, b, form, form.is_final ? oxr_final(call, a->dtype) : OXR_FLOAT64);
  oxr_multiply(call, &product);
  return product.result;
}

oxr_array *oxr_exact_matmul(oxr_call *call, const oxr_array *a, const oxr_array *b,
                            oxr_matmul_form form) {
  oxr_product product = plan(call, a, b, form, OXR_INT64);
  int64_t m = product.m, n = product.n, k = product.k;
  const int64_t *left = oxr_whole_numbers(call, a), *right = oxr_whole_numbers(call, b);
  OXR_FOR (at, product.result->count) {
    int64_t batch = at / n / m, row = at / n % m, column = at % n;
    const int64_t *x = left + (batch ? product.a.offsets[batch] : 0),
                  *y = right + (batch ? product.b.offsets[batch] : 0);
    uint64_t sum = 0;
    OXR_FOR (i, k)
      sum += (uint64_t)x[product.a.transposed ? i * m + row : row * k + i] *
             (uint64_t)y[product.b.transposed ? column * k + i : i * n + column];
    product.result->integers[at] = (int64_t)sum;
  }
  return product.result;
}

static void matmul(oxr_call *call) {
  const oxr_array *a = call->inputs[0], *b = call->inputs[1];
  oxr_require_same_type(call, a, b);
  oxr_matmul_form form = {.transpose_b = call->is_second_flipped, .is_final = true};
  oxr_give(call, 0, (oxr_is_float(a->dtype) ? oxr_matmul : oxr_exact_matmul)(call, a, b, form));
}

static const oxr_array *times(oxr_call *call, const oxr_array *x, double factor) {
  oxr_dtype dtype = factor == rint(factor) && oxr_is_integer(x->dtype) ? OXR_INT64 : OXR_FLOAT64;
  return factor == 1 ? x : oxr_combined(call, "Mul", x, oxr_scalar(call, dtype, factor));
}

static const oxr_array *general_product(oxr_call *call, bool is_final) {
  const oxr_array *a = call->inputs[0], *b = oxr_ranked(call, 1, 2, 2), *c = oxr_optional(call, 2);
  double alpha = oxr_float(call, "alpha", 1), beta = oxr_float(call, "beta", 1);
  oxr_require_same_type(call, a, b);
  oxr_require_same_type(call, a, c);
  oxr_matmul_form form = {oxr_int(call, "transA", 0), oxr_int(call, "transB", 0)};
  c = c && beta != 0 ? times(call, c, beta) : NULL;
  const oxr_array *y;
  if (oxr_is_float(a->dtype)) {
    bool in_columns = c && c->rank == 1 && c->count == b->dims[!form.transpose_b];
    form.column_bias = in_columns ? oxr_reals(call, c) : NULL;
    if (in_columns) c = NULL;
    form.alpha = &alpha;
    form.is_final = is_final && !c;
    y = oxr_matmul(call, a, b, form);
  } else {
    y = times(call, oxr_exact_matmul(call, a, b, form), alpha);
  }
  return oxr_shaped(call, oxr_combined(call, "Add", y, c), y->rank, y->dims);
}

static void gemm(oxr_call *call) { oxr_give(call, 0, general_product(call, true)); }

static void grouped_matmul(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 2, 2), *weights = oxr_ranked(call, 1, 3, 3),
                  *chosen = oxr_shaped(call, call->inputs[2], OXR_DIMS(x->dims[0], -1));
  int64_t groups = weights->dims[0], each = chosen->dims[1];
  oxr_matmul_form form = {.transpose_b = oxr_int(call, "transB", 0)};
  int64_t width = weights->dims[2 - form.transpose_b];
  const double *bias =
      oxr_reals(call, oxr_shaped(call, oxr_optional(call, 3), OXR_DIMS(groups, width)));
  const int64_t *indices = oxr_whole_numbers(call, chosen);
  OXR_FOR (i, chosen->count) oxr_index(call, oxr_size(call, "a group", indices[i], 0), groups);
  oxr_array *y = oxr_new_reals(call, x->dtype, OXR_DIMS(x->dims[0], each, width));
  int64_t *rows = OXR_ROOM(call, int64_t, chosen->count);
  OXR_FOR (group, y->count ? groups : 0) {
    const oxr_array *mark = call->newest;
    int64_t count = 0, next = 0;
    OXR_FOR (i, chosen->count)
      if (indices[i] == group) rows[count++] = i / each;
    if (!count) continue;
    form.column_bias = bias ? bias + group * width : NULL;
    const oxr_array *part = oxr_matmul(call, oxr_picked(call, x, 0, count, rows, NULL),
                                       oxr_selected(call, weights, 0, group), form);
    OXR_FOR (i, chosen->count)
      if (indices[i] == group) oxr_move(y, i * width, part, next++ * width, width);
    oxr_release_since(call, mark);
  }
  oxr_give(call, 0, y);
}

/* Gaussian elimination with partial pivoting, in place. */
static double determinant_of(double *matrix, int64_t size) {
  double determinant = 1;
  OXR_FOR (column, size) {
    double *top = matrix + column * size, *pivot = top;
    for (double *row = top; row < matrix + size * size; row += size)
      if (fabs(row[column]) > fabs(pivot[column]) || isnan(row[column])) pivot = row;
    OXR_FOR (i, pivot == top ? 0 : size) {
      double kept = top[i];
      top[i] = pivot[i];
      pivot[i] = kept;
    }
    determinant *= pivot == top ? top[column] : -top[column];
    for (double *row = top + size; top[column] != 0 && row < matrix + size * size; row += size) {
      double factor = row[column] / top[column];
      for (int64_t i = column; i < size; i++) row[i] -= factor * top[i];
    }
  }
  return determinant;
}

static void determinant(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 2, OXR_MAX_RANK);
  int64_t size = x->dims[x->rank - 1];
  OXR_REQUIRE(call, x->dims[x->rank - 2] == size, "%s is not square", oxr_spelled(call, x));
  oxr_array *y = oxr_new_reals(call, x->dtype, x->rank - 2, x->dims),
            *matrices = oxr_converted(call, x, x->dtype, OXR_FLOAT64);
  OXR_FOR (i, y->count) y->reals[i] = determinant_of(matrices->reals + i * size * size, size);
  oxr_give(call, 0, y);
}

const oxr_operator oxr_matmul_rows[] = {{"Det", determinant, 1},
                                        {"Gemm", gemm, 2},
                                        {"GroupedMatMul", grouped_matmul, 3},
                                        {"MatMul", matmul, 2},
                                        {0}};

static void fused_matmul(oxr_call *call) {
  const oxr_array *operands[] = {call->inputs[0], call->inputs[1]};
  oxr_require_same_type(call, operands[0], operands[1]);
  OXR_FOR (i, 2)
    if (oxr_int(call, i ? "transBatchB" : "transBatchA", 0))
      operands[i] = oxr_moved_axis(call, operands[i], 0, -2);
  double alpha = oxr_float(call, "alpha", 1);
  oxr_matmul_form form = {oxr_int(call, "transA", 0), oxr_int(call, "transB", 0), true, &alpha};
  oxr_give(call, 0, oxr_matmul(call, operands[0], operands[1], form));
}

static void fused_gemm(oxr_call *call) {
  oxr_mapping activation = oxr_activation(call, oxr_string(call, "activation", "Affine"));
  double *parameters = activation.parameters;
  parameters[0] = oxr_float(call, "activation_alpha", parameters[0]);
  parameters[1] =
      oxr_float(call, "activation_beta", oxr_float(call, "activation_gamma", parameters[1]));
  oxr_give(call, 0, oxr_mapped(call, activation, general_product(call, false), NULL));
}

static void gemm_fast_gelu(oxr_call *call) {
  const oxr_array *y = oxr_matmul(call, call->inputs[0], call->inputs[1], (oxr_matmul_form){0});
  y = oxr_combined(call, "Add", y, oxr_optional(call, 2));
  oxr_give(call, 0, oxr_mapped(call, oxr_fast_gelu(), y, NULL));
}

static void bias_add(oxr_call *call) {
  const oxr_array *biased = oxr_combined(call, "Add", call->inputs[0], call->inputs[1]);
  oxr_give(call, 0, oxr_combined(call, "Add", biased, call->inputs[2]));
}

const oxr_operator oxr_fused_linear_rows[] = {
    {"BiasAdd", bias_add, 3, .most = 3, ""},
    {"FusedGemm", fused_gemm, 2, .most = 3,
     "alpha beta transA transB activation activation_alpha activation_beta activation_gamma"},
    {"FusedMatMul", fused_matmul, 2, .most = 2, "alpha transA transB transBatchA transBatchB"},
    {"GemmFastGelu", gemm_fast_gelu, 2, .most = 3, ""},
    {"TransposeMatMul", fused_matmul, 2, .most = 2, "alpha transA transB"},
    {0}};
