/* The functions that the table of rewrites names. Each is an oxr_rewrite's `write` or `finish`. */
#pragma once

#include "rewrite/edit.h"

/* The opsets from which Softmax and its like no longer flatten the axes from `axis` on, and from
 * which the scales are Resize's third input. */
enum { OXR_SOFTMAX_OF_ONE_AXIS = 13, OXR_RESIZE_WITH_ROI = 11 };

typedef const char *oxr_form(oxr_rewriter *self);
typedef oxr_status oxr_finishing(oxr_rewriter *self, oxr_model_proto *proto, bool *applies);

/* formulas.c */
oxr_form oxr_write_formula;
/* The rows that have one, and then an empty row. */
extern const oxr_rewrite oxr_formulas[];

/* arithmetic.c */
oxr_form oxr_swap_operands, oxr_invert_constant, oxr_broadcast_constant, oxr_fold_constants,
    oxr_multiply_out;
enum { OXR_BY_IDENTITY, OXR_BY_RESHAPE, OXR_BY_MAX, OXR_BY_NEGATIONS };
oxr_form oxr_add_barrier;

/* types.c; the variant is the wider type */
oxr_form oxr_widen, oxr_widen_float16;

/* quantizers.c */
oxr_form oxr_write_quantizer;

/* windows.c */
oxr_form oxr_spell_pads, oxr_pad_first, oxr_max_pool_by_slices, oxr_pad_by_slices;

/* linear_maps.c */
oxr_form oxr_resize_by_weights, oxr_dft_by_matrix, oxr_stft_by_convolution;

/* attention.c */
oxr_form oxr_write_attention, oxr_write_rotation;

/* layouts.c */
oxr_form oxr_count_axis_from_front, oxr_work_on_last_axis, oxr_resize_last_axes, oxr_put_time_first,
    oxr_run_forward;

/* indices.c */
oxr_form oxr_make_indices_positive, oxr_one_hot_by_comparing, oxr_compress_by_gathering;

/* einsum.c */
oxr_form oxr_einsum_by_products;

/* trees.c */
oxr_form oxr_transform_afterwards, oxr_test_equality_only;

/* versions.c; the variant is the opset, or 0 to keep it */
oxr_form oxr_move_to_opset;
oxr_finishing oxr_set_versions;

/* declarations.c */
oxr_finishing oxr_correct_declarations, oxr_tidy_file;

/* mistakes.c */
oxr_form oxr_retype_cast, oxr_switch_dropout_off, oxr_name_squeezed_axes, oxr_thaw_shape;
