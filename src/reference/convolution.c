/* Convolutions, as matrix products over the patches of an image. */
#include "reference/families.h"
#include "reference/product.h"
#include "reference/sampling.h"
#include "reference/window.h"

typedef struct patches {
  const oxr_window *window;
  const double *images;
  int64_t channels; /* of one group */
} patches;

static void fetch_patches(const void *context, oxr_tile tile, double *numbers) {
  const patches *self = context;
  const oxr_window *window = self->window;
  for (int64_t row = tile.row; row < tile.row + tile.rows; row++, numbers += tile.columns) {
    const double *image =
        self->images + (tile.batch * self->channels + row / window->taps) * window->area;
    const int64_t *sources = window->sources + row % window->taps * window->places + tile.column;
    OXR_FOR (i, tile.columns) numbers[i] = sources[i] < 0 ? 0 : image[sources[i]];
  }
}

/* Lists the weight matrix of each group, repeated for every sample. */
static oxr_matrices grouped_weights(oxr_call *call, const oxr_array *weights, int64_t samples,
                                    int64_t groups) {
  int64_t *offsets = OXR_ROOM(call, int64_t, samples * groups);
  OXR_FOR (i, samples * groups) offsets[i] = i % groups * (weights->count / groups);
  return (oxr_matrices){weights, offsets};
}

/* Checks the operands, and plans all of the product but its patches. */
static oxr_product plan(oxr_call *call, const oxr_array *x, const oxr_array *weights,
                        const oxr_array *bias, oxr_dtype held, oxr_window *window) {
  oxr_require_numbers(call, x);
  oxr_require_numbers(call, weights);
  int64_t groups = oxr_count(call, "group", 1);
  OXR_REQUIRE(call,
              x->rank >= 3 && weights->rank == x->rank &&
                  oxr_times(call, weights->dims[1], groups) == x->dims[1],
              "the weight %s does not suit the input %s in %" PRId64 " group%s",
              oxr_spelled(call, weights), oxr_spelled(call, x), groups, oxr_plural((size_t)groups));
  int64_t filters = weights->dims[0];
  oxr_window_read(call, window, x->rank - 2, weights->dims + 2);
  oxr_window_slide(call, window, x->dims + 2);
  oxr_dims dims = oxr_window_dims(call, window, x->dims[0], filters, false);
  oxr_array *result = oxr_blank_array(call, x->dtype, held, dims.rank, dims.at);
  int64_t samples = result->count ? x->dims[0] : 0;
  return (oxr_product){.m = oxr_divided(call, filters, groups),
                       .batches = samples * groups,
                       .n = oxr_stride(result, 1),
                       .k = oxr_stride(weights, 0),
                       .a = grouped_weights(call, weights, samples, groups),
                       .alpha = 1,
                       .row_bias = oxr_reals(call, oxr_shaped(call, bias, 1, &filters)),
                       .row_bias_count = filters,
                       .result = result};
}

oxr_array *oxr_convolved(oxr_call *call, const oxr_array *x, const oxr_array *weights,
                         const oxr_array *bias, bool is_final) {
  oxr_window window;
  oxr_product product =
      plan(call, x, weights, bias, is_final ? oxr_final(call, x->dtype) : OXR_FLOAT64, &window);
  bool pointwise = true;
  OXR_FOR (i, window.rank) {
    const oxr_window_axis *axis = &window.axes[i];
    pointwise &= axis->kernel == 1 && axis->stride == 1 && !axis->before && !axis->after;
  }
  patches source = {&window, NULL, weights->dims[1]};
  product.b = (oxr_matrices){x};
  if (!pointwise && product.batches) {
    oxr_window_trace(call, &window);
    source.images = oxr_reals(call, x);
    product.b = (oxr_matrices){.fetch = fetch_patches, .context = &source};
  }
  oxr_multiply(call, &product);
  return product.result;
}

static void conv(oxr_call *call) {
  OXR_FOR (i, 3) oxr_require_same_type(call, call->inputs[0], oxr_optional(call, i));
  oxr_give(call, 0,
           oxr_convolved(call, call->inputs[0], call->inputs[1], oxr_optional(call, 2), true));
}

