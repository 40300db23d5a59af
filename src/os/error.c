#include "os/error.h"

bool oxr_os_is_shortage(oxr_os_error error) {
#ifdef EDQUOT
  if (error == EDQUOT) return true;
#endif
  return error == ENOMEM || error == ENOSPC || error == EFBIG || error == EMFILE || error == ENFILE;
}
