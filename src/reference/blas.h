/* OpenBLAS, found and loaded when the first large product needs it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { OXR_ROW_MAJOR = 101, OXR_AS_IS = 111, OXR_TRANSPOSED = 112 };

typedef struct oxr_blas {
  void (*dgemm)(int layout, int a_form, int b_form, int m, int n, int k, double alpha,
                const double *a, int a_stride, const double *b, int b_stride, double beta,
                double *c, int c_stride);
  void (*dgemv)(int layout, int form, int rows, int columns, double alpha, const double *matrix,
                int stride, const double *x, int x_step, double beta, double *y, int y_step);
  /* Something else in the process uses it too, so its own threads were left on. */
  bool has_threads;
} oxr_blas;

/* Loads OpenBLAS; NULL if none is installed. */
const oxr_blas *oxr_load_blas(void);
/* Whether there is enough memory for so many threads to load and call OpenBLAS, which ends the
 * process if it gets none. */
bool oxr_blas_has_room(size_t threads);
/* Whether a product has had to run without OpenBLAS. */
bool oxr_blas_was_missed(void);
