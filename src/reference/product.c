#include "reference/product.h"

#include "base/machine.h"
#include "reference/blas.h"

enum {
  /* Converting the operands of a tile this large costs a tenth of multiplying them. */
  TILE_SIDE = 512,
  TILE_WIDTH = 768,
  /* A deep tile spares passes over the sums, and a shallow one is still in the cache when it is
   * multiplied. The fewer the rows, the more the second counts. */
  LEAST_DEPTH = 64,
  MOST_DEPTH = 256,
  /* With few rows each weight is used only a few times, and its tile must stay in the cache. */
  FEW_ROWS = 64,
  CACHED_NUMBERS = 1 << 15,
  /* Up to this many multiplications, a loop is done before OpenBLAS has started. */
  TINY_PRODUCT = 512,
  /* Without memory for OpenBLAS, the loop does this many in about a second. */
  LARGEST_PLAIN_PRODUCT = 1 << 29,
  MULTIPLICATIONS_A_NANOSECOND = 16,
  /* The processor's prefetcher does not predict the jump from one row of a tile to the next. */
  ROWS_AHEAD = 2,
  CACHE_LINE = 64
};

typedef struct tiling {
  const oxr_product *product;
  const oxr_blas *blas;
  int64_t m, n, k, down, across, count;
  double *buffers; /* for each thread */
  _Atomic int64_t next;
} tiling;

typedef struct operand {
  const double *numbers;
  int64_t stride;
  bool transposed;
} operand;

/* Fetches one tile of an operand. `tile` and the matrices' size are as the product sees them. */
static operand fetch(const oxr_matrices *source, int64_t height, int64_t width, oxr_tile tile,
                     double *buffer) {
  int64_t stride = source->transposed ? height : width;
  if (source->transposed)
    tile = (oxr_tile){tile.batch, tile.column, tile.columns, tile.row, tile.rows};
  if (source->fetch) {
    source->fetch(source->context, tile, buffer);
    return (operand){buffer, tile.columns, source->transposed};
  }
  int64_t first = (source->offsets ? source->offsets[tile.batch] : tile.batch * height * width) +
                  tile.row * stride + tile.column;
  if (source->array->held == OXR_FLOAT64 && stride <= INT32_MAX)
    return (operand){source->array->reals + first, stride, source->transposed};
  int64_t size = source->array->width;
  OXR_FOR (i, tile.rows) {
    for (int64_t at = 0; i + ROWS_AHEAD < tile.rows && at < tile.columns * size; at += CACHE_LINE)
      __builtin_prefetch(source->array->bytes + (first + (i + ROWS_AHEAD) * stride) * size + at);
    oxr_load_reals(source->array, first + i * stride, tile.columns, buffer + i * tile.columns);
  }
  return (operand){buffer, tile.columns, source->transposed};
}

static double element(operand matrix, int64_t row, int64_t column) {
  return matrix
      .numbers[matrix.transposed ? column * matrix.stride + row : row * matrix.stride + column];
}

static int form_of(bool transposed) { return transposed ? OXR_TRANSPOSED : OXR_AS_IS; }

static void add_product(const oxr_blas *blas, int m, int n, int k, operand a, operand b,
                        double *sums) {
  if (blas && m == 1) {
    blas->dgemv(OXR_ROW_MAJOR, form_of(!b.transposed), b.transposed ? n : k, b.transposed ? k : n,
                1, b.numbers, (int)b.stride, a.numbers, a.transposed ? (int)a.stride : 1, 1, sums,
                1);
  } else if (blas) {
    blas->dgemm(OXR_ROW_MAJOR, form_of(a.transposed), form_of(b.transposed), m, n, k, 1, a.numbers,
                (int)a.stride, b.numbers, (int)b.stride, 1, sums, n);
  } else {
    OXR_FOR (row, m)
      OXR_FOR (i, k)
        OXR_FOR (column, n) sums[row * n + column] += element(a, row, i) * element(b, i, column);
  }
}

static void finish_row(const oxr_product *product, oxr_tile tile, int64_t index, double *sums) {
  int64_t row = tile.batch * product->m + tile.row + index;
  double alpha = product->alpha,
         bias = product->row_bias ? product->row_bias[row % product->row_bias_count] : 0;
  OXR_FOR (i, alpha != 1 || product->row_bias ? tile.columns : 0) sums[i] = sums[i] * alpha + bias;
  OXR_FOR (i, product->column_bias ? tile.columns : 0)
    sums[i] += product->column_bias[tile.column + i];
  oxr_store_reals(product->result, row * product->n + tile.column, tile.columns, sums);
}

