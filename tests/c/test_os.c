/* The promises of src/os/, on whichever system this runs. The program is its own child. */
#include "base/output.h"
#include "base/paths.h"
#include "base/scratch.h"
#include "base/storage.h"
#include "base/text.h"
#include "os/channel.h"
#include "os/child.h"
#include "os/clock.h"
#include "os/console.h"
#include "os/folder.h"
#include "os/library.h"
#include "os/locale.h"
#include "os/process.h"
#include "os/shared_memory.h"
#include "testing.h"

#include <math.h>
#include <stdlib.h>

enum { OUT_OF_MEMORY = 75, SHARED = 1 << 30, TOUCHED = 40 << 20 };

static oxr_arena arena;
static oxr_error error;

static const char *own_path(void) {
  return oxr_format(&arena, "%s/" OXR_OS_PROGRAM("test_os"), oxr_os_own_folder());
}

static const char *new_folder(void) {
  const char *folder;
  assert_ok(oxr_scratch_in(&arena, &folder, &error));
  return folder;
}

static void write_file(const char *path, const char *text) {
  oxr_output *output;
  assert_ok(oxr_output_open(&arena, path, &output, &error));
  oxr_output_write(output, text, strlen(text));
  assert_ok(oxr_output_commit(output, &error));
}

static size_t count_names(const char *folder) {
  oxr_names paths;
  assert_ok(oxr_list_folder(&arena, folder, &paths, &error));
  return paths.count;
}

static _Noreturn void act_as_child(const char *const *words) {
  oxr_os_handle channel = oxr_os_parent_channel();
  char path[OXR_OS_PATH_SIZE] = "";
  if (oxr_equal(*words, "echo")) {
    while (*++words) oxr_os_send(channel, *words, strlen(*words) + 1);
  } else if (oxr_equal(*words, "share")) {
    oxr_os_shared_memory memory;
    if (oxr_os_open_shared_memory(oxr_os_parent_memory(), &memory) || memory.size != SHARED ||
        !oxr_os_prepare_shared_pages(&memory, TOUCHED + 1))
      _Exit(1);
    memory.data[TOUCHED] = memory.data[0] + 1;
  } else if (oxr_equal(*words, "litter")) {
    oxr_os_set_environment("TMPDIR", words[2]);
    const char *folder = new_folder();
    oxr_output *unfinished;
    write_file(oxr_format(&arena, "%s/file", folder), "text");
    if (oxr_output_open(&arena, words[1], &unfinished, &error)) _Exit(1);
    (void)snprintf(path, sizeof path, "%s", folder);
    oxr_os_send(channel, path, sizeof path);
    oxr_os_receive(channel, path, 1);
  } else if (oxr_equal(*words, "abort")) {
    oxr_os_forget_failures();
    abort();
  }
  _Exit(3);
}

static void start(oxr_os_child *child, const char *const *line, oxr_os_handle memory) {
  *child = (oxr_os_child){0};
  assert_int_equal(oxr_os_start_child(child, line, memory), 0);
}

static oxr_os_ending await_end(oxr_os_child *child) {
  assert_false(oxr_os_receive(child->channel, &(char){0}, 1));
  return oxr_os_stop_child(child, true);
}

TEST(a_child_gets_its_words_as_they_are) {
  const char *const line[] = {own_path(),
                              "echo",
                              "",
                              "a b",
                              "\"q\"",
                              "a\\",
                              "\\\\\"x\\ y\\\\",
                              "%PATH% *",
                              "1\n2",
                              "\xe6\xa8\xa1 \xf0\x9f\x99\x82",
                              NULL};
  oxr_os_child child;
  start(&child, line, -1);
  for (const char *const *word = line + 2; *word; word++) {
    char heard[32] = "";
    assert_true(oxr_os_receive(child.channel, heard, strlen(*word) + 1));
    assert_string_equal(heard, *word);
  }
  oxr_os_ending ending = await_end(&child);
  assert_true(ending.kind == OXR_OS_EXITED && ending.code == 3);
}

TEST(a_child_shares_memory) {
  oxr_os_shared_memory memory;
  oxr_os_child child;
  assert_int_equal(oxr_os_create_shared_memory(SHARED, &memory), 0);
  assert_true(oxr_os_prepare_shared_pages(&memory, 1));
  memory.data[0] = 41;
  start(&child, (const char *[]){own_path(), "share", NULL}, memory.handle);
  assert_int_equal(await_end(&child).code, 3);
  assert_true(oxr_os_prepare_shared_pages(&memory, TOUCHED + 1));
  assert_int_equal(memory.data[TOUCHED], 42);
  assert_false(oxr_os_prepare_shared_pages(&memory, SHARED + 1));
  oxr_os_unmap_shared_memory(&memory);
  oxr_os_close(memory.handle);
}

TEST(a_crash_is_told_from_an_exit) {
  oxr_os_child child;
  start(&child, (const char *[]){own_path(), "abort", NULL}, -1);
  oxr_os_ending ending = await_end(&child);
  assert_int_equal(ending.kind, OXR_OS_CRASHED);
  assert_true(oxr_starts_any_case(ending.description, "abort"));
}

