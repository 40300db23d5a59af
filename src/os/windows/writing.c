#include "os/writing.h"

#include "os/windows/system.h"

#include <fcntl.h>
#include <io.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <wchar.h>

static HANDLE handle_of(FILE *file) {
  return oxr_os_unwrap((oxr_os_handle)_get_osfhandle(_fileno(file)));
}

/* Takes over `handle`, which is NULL if opening has failed. */
static oxr_os_error make_stream(HANDLE handle, int flags, FILE **file) {
  *file = NULL;
  if (!handle) return oxr_os_last_error();
  int descriptor = _open_osfhandle((intptr_t)handle, flags | _O_WRONLY | _O_NOINHERIT);
  if (descriptor >= 0 && (*file = _fdopen(descriptor, flags & _O_APPEND ? "ab" : "wb"))) return 0;
  if (descriptor >= 0)
    _close(descriptor);
  else
    CloseHandle(handle);
  return EMFILE;
}

/* Some file systems do not grant the right to set permissions. */
static HANDLE create(const char *path) {
  HANDLE file = oxr_os_open(path, GENERIC_WRITE | DELETE | WRITE_DAC, CREATE_NEW, 0);
  if (file || GetLastError() != ERROR_ACCESS_DENIED) return file;
  return oxr_os_open(path, GENERIC_WRITE | DELETE, CREATE_NEW, 0);
}

/* Unlike the flag of CreateFile, this mark can be taken back. */
static bool mark_for_removal(HANDLE file, bool removed) {
  FILE_DISPOSITION_INFO mark = {removed};
  return SetFileInformationByHandle(file, FileDispositionInfo, &mark, sizeof mark);
}

FILE *oxr_os_create_nameless(const char *path) {
  static atomic_uint serial;
  char name[OXR_OS_PATH_SIZE];
  if (snprintf(name, sizeof name, "%s.%lu-%u.new", path, GetCurrentProcessId(), serial++) >=
      OXR_OS_PATH_SIZE)
    return NULL;
  FILE *file;
  if (make_stream(create(name), 0, &file)) return NULL;
  if (mark_for_removal(handle_of(file), true)) return file;
  (void)fclose(file);
  oxr_os_remove_file(name);
  return NULL;
}

oxr_os_error oxr_os_give_name(FILE *file, const char *path) {
  union {
    FILE_RENAME_INFO request;
    char room[sizeof(FILE_RENAME_INFO) + sizeof(oxr_os_wide_path)];
  } name = {.room = {0}};
  oxr_os_wide_path wide;
  if (!oxr_os_widen_path(path, &wide)) return oxr_os_last_error();
  name.request.FileNameLength = (DWORD)(wcslen(wide.text) * sizeof(wchar_t));
  memcpy(name.room + offsetof(FILE_RENAME_INFO, FileName), wide.text, name.request.FileNameLength);
  HANDLE handle = handle_of(file);
  if (mark_for_removal(handle, false) &&
      SetFileInformationByHandle(handle, FileRenameInfo, &name, sizeof name))
    return 0;
  oxr_os_error failure = oxr_os_last_error();
  mark_for_removal(handle, true);
  return failure;
}

oxr_os_error oxr_os_create(const char *path, FILE **file) {
  return make_stream(create(path), 0, file);
}

oxr_os_error oxr_os_open_to_append(const char *path, FILE **file) {
  return make_stream(oxr_os_open(path, GENERIC_WRITE, OPEN_ALWAYS, 0), _O_APPEND, file);
}

/* Only a list that is protected is the file's own. Any other comes from the folder, as the new
 * file's does. */
void oxr_os_copy_permissions(FILE *file, const char *path) {
  enum { LARGEST_DESCRIPTOR = 64 << 10 };
  oxr_os_wide_path wide;
  DWORD size, revision;
  SECURITY_DESCRIPTOR_CONTROL control;
  void *rights = malloc(LARGEST_DESCRIPTOR);
  if (rights && oxr_os_widen_path(path, &wide) &&
      GetFileSecurityW(wide.text, DACL_SECURITY_INFORMATION, rights, LARGEST_DESCRIPTOR, &size) &&
      GetSecurityDescriptorControl(rights, &control, &revision) && control & SE_DACL_PROTECTED)
    SetKernelObjectSecurity(handle_of(file), DACL_SECURITY_INFORMATION, rights);
  free(rights);
}

oxr_os_error oxr_os_copy_contents(FILE *file, const char *path) {
  enum { PART = 1 << 20 };
  oxr_os_handle source;
  oxr_os_error failure = oxr_os_open_to_read(path, &source);
  if (failure) return failure;
  char *part = malloc(PART);
  if (!part) failure = ENOMEM;
  for (size_t size = 1; !failure && size;) {
    failure = oxr_os_read(source, part, PART, &size);
    if (!failure && fwrite(part, 1, size, file) != size) failure = errno;
  }
  free(part);
  oxr_os_close(source);
  return failure;
}

oxr_os_error oxr_os_sync(FILE *file) {
  if (fflush(file)) return errno;
  return FlushFileBuffers(handle_of(file)) ? 0 : oxr_os_last_error();
}
