/* Matrix products in float64. Operands are converted tile by tile, so a weight is never held twice.
 */
#pragma once

#include "reference/elementwise.h"

/* A part of one matrix of a batch, as that matrix is stored. */
typedef struct oxr_tile {
  int64_t batch, row, rows, column, columns;
} oxr_tile;

typedef struct oxr_matrices {
  const oxr_array *array; /* of a real type */
  const int64_t *offsets; /* of each matrix; NULL if they follow each other */
  bool transposed;
  /* Instead of `array`: writes a tile, row after row. It may run on any thread. */
  void (*fetch)(const void *context, oxr_tile tile, double *numbers);
  const void *context;
} oxr_matrices;

/* For each of the batches, alpha * A[m, k] * B[k, n] plus the biases. The caller vouches for the
 * sizes. */
typedef struct oxr_product {
  int64_t batches, m, n, k;
  oxr_matrices a, b;
  double alpha;
  const double *column_bias, *row_bias;
  int64_t row_bias_count; /* it repeats over the rows of all the batches */
  oxr_array *result;
} oxr_product;

void oxr_multiply(oxr_call *call, const oxr_product *product);

/* matmul.c */

typedef struct oxr_matmul_form {
  bool transpose_a, transpose_b, is_final;
  const double *alpha, *column_bias; /* NULL for none */
} oxr_matmul_form;

/* Multiplies as MatMul does. The result has the type of `a`, and is held as float64 unless it is
 * final. */
oxr_array *oxr_matmul(oxr_call *call, const oxr_array *a, const oxr_array *b, oxr_matmul_form form);
/* The same for integers of any width, exactly and wrapping. */
oxr_array *oxr_exact_matmul(oxr_call *call, const oxr_array *a, const oxr_array *b,
                            oxr_matmul_form form);
