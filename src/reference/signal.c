/* Fourier transforms, their windows, and mel filters. */
#include "reference/families.h"
#include "reference/layout.h"

#include <complex.h>

typedef struct transform {
  int64_t length;
  double complex *roots, *signal, *spectrum, *spare;
} transform;

static transform transform_of(oxr_call *call, int64_t length, bool inverse) {
  double complex *room =
      OXR_ROOM(call, double complex, 4 * oxr_size(call, "the length", length, 1));
  transform self = {length, room, room + length, room + 2 * length, room + 3 * length};
  OXR_FOR (i, length) {
    /* From the nearest quarter turn, so that those roots are exact. */
    static const double complex quarters[] = {1, I, -1, -I, 1};
    int64_t quarter = (8 * i + length) / (2 * length);
    double angle = M_PI_2 * (double)(4 * i - quarter * length) / (double)length;
    double complex root = quarters[quarter] * __builtin_complex(cos(angle), sin(angle));
    self.roots[i] = inverse ? root : conj(root);
  }
  return self;
}

/* The Cooley-Tukey transform, splitting by the smallest factor. The signal is read at every
 * `step`. */
static void split(const transform *self, const double complex *signal, int64_t step,
                  double complex *spectrum) {
  int64_t length = self->length / step, factor = 2;
  if (length == 1) {
    *spectrum = *signal;
    return;
  }
  while (length % factor) factor = factor * factor > length ? length : factor + 1;
  int64_t part = length / factor;
  OXR_FOR (i, factor) split(self, signal + i * step, step * factor, spectrum + i * part);
  OXR_FOR (k, part) {
    OXR_FOR (i, factor) self->spare[i] = spectrum[i * part + k];
    for (int64_t bin = k; bin < length; bin += part) {
      double complex sum = self->spare[0];
      for (int64_t i = 1; i < factor; i++)
        sum += self->spare[i] * self->roots[i * bin % length * step];
      spectrum[bin] = sum;
    }
  }
}

static double complex sample_at(const double *numbers, int64_t index, int64_t parts) {
  return __builtin_complex(numbers[index * parts], parts == 2 ? numbers[index * 2 + 1] : 0);
}

static void write_spectrum(const transform *self, double divisor, int64_t count, int64_t parts,
                           double *numbers) {
  split(self, self->signal, 1, self->spectrum);
  OXR_FOR (i, count) {
    numbers[i * parts] = creal(self->spectrum[i]) / divisor;
    if (parts == 2) numbers[i * 2 + 1] = cimag(self->spectrum[i]) / divisor;
  }
}

static int64_t parts_of(oxr_call *call, const oxr_array *x) {
  int64_t parts = x->dims[x->rank - 1];
  OXR_REQUIRE(call, parts == 1 || parts == 2, "the last axis of %s is not of size 1 or 2",
              oxr_spelled(call, x));
  return parts;
}

static void dft(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 2, OXR_MAX_RANK);
  int64_t last = x->rank - 1, parts = parts_of(call, x),
          axis = oxr_axis(
              call, call->opset < 20 ? oxr_int(call, "axis", 1) : oxr_integer_input(call, 2, -2),
              x->rank);
  OXR_REQUIRE(call, axis != last, "its axis is that of the real and imaginary parts");
  bool inverse = oxr_int(call, "inverse", 0), one_sided = oxr_int(call, "onesided", 0),
       to_real = inverse && one_sided;
  int64_t given = x->dims[axis],
          length = oxr_integer_input(call, 1, to_real ? 2 * (given - 1) : given);
  transform self = transform_of(call, length, inverse);
  x = oxr_moved_axis(call, x, axis, -2);
  oxr_dims dims = oxr_dims_of(x);
  int64_t count = dims.at[last - 1] = one_sided && !inverse ? length / 2 + 1 : length,
          y_parts = dims.at[last] = to_real ? 1 : 2;
  oxr_array *y = oxr_new_reals(call, x->dtype, dims.rank, dims.at);
  const double *numbers = oxr_reals(call, x);
  OXR_FOR (row, y->count / count / y_parts) {
    OXR_FOR (i, length) {
      if (to_real && i > length / 2)
        self.signal[i] = conj(self.signal[length - i]);
      else
        self.signal[i] = i < given ? sample_at(numbers, row * given + i, parts) : 0;
    }
    write_spectrum(&self, inverse ? (double)length : 1, count, y_parts,
                   y->reals + row * count * y_parts);
  }
  oxr_give(call, 0, oxr_moved_axis(call, y, -2, axis));
}