/* Adds each channel's [taps][places] back onto its image. */
static void add_patches(const oxr_window *window, const double *columns, int64_t channels,
                        double *images) {
  int64_t each = window->taps * window->places;
  OXR_FOR (channel, channels)
    OXR_FOR (i, each)
      if (window->sources[i] >= 0)
        images[channel * window->area + window->sources[i]] += columns[channel * each + i];
}

static void conv_transpose(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 3, OXR_MAX_RANK),
                  *weights = oxr_ranked(call, 1, x->rank, x->rank);
  OXR_FOR (i, 3) oxr_require_same_type(call, x, oxr_optional(call, i));
  OXR_REQUIRE(call, weights->dims[0] == x->dims[1], "the weight %s does not suit the input %s",
              oxr_spelled(call, weights), oxr_spelled(call, x));
  int64_t groups = oxr_count(call, "group", 1), inputs = oxr_divided(call, x->dims[1], groups),
          filters = oxr_times(call, weights->dims[1], groups);
  const oxr_array *bias = oxr_shaped(call, oxr_optional(call, 2), 1, &filters);
  oxr_window window;
  oxr_window_read(call, &window, x->rank - 2, weights->dims + 2);
  oxr_window_spread(call, &window, x->dims + 2, oxr_list_of(call, -1, "output_shape"));
  oxr_dims dims = oxr_window_dims(call, &window, x->dims[0], filters, true);
  oxr_array *y = oxr_new_reals(call, x->dtype, dims.rank, dims.at);
  oxr_window_trace(call, &window);
  weights = oxr_reshaped(call, weights, OXR_DIMS(groups, inputs, oxr_stride(weights, 0)));
  x = oxr_reshaped(call, x, OXR_DIMS(x->dims[0], groups, inputs, window.places));
  OXR_FOR (sample, y->count ? x->dims[0] : 0) {
    const oxr_array *mark = call->newest,
                    *columns = oxr_matmul(call, weights, oxr_selected(call, x, 0, sample),
                                          (oxr_matmul_form){.transpose_a = true});
    add_patches(&window, columns->reals, filters, y->reals + sample * oxr_stride(y, 0));
    oxr_release_since(call, mark);
  }
  oxr_give(call, 0, oxr_combined(call, "Add", y, bias ? oxr_along(call, bias, 1, y->rank) : NULL));
}

static void column_to_image(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 3, 3);
  oxr_list sizes = oxr_list_of(call, 1, NULL);
  oxr_window window;
  oxr_window_read(call, &window, sizes.count, oxr_index_vector(call, 2, sizes.count));
  oxr_window_slide(call, &window, sizes.at);
  oxr_window_trace(call, &window);
  oxr_shaped(call, x, OXR_DIMS(-1, -1, window.places));
  int64_t channels = oxr_divided(call, x->dims[1], window.taps);
  oxr_dims dims = oxr_window_dims(call, &window, x->dims[0], channels, true);
  oxr_array *y = oxr_new_reals(call, x->dtype, dims.rank, dims.at);
  add_patches(&window, oxr_reals(call, x), x->dims[0] * channels, y->reals);
  oxr_give(call, 0, y);
}

typedef struct deformed_patches {
  const oxr_array *x;
  const oxr_window *window;
  const double *images, *shifts, *mask;
  int64_t channels, taps, places, shift_groups;
} deformed_patches;

static void fetch_deformed(const void *context, oxr_tile tile, double *numbers) {
  const deformed_patches *self = context;
  int64_t rank = self->window->rank, all = self->x->dims[1];
  OXR_FOR (i, tile.rows * tile.columns) {
    int64_t row = tile.row + i / tile.columns, place = tile.column + i % tile.columns,
            plane = tile.batch * self->channels + row / self->taps, tap = row % self->taps,
            shift = plane / (all / self->shift_groups) * self->taps + tap, rest = place;
    oxr_taps taps[OXR_MAX_RANK];
    for (int64_t k = rank - 1; k >= 0; k--) {
      const oxr_window_axis *axis = &self->window->axes[k];
      int64_t at =
          rest % axis->places * axis->stride + tap % axis->kernel * axis->dilation - axis->before;
      taps[k] =
          oxr_linear_taps((double)at + self->shifts[(shift * rank + k) * self->places + place]);
      rest /= axis->places;
      tap /= axis->kernel;
    }
    numbers[i] =
        oxr_sample(self->images + plane * oxr_stride(self->x, 1), rank, self->x->dims + 2, taps) *
        (self->mask ? self->mask[shift * self->places + place] : 1);
  }
}

