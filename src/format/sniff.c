#include "format/sniff.h"

#include "base/text.h"

bool oxr_starts_with(oxr_span bytes, const char *prefix) {
  return bytes.size >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

static bool near_start(oxr_span bytes, const char *word) {
  return oxr_bytes_contain(bytes.data, OXR_MIN(bytes.size, 512), word);
}

const char *oxr_sniff_mistake(oxr_span bytes) {
  if (!bytes.size) return "the file is empty; download or write it again";
  bool zip = oxr_starts_with(bytes, "PK\3\4");
  if ((zip && (near_start(bytes, "data.pkl") || near_start(bytes, "/data/") ||
               near_start(bytes, "/archive_format"))) ||
      oxr_starts_with(bytes, "\x80\x02\x8a\x0a"))
    return "this is a PyTorch archive; export a model with torch.onnx.export, and save tensors "
           "with numpy.savez";
  if (oxr_starts_with(bytes, "\x1f\x8b\x08"))
    return "the file is compressed with gzip; unpack it first";

  char head[200] = {0};
  memcpy(head, bytes.data, OXR_MIN(bytes.size, sizeof head - 1));
  const char *text = head + strspn(head, "\xef\xbb\xbf \t\r\n");
  if (strstr(text, "version https://git-lfs") == text)
    return "this is a Git LFS pointer, not the file itself; fetch it with `git lfs pull`";
  if (*text == '<' && oxr_mentions(text, "<!doctype <html <head <body <?xml"))
    return "this is a web page, not the file itself; download it again from the direct link";
  return NULL;
}