TEST(a_sudden_end_leaves_no_folder_and_no_part_of_a_file) {
  const char *outputs = new_folder();
  const char *parent = oxr_format(&arena, "%s/a & (b) %%SystemRoot%% $0 ^!", new_folder());
  assert_ok(oxr_make_folder(&arena, parent, &error));
  char folder[OXR_OS_PATH_SIZE];
  oxr_os_child child;
  start(&child,
        (const char *[]){own_path(), "litter", oxr_format(&arena, "%s/out", outputs), parent, NULL},
        -1);
  assert_true(oxr_os_receive(child.channel, folder, sizeof folder));
  assert_false(oxr_os_wait_to_receive(child.channel, 20));
  assert_int_equal(count_names(parent), 1);
  assert_int_equal(count_names(folder), 1);
  /* The child then ends without cleaning up. On Windows, stopping it would stop its guard too. */
  assert_true(oxr_os_send(child.channel, "", 1));
  for (int i = 0; i < 3000 && oxr_os_exists(folder); i++) oxr_os_sleep(10000000);
  assert_false(oxr_os_exists(folder));
  oxr_os_stop_child(&child, true);
#ifndef __APPLE__
  assert_int_equal(count_names(outputs), 0);
#endif
}

TEST(a_mapped_file_can_be_replaced_and_removed) {
  const char *folder = new_folder(), *path = oxr_format(&arena, "%s/\xd1\x84 1", folder);
  oxr_storage *first, *second;
  write_file(path, "old");
  assert_ok(oxr_storage_map(path, &first, &error));
  write_file(path, "new");
  assert_ok(oxr_storage_map(path, &second, &error));
  assert_true(oxr_storage_on_disk(second) && !oxr_storage_on_disk(first));
  oxr_os_remove_file(path);
  assert_false(oxr_os_exists(path));
  assert_memory_equal(first->data, "old", 3);
  assert_memory_equal(second->data, "new", 3);
  oxr_storage_release(first);
  oxr_storage_release(second);
  assert_int_equal(count_names(folder), 0);
}

TEST(a_new_name_never_replaces_a_file) {
  const char *folder = new_folder(), *a = oxr_format(&arena, "%s/a", folder),
             *b = oxr_format(&arena, "%s/b", folder);
  write_file(a, "a");
  write_file(b, "b");
  assert_int_equal(oxr_os_rename_as_new(a, b), EEXIST);
  assert_int_equal(oxr_make_folder(&arena, a, &error), OXR_IO);
}

TEST(a_folder_has_one_lock) {
  const char *path = new_folder();
  oxr_os_folder *first, *second;
  assert_int_equal(oxr_os_open_folder(path, &first), 0);
  assert_int_equal(oxr_os_open_folder(path, &second), 0);
  assert_int_equal(oxr_os_try_lock_folder(first), 0);
  assert_int_equal(oxr_os_try_lock_folder(second), EWOULDBLOCK);
  oxr_os_close_folder(first);
  assert_int_equal(oxr_os_try_lock_folder(second), 0);
  oxr_os_close_folder(second);
}

TEST(paths_are_cut_as_the_system_cuts_them) {
  static const struct {
    const char *path;
    size_t root, folder;
  } CASES[] = {{"", 0, 0},
               {"a", 0, 0},
               {"a/b", 0, 2},
               {"/a/b/", 1, 5},
#ifdef _WIN32
               {"a\\b", 0, 2},
               {"C:a", 2, 2},
               {"C:\\a\\b", 3, 5},
               {"\\\\host\\share\\a", 13, 13},
               {"\\\\?\\C:\\a", 7, 7}
#else
               {"a\\b", 0, 0}, {"C:a", 0, 0}
#endif
  };
  for (size_t i = 0; i < OXR_COUNT(CASES); i++) {
    assert_int_equal(oxr_os_root_length(CASES[i].path), CASES[i].root);
    assert_int_equal(oxr_os_folder_length(CASES[i].path), CASES[i].folder);
  }
}

TEST(numbers_and_letters_are_spelled_alike) {
  assert_string_equal(
      oxr_format(&arena, "%g %g %.0f %.1e %zu", NAN, -INFINITY, 2.5, 1e-7, SIZE_MAX),
      "nan -inf 2 1.0e-07 18446744073709551615");
  oxr_os_locale *locale = oxr_os_new_utf8_locale();
  assert_int_equal(oxr_os_to_upper(locale, 0x444), 0x424);
  assert_int_equal(oxr_os_to_lower(locale, 'I'), 'i');
  assert_int_equal(oxr_os_to_lower(locale, 0x1F642), 0x1F642);
  oxr_os_free_locale(locale);
}

int main(int count, char **arguments) {
  const char *const *words = oxr_os_start_command(count, arguments);
  if (*words && oxr_os_become_child(OUT_OF_MEMORY)) act_as_child(words);
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_child_gets_its_words_as_they_are),
      cmocka_unit_test(a_child_shares_memory),
      cmocka_unit_test(a_crash_is_told_from_an_exit),
      cmocka_unit_test(a_sudden_end_leaves_no_folder_and_no_part_of_a_file),
      cmocka_unit_test(a_mapped_file_can_be_replaced_and_removed),
      cmocka_unit_test(a_new_name_never_replaces_a_file),
      cmocka_unit_test(a_folder_has_one_lock),
      cmocka_unit_test(paths_are_cut_as_the_system_cuts_them),
      cmocka_unit_test(numbers_and_letters_are_spelled_alike)};
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  oxr_arena_free(&arena);
  return failures;
}