static void deform_conv(oxr_call *call) {
  const oxr_array *x = call->inputs[0], *weights = call->inputs[1];
  oxr_window window;
  oxr_product product = plan(call, x, weights, oxr_optional(call, 3), OXR_FLOAT64, &window);
  deformed_patches source = {.x = x,
                             .window = &window,
                             .images = oxr_reals(call, x),
                             .channels = weights->dims[1],
                             .taps = oxr_stride(weights, 1),
                             .places = product.n,
                             .shift_groups = oxr_count(call, "offset_group", 1)};
  oxr_divided(call, x->dims[1], source.shift_groups);
  oxr_dims dims = oxr_dims_of(product.result);
  dims.at[1] = oxr_times(call, source.shift_groups, source.taps);
  source.mask = oxr_reals(call, oxr_shaped(call, oxr_optional(call, 4), dims.rank, dims.at));
  dims.at[1] = oxr_times(call, dims.at[1], window.rank);
  source.shifts = oxr_reals(call, oxr_shaped(call, call->inputs[2], dims.rank, dims.at));
  product.b = (oxr_matrices){.fetch = fetch_deformed, .context = &source};
  oxr_multiply(call, &product);
  oxr_give(call, 0, product.result);
}

static void causal_conv(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 3, 3);
  int64_t batch = x->dims[0], channels = x->dims[1], length = x->dims[2];
  const oxr_array *weights = oxr_shaped(call, call->inputs[1], OXR_DIMS(channels, 1, -1));
  int64_t taps = oxr_size(call, "the kernel's size", weights->dims[2], 1),
          dilation = oxr_count(call, "dilation", 1), history = (taps - 1) * dilation;
  const oxr_array *past =
      oxr_shaped(call, oxr_optional(call, 3), OXR_DIMS(batch, channels, history));
  if (!past) past = oxr_new_reals(call, x->dtype, OXR_DIMS(batch, channels, history));
  const oxr_array *all = oxr_joined(call, 2, (const oxr_array *[]){past, x}, 2, false);
  const double *samples = oxr_reals(call, all), *kernels = oxr_reals(call, weights),
               *bias = oxr_real_vector(call, 2, channels);
  bool gated = oxr_choice(call, "activation", "none silu swish");
  oxr_array *y = oxr_new_reals(call, x->dtype, x->rank, x->dims);
  OXR_FOR (i, y->count) {
    int64_t row = i / length, channel = row % channels;
    double sum = bias ? bias[channel] : 0;
    OXR_FOR (tap, taps)
      sum += kernels[channel * taps + tap] * samples[i + row * history + tap * dilation];
    y->reals[i] = gated ? sum * oxr_sigmoid(sum) : sum;
  }
  oxr_give(call, 0, y);
  oxr_give(call, 1, oxr_narrowed(call, all, 2, length, history));
}

const oxr_operator oxr_convolution_rows[] = {
    {"CausalConvWithState", causal_conv, 2}, {"Col2Im", column_to_image, 3}, {"Conv", conv, 2},
    {"ConvTranspose", conv_transpose, 2},    {"DeformConv", deform_conv, 3}, {0}};

static void fused_conv(oxr_call *call) {
  const oxr_array *y =
      oxr_convolved(call, call->inputs[0], call->inputs[1], oxr_optional(call, 2), false);
  y = oxr_combined(call, "Add", y, oxr_shaped(call, oxr_optional(call, 3), y->rank, y->dims));
  oxr_mapping activation = oxr_activation(call, oxr_string(call, "activation", "Affine"));
  const oxr_array *given = oxr_array_attribute(call, "activation_params");
  OXR_FOR (i, given ? OXR_MIN(given->count, OXR_MOST_PARAMETERS) : 0)
    activation.parameters[i] = oxr_reals(call, given)[i];
  activation.is_final = true;
  oxr_give(call, 0, oxr_mapped(call, activation, y, NULL));
}

const oxr_operator oxr_fused_convolution_rows[] = {{"FusedConv", fused_conv, 2, .most = 4,
                                                    OXR_WINDOW_ATTRIBUTES
                                                    " group activation activation_params"},
                                                   {0}};
