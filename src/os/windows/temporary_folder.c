#define _CRT_RAND_S /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "os/temporary_folder.h"

#include "os/folder.h"
#include "os/path.h"
#include "os/process.h"
#include "os/windows/spawn.h"

#include <sddl.h>
#include <stdio.h>
#include <stdlib.h>

void oxr_os_temporary_root(char path[OXR_OS_PATH_SIZE]) {
  oxr_os_wide_path usual;
  if (oxr_os_path_in_environment("TMPDIR", path)) return;
  if (!GetTempPathW(OXR_OS_PATH_SIZE, usual.text) || !oxr_os_narrow_path(usual.text, path))
    (void)snprintf(path, OXR_OS_PATH_SIZE, ".");
  size_t length = strlen(path);
  if (length > oxr_os_root_length(path) && path[length - 1] == '/') path[length - 1] = '\0';
}

/* Starts a shell without a console, which waits for the end of its input and then removes the
 * folder. The input ends when this process dies in any way. It tries for some seconds, since a
 * worker that is being killed may still hold a file.
 *
 * The shell starts in the folder's parent, so that it reads no name but ours. It cannot start on a
 * share or in a long path, and there is then no guard. */
static void start_guard(oxr_os_temporary_folder *self, const char *parent) {
  oxr_os_wide_path place, system;
  char folder[OXR_OS_PATH_SIZE], shell[OXR_OS_PATH_SIZE + 16], command[256];
  if (!oxr_os_widen_path(parent, &place) || *place.text == L'\\' ||
      !GetSystemDirectoryW(system.text, OXR_OS_PATH_SIZE) ||
      !oxr_os_narrow_path(system.text, folder))
    return;
  const char *name = self->path + oxr_os_folder_length(self->path);
  (void)snprintf(shell, sizeof shell, "%s/cmd.exe", folder);
  (void)snprintf(
      command, sizeof command,
      "cmd /d /c set /p line= & for /l %%i in (1,1,20000) do (rd /s /q %s & if not exist %s exit)",
      name, name);
  oxr_os_launch launch = {(const char *const[]){shell, NULL}, .command = command,
                          .folder = place.text,
                          .flags = DETACHED_PROCESS | CREATE_BREAKAWAY_FROM_JOB};
  HANDLE lifeline, guard;
  if (!CreatePipe(&launch.descriptors[0], &lifeline, NULL, 0)) return;
  oxr_os_error failure = oxr_os_spawn(&launch, &guard);
  /* Another program's job may forbid leaving it. */
  launch.flags = DETACHED_PROCESS;
  if (failure == EACCES) failure = oxr_os_spawn(&launch, &guard);
  CloseHandle(launch.descriptors[0]);
  self->lifeline = oxr_os_wrap(lifeline);
  if (!failure) self->guard = oxr_os_wrap(guard);
}

/* Only the owner, the system and administrators may look inside. */
static oxr_os_error make_private_folder(const wchar_t *path) {
  SECURITY_ATTRIBUTES access = {.nLength = sizeof access};
  if (!ConvertStringSecurityDescriptorToSecurityDescriptorW(
          L"D:P(A;OICI;FA;;;OW)(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)", SDDL_REVISION_1,
          &access.lpSecurityDescriptor, NULL))
    return oxr_os_last_error();
  oxr_os_error failure = CreateDirectoryW(path, &access) ? 0 : oxr_os_last_error();
  LocalFree(access.lpSecurityDescriptor);
  return failure;
}

oxr_os_error oxr_os_make_temporary_folder(const char *parent, bool for_outputs,
                                          oxr_os_temporary_folder *self) {
  *self = (oxr_os_temporary_folder){.owner = oxr_os_process_id(), .lifeline = -1};
  oxr_os_wide_path wide;
  oxr_os_error failure = EEXIST;
  for (unsigned number; failure == EEXIST && !rand_s(&number);) {
    if (snprintf(self->path, sizeof self->path, "%s/.onnxray-%08x", parent, number) >=
        OXR_OS_PATH_SIZE)
      return ENAMETOOLONG;
    if (!oxr_os_widen_path(self->path, &wide)) return oxr_os_last_error();
    failure = for_outputs ? oxr_os_make_folder(self->path) : make_private_folder(wide.text);
  }
  if (!failure) start_guard(self, parent);
  return failure;
}

/* `path` has room for any path, and is as it was afterwards. */
static void remove_tree(char *path) {
  size_t length = strlen(path), room = OXR_OS_PATH_SIZE - length;
  oxr_os_folder *folder;
  if (oxr_os_link_kind(path) != OXR_OS_FOLDER || oxr_os_open_folder(path, &folder)) {
    HANDLE file = oxr_os_open(path, DELETE, OPEN_EXISTING,
                              FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT);
    if (file) CloseHandle(file);
    return;
  }
  for (const char *name; (name = oxr_os_next_name(folder));) {
    if ((size_t)snprintf(path + length, room, "/%s", name) < room) remove_tree(path);
    path[length] = '\0';
  }
  oxr_os_close_folder(folder);
  oxr_os_remove_folder(path);
}

void oxr_os_remove_temporary_folder(oxr_os_temporary_folder *self) {
  remove_tree(self->path);
  HANDLE guard = oxr_os_unwrap(self->guard);
  /* A file that is still mapped keeps the folder. Then the guard stays, with its lifeline, and
   * removes the folder when this process has ended. */
  bool remains = guard && oxr_os_exists(self->path);
  if (guard && !remains && TerminateProcess(guard, 0))
    oxr_os_reap(guard);
  else if (guard)
    CloseHandle(guard);
  if (self->lifeline != -1 && !remains) oxr_os_close(self->lifeline);
}
