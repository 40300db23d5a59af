/* The part of PCRE2's 8-bit API that is used, all of which version 10.32 has. Most systems have the
 * library but not its header. A test checks each declaration against the real header. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define PCRE2_AUTO_CALLOUT 0x4U
#define PCRE2_DOLLAR_ENDONLY 0x10U
#define PCRE2_NO_AUTO_CAPTURE 0x2000U
#define PCRE2_NO_AUTO_POSSESS 0x4000U
#define PCRE2_NO_START_OPTIMIZE 0x10000U
#define PCRE2_UCP 0x20000U
#define PCRE2_UTF 0x80000U
#define PCRE2_NEVER_BACKSLASH_C 0x100000U
#define PCRE2_NO_UTF_CHECK 0x40000000U
#define PCRE2_ANCHORED 0x80000000U

#define PCRE2_NEWLINE_LF 2

#define PCRE2_ERROR_HEAP_FAILED 121
#define PCRE2_ERROR_NOMATCH (-1)
#define PCRE2_ERROR_MATCHLIMIT (-47)
#define PCRE2_ERROR_NOMEMORY (-48)

typedef struct pcre2_real_general_context_8 pcre2_general_context_8;
typedef struct pcre2_real_compile_context_8 pcre2_compile_context_8;
typedef struct pcre2_real_match_context_8 pcre2_match_context_8;
typedef struct pcre2_real_match_data_8 pcre2_match_data_8;
typedef struct pcre2_real_code_8 pcre2_code_8;

/* Only the first members. */
typedef struct pcre2_callout_block_8 {
  uint32_t version;
  uint32_t callout_number;
  uint32_t capture_top;
  uint32_t capture_last;
  size_t *offset_vector;
  const uint8_t *mark;
  const uint8_t *subject;
  size_t subject_length;
  size_t start_match;
  size_t current_position;
  size_t pattern_position;
} pcre2_callout_block_8;

pcre2_general_context_8 *pcre2_general_context_create_8(void *(*allocate)(size_t, void *),
                                                        void (*release)(void *, void *),
                                                        void *context);
void pcre2_general_context_free_8(pcre2_general_context_8 *memory);

pcre2_compile_context_8 *pcre2_compile_context_create_8(pcre2_general_context_8 *memory);
void pcre2_compile_context_free_8(pcre2_compile_context_8 *settings);
int pcre2_set_newline_8(pcre2_compile_context_8 *settings, uint32_t newline);

pcre2_match_context_8 *pcre2_match_context_create_8(pcre2_general_context_8 *memory);
void pcre2_match_context_free_8(pcre2_match_context_8 *settings);
int pcre2_set_match_limit_8(pcre2_match_context_8 *settings, uint32_t steps);
int pcre2_set_heap_limit_8(pcre2_match_context_8 *settings, uint32_t kibibytes);
int pcre2_set_callout_8(pcre2_match_context_8 *settings,
                        int (*callout)(pcre2_callout_block_8 *, void *), void *context);

pcre2_match_data_8 *pcre2_match_data_create_8(uint32_t pairs, pcre2_general_context_8 *memory);
void pcre2_match_data_free_8(pcre2_match_data_8 *match);

pcre2_code_8 *pcre2_compile_8(const uint8_t *pattern, size_t size, uint32_t options, int *failure,
                              size_t *failure_offset, pcre2_compile_context_8 *settings);
void pcre2_code_free_8(pcre2_code_8 *code);
int pcre2_match_8(const pcre2_code_8 *code, const uint8_t *subject, size_t size, size_t start,
                  uint32_t options, pcre2_match_data_8 *match, pcre2_match_context_8 *settings);
int pcre2_get_error_message_8(int failure, uint8_t *room, size_t size);