static void stft(oxr_call *call) {
  const oxr_array *x = oxr_ranked(call, 0, 2, 3), *window = oxr_optional(call, 2);
  int64_t samples = x->dims[1], parts = x->rank == 2 ? 1 : parts_of(call, x),
          step = oxr_size(call, "frame_step", oxr_integer_input(call, 1, 0), 1),
          length = oxr_integer_input(call, 3, window ? window->count : samples);
  OXR_REQUIRE(call, length <= samples, "a frame of %" PRId64 " does not fit %" PRId64 " samples",
              length, samples);
  transform self = transform_of(call, length, false);
  const double *weights = oxr_real_vector(call, 2, length), *numbers = oxr_reals(call, x);
  int64_t frames = (samples - length) / step + 1,
          count = oxr_int(call, "onesided", 1) ? length / 2 + 1 : length;
  oxr_array *y = oxr_new_reals(call, x->dtype, OXR_DIMS(x->dims[0], frames, count, 2));
  OXR_FOR (frame, x->dims[0] * frames) {
    int64_t first = frame / frames * samples + frame % frames * step;
    OXR_FOR (i, length)
      self.signal[i] = sample_at(numbers, first + i, parts) * (weights ? weights[i] : 1);
    write_spectrum(&self, 1, count, 2, y->reals + frame * count * 2);
  }
  oxr_give(call, 0, y);
}

enum { HANN, HAMMING, BLACKMAN };

static void cosine_window(oxr_call *call) {
  double terms[][3] = {
      [HANN] = {0.5, 0.5}, [HAMMING] = {25.0 / 46, 21.0 / 46}, [BLACKMAN] = {0.42, 0.5, 0.08}};
  if (call->opset >= 29) {
    terms[HAMMING][0] = oxr_float(call, "alpha", 0.54F);
    terms[HAMMING][1] = oxr_float(call, "beta", 0.46F);
  }
  const double *own = terms[call->op->variant];
  oxr_array *y = oxr_new_reals(call, oxr_type_attribute(call, "output_datatype", OXR_FLOAT32),
                               OXR_DIMS(oxr_integer_input(call, 0, 0)));
  double period = (double)(y->count - !oxr_int(call, "periodic", 1));
  OXR_FOR (i, y->count) {
    double angle = 2 * M_PI * (double)i / period;
    y->reals[i] = own[0] - own[1] * cos(angle) + own[2] * cos(2 * angle);
  }
  oxr_give(call, 0, y);
}

static double mel_of(double hertz) { return 2595 * log10(1 + hertz / 700); }

static void mel_weight_matrix(oxr_call *call) {
  int64_t bands = oxr_size(call, "num_mel_bins", oxr_integer_input(call, 0, 0), 0),
          length = oxr_size(call, "dft_length", oxr_integer_input(call, 1, 0), 0);
  double rate = oxr_real_input(call, 2, 0), low = mel_of(oxr_real_input(call, 3, 0)),
         step = (mel_of(oxr_real_input(call, 4, 0)) - low) / (double)(bands + 2);
  oxr_array *y = oxr_new_reals(call, oxr_type_attribute(call, "output_datatype", OXR_FLOAT32),
                               OXR_DIMS(length / 2 + 1, bands));
  OXR_FOR (band, bands) {
    double corners[3];
    OXR_FOR (i, 3) {
      double hertz = 700 * (pow(10, (low + step * (double)(band + i)) / 2595) - 1);
      corners[i] = floor((double)(length + 1) * hertz / rate);
    }
    OXR_FOR (bin, y->dims[0]) {
      double at = (double)bin, foot = corners[at < corners[1] ? 0 : 2];
      if (at >= corners[0] && at <= corners[2])
        y->reals[bin * bands + band] = at == corners[1] ? 1 : (at - foot) / (corners[1] - foot);
    }
  }
  oxr_give(call, 0, y);
}

const oxr_operator oxr_signal_rows[] = {{"BlackmanWindow", cosine_window, 1, BLACKMAN},
                                        {"DFT", dft, 1},
                                        {"HammingWindow", cosine_window, 1, HAMMING},
                                        {"HannWindow", cosine_window, 1, HANN},
                                        {"MelWeightMatrix", mel_weight_matrix, 5},
                                        {"STFT", stft, 2},
                                        {0}};