static int64_t buffer_size(const tiling *self) {
  return self->m * self->n + (self->m + self->n) * self->k + CACHE_LINE / (int64_t)sizeof(double);
}

static void take_tiles(void *context, int64_t thread, int64_t last) {
  (void)last;
  tiling *self = context;
  const oxr_product *product = self->product;
  double *sums = self->buffers + thread * buffer_size(self);
  /* Align the sums, since OpenBLAS adds to them with vectors of a cache line. */
  sums += -(uintptr_t)sums % CACHE_LINE / sizeof *sums;
  double *left = sums + self->m * self->n, *right = left + self->m * self->k;
  for (int64_t index; (index = self->next++) < self->count;) {
    oxr_tile tile = {index / self->across / self->down, index / self->across % self->down * self->m,
                     0, index % self->across * self->n};
    tile.rows = OXR_MIN(self->m, product->m - tile.row);
    tile.columns = OXR_MIN(self->n, product->n - tile.column);
    memset(sums, 0, (size_t)(tile.rows * tile.columns) * sizeof *sums);
    for (int64_t first = 0; first < product->k; first += self->k) {
      int64_t depth = OXR_MIN(self->k, product->k - first);
      operand a = fetch(&product->a, product->m, product->k,
                        (oxr_tile){tile.batch, tile.row, tile.rows, first, depth}, left),
              b = fetch(&product->b, product->k, product->n,
                        (oxr_tile){tile.batch, first, depth, tile.column, tile.columns}, right);
      add_product(self->blas, (int)tile.rows, (int)tile.columns, (int)depth, a, b, sums);
    }
    OXR_FOR (i, tile.rows) finish_row(product, tile, i, sums + i * tile.columns);
  }
}

static void choose_tiles(tiling *self, int64_t threads) {
  const oxr_product *product = self->product;
  bool flat = product->m <= FEW_ROWS;
  /* A tile's rows, as stored, should be long: short ones defeat the prefetcher. */
  int64_t widest = flat && product->b.transposed ? CACHED_NUMBERS / TILE_SIDE : TILE_WIDTH;
  self->down = oxr_ceil_divide(product->m, TILE_SIDE);
  self->across = oxr_ceil_divide(product->n, widest);
  int64_t *longer =
      product->m / self->down > product->n / self->across ? &self->down : &self->across;
  while (product->batches * self->down * self->across % threads) ++*longer;
  self->m = oxr_ceil_divide(product->m, self->down);
  self->n = oxr_ceil_divide(product->n, self->across);
  self->k = OXR_MIN(product->k, flat ? CACHED_NUMBERS / self->n
                                     : oxr_clamp(self->m / 2, LEAST_DEPTH, MOST_DEPTH));
  self->down = oxr_ceil_divide(product->m, self->m);
  self->across = oxr_ceil_divide(product->n, self->n);
  self->count = product->batches * self->down * self->across;
}

void oxr_multiply(oxr_call *call, const oxr_product *product) {
  if (!product->result->count) return;
  double each = (double)product->m * (double)product->n * (double)product->k,
         reading = (double)product->k * (double)(product->m + product->n),
         nanoseconds = (double)product->batches * (each / MULTIPLICATIONS_A_NANOSECOND + reading);
  tiling self = {product};
  bool limited = each > TINY_PRODUCT && oxr_address_space_is_limited();
  if (each > TINY_PRODUCT && (!limited || oxr_blas_has_room(1))) self.blas = oxr_load_blas();
  int64_t threads =
      self.blas && self.blas->has_threads
          ? 1
          : oxr_clamp(oxr_truncate(nanoseconds / OXR_NANOSECONDS_WORTH_A_THREAD), 1, call->threads);
  choose_tiles(&self, threads);
  const oxr_array *mark = call->newest;
  self.buffers =
      oxr_blank_array(call, OXR_FLOAT64, OXR_FLOAT64, OXR_DIMS(threads, buffer_size(&self)))->reals;
  while (limited && threads > 1 && !oxr_blas_has_room((size_t)threads)) threads--;
  if (limited && !oxr_blas_has_room(1)) {
    if (each * (double)product->batches > LARGEST_PLAIN_PRODUCT) oxr_insist(call, OXR_NO_MEMORY);
    self.blas = NULL;
  }
  oxr_share(call, threads, OXR_NANOSECONDS_WORTH_A_THREAD, take_tiles, &self);
  oxr_release_since(call, mark);
}
