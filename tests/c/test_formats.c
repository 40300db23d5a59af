/* The parsers, on files that the library wrote and on damaged copies of them. */
#include "format/json.h"
#include "format/npy.h"
#include "format/safetensors.h"
#include "os/file.h"
#include "os/process.h"
#include "testing.h"

#include <stdlib.h>

typedef oxr_status (*parser)(oxr_arena *, oxr_storage *, oxr_tensor_set *, oxr_error *);

static oxr_status read_safetensors(oxr_arena *arena, oxr_storage *storage, oxr_tensor_set *set,
                                   oxr_error *error) {
  return oxr_is_safetensors(oxr_storage_span(storage))
             ? oxr_safetensors_read(arena, storage, set, error)
             : OXR_INVALID;
}

static oxr_status read_npy(oxr_arena *arena, oxr_storage *storage, oxr_tensor_set *set,
                           oxr_error *error) {
  const oxr_tensor *tensor;
  OXR_TRY(oxr_npy_read(arena, storage, oxr_storage_span(storage), &tensor, error));
  return oxr_tensor_set_add(set, "x", tensor, error);
}

/* From a heap copy of exactly that size, so that the sanitizer sees a read past the end. */
static bool reads_back(parser read, const oxr_storage *file, size_t size, uint64_t damage,
                       const oxr_tensor *original) {
  oxr_arena arena = {0};
  oxr_error error;
  oxr_tensor_set *set;
  oxr_storage *copy = oxr_storage_new(size);
  memcpy(copy->data, file->data, size);
  for (uint64_t i = 0; i < damage % 4; i++)
    copy->data[oxr_mix(damage, i) % size] = (uint8_t)oxr_mix(~damage, i);
  assert_ok(oxr_tensor_set_in(&arena, &set));
  oxr_status status = read(&arena, copy, set, &error);
  assert_true(status == OXR_OK || oxr_is_refusal(status));
  bool same = !status && set->entries.count == 1 &&
              oxr_tensor_identical(set->entries.items[0].tensor, original);
  oxr_storage_release(copy);
  oxr_arena_free(&arena);
  return same;
}

TEST(damaged_tensor_files_are_refused_or_read_within_bounds) {
  const struct {
    const char *ending;
    parser read;
  } formats[] = {{"npy", read_npy}, {"npz", oxr_npz_read}, {"safetensors", read_safetensors}};
  oxr_arena arena = {0};
  oxr_error error;
  oxr_tensor_set *set;
  oxr_tensor *tensor = oxr_tensor_new(OXR_INT16, (oxr_shape){2, (int64_t[]){2, 3}});
  oxr_encode(OXR_INT16, tensor->data, 0, 6, (double[]){1, -2, 3, 4, 5, 600});
  assert_ok(oxr_tensor_keep(&arena, tensor));
  assert_ok(oxr_tensor_set_in(&arena, &set));
  assert_ok(oxr_tensor_set_add(set, "x", tensor, &error));
  for (size_t i = 0; i < OXR_COUNT(formats); i++) {
    const char *path = oxr_format(&arena, "formats-%d.%s", oxr_os_process_id(), formats[i].ending);
    oxr_storage *file;
    assert_ok(oxr_tensor_set_save(set, path, &error));
    assert_ok(oxr_storage_map_in(&arena, path, &file, &error));
    oxr_os_remove_file(path);
    assert_true(reads_back(formats[i].read, file, file->size, 0, tensor));
    for (size_t size = 1; size < file->size; size++)
      assert_false(reads_back(formats[i].read, file, size, 0, tensor));
    for (uint64_t damage = 1; damage < 5000; damage++)
      reads_back(formats[i].read, file, file->size, damage, tensor);
  }
  oxr_arena_free(&arena);
}

static oxr_status read_json(oxr_arena *arena, const char *text, oxr_json *root) {
  oxr_error error;
  return oxr_json_read(arena, (oxr_span){(const uint8_t *)text, strlen(text)}, root, &error);
}

TEST(json_takes_what_python_writes_and_nothing_unfinished) {
  oxr_arena arena = {0};
  oxr_json root;
  assert_ok(read_json(
      &arena, " {\"a\\n\\u00e9\\ud83d\\ude00\": [NaN, -Infinity, 1e-3, null], \"b\": {}} ", &root));
  const oxr_json *list = oxr_json_member(&root, "a\n\xc3\xa9\xf0\x9f\x98\x80");
  assert_int_equal(list->children.count, 4);
  assert_int_equal(list->children.items[1].kind, OXR_JSON_NUMBER);
  static const char *const invalid[] = {
      "", "{", "[1,]", "{\"a\" 1}", "\"\\u12\"", "\"\\ud83d\"", "nul", "1 2", "\"a"};
  for (size_t i = 0; i < OXR_COUNT(invalid); i++)
    assert_int_equal(read_json(&arena, invalid[i], &root), OXR_INVALID);
  char deep[100000] = {0};
  memset(deep, '[', sizeof deep - 1);
  assert_int_equal(read_json(&arena, deep, &root), OXR_LIMIT);
  oxr_arena_free(&arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(damaged_tensor_files_are_refused_or_read_within_bounds),
      cmocka_unit_test(json_takes_what_python_writes_and_nothing_unfinished),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
