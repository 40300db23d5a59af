#include "os/error.h"

bool oxr_os_is_shortage(oxr_os_error error) {
  return error == ENOMEM || error == ENOSPC || error == EDQUOT || error == EFBIG ||
         error == EMFILE || error == ENFILE;
}
