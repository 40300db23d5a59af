#include "base/sources.h"

#include "base/paths.h"
#include "os/file.h"

oxr_status oxr_add_source(oxr_arena *arena, oxr_sources *sources, const char *path,
                          const char *role) {
  oxr_source source = {oxr_absolute_path(arena, path), oxr_format(arena, "%s", role)};
  OXR_NEED(source.path && source.role);
  OXR_PUSH(arena, *sources, source);
  return OXR_OK;
}

oxr_status oxr_add_sources(oxr_arena *arena, oxr_sources *sources, const oxr_sources *more) {
  OXR_EACH (source, *more) OXR_TRY(oxr_add_source(arena, sources, source->path, source->role));
  return OXR_OK;
}

oxr_status oxr_spare_sources(const oxr_sources *sources, const char *path, oxr_error *error) {
  if (!oxr_os_exists(path)) return OXR_OK;
  OXR_EACH (source, *sources)
    if (oxr_same_file(source->path, path))
      return OXR_FAIL(error, OXR_INVALID, "%s: this would overwrite %s; choose another name", path,
                      source->role);
  return OXR_OK;
}
