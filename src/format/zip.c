#include "format/zip.h"

#include "format/expansion.h"

#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
  LOCAL_HEADER = 0x04034b50,
  LOCAL_HEADER_SIZE = 30,
  DIRECTORY_ENTRY = 0x02014b50,
  DIRECTORY_ENTRY_SIZE = 46,
  END = 0x06054b50,
  END_SIZE = 22,
  END64 = 0x06064b50,
  END64_SIZE = 56,
  LOCATOR64 = 0x07064b50,
  LOCATOR64_SIZE = 20,
  EXTRA64 = 1,
  VERSION = 20,
  VERSION64 = 45,
  UTF8_NAMES = 0x800,
  STORED = 0,
  DEFLATED = 8,
  /* 1980-01-01, so that the same tensors give the same file. */
  FIXED_DATE = 0x21,
  /* Deflate cannot do better, so a larger claim is refused before anything is allocated. */
  BEST_DEFLATE_RATIO = 1040
};

/* Reads a little-endian number; 0 if it lies outside. */
static uint64_t number(oxr_span bytes, uint64_t at, size_t size) {
  uint64_t value = 0;
  if (at <= bytes.size && size <= bytes.size - at) memcpy(&value, bytes.data + at, size);
  return value;
}

static bool inside(oxr_span bytes, uint64_t at, uint64_t size) {
  return at <= bytes.size && size <= bytes.size - at;
}

static oxr_status damaged(oxr_error *error) {
  return OXR_FAIL(error, OXR_INVALID, "the zip archive is truncated or damaged; save it again");
}

/* Replaces each saturated 32-bit field by its value in the ZIP64 extra field. */
static void widen_fields(oxr_span extra, uint64_t *const fields[3]) {
  for (uint64_t at = 0; at + 4 <= extra.size; at += 4 + number(extra, at + 2, 2)) {
    if (number(extra, at, 2) != EXTRA64) continue;
    uint64_t next = at + 4;
    for (int i = 0; i < 3; i++) {
      if (*fields[i] != UINT32_MAX) continue;
      *fields[i] = number(extra, next, 8);
      next += 8;
    }
  }
}

oxr_status oxr_zip_list(oxr_arena *arena, oxr_span archive, oxr_zip_members *members,
                        oxr_error *error) {
  if (archive.size < END_SIZE) return damaged(error);
  uint64_t end = archive.size - END_SIZE;
  for (; number(archive, end, 4) != END; end--)
    if (!end || archive.size - end > END_SIZE + UINT16_MAX) return damaged(error);
  uint64_t count = number(archive, end + 10, 2), at = number(archive, end + 16, 4);
  if (number(archive, end - LOCATOR64_SIZE, 4) == LOCATOR64) {
    end = number(archive, end - LOCATOR64_SIZE + 8, 8);
    if (number(archive, end, 4) != END64) return damaged(error);
    count = number(archive, end + 32, 8);
    at = number(archive, end + 48, 8);
  }
  uint64_t claimed = 0;
  double inflated = 0;
  for (; count; count--) {
    uint64_t name_size = number(archive, at + 28, 2), extra_size = number(archive, at + 30, 2);
    if (number(archive, at, 4) != DIRECTORY_ENTRY ||
        !inside(archive, at, DIRECTORY_ENTRY_SIZE + name_size + extra_size))
      return damaged(error);
    if (number(archive, at + 8, 2) & 1)
      return OXR_FAIL(error, OXR_INVALID,
                      "the zip archive is encrypted; save it without a password");
    const uint8_t *name = archive.data + at + DIRECTORY_ENTRY_SIZE;
    oxr_zip_member member = {.name = oxr_copy_text(arena, name, name_size),
                             .method = number(archive, at + 10, 2),
                             .crc = number(archive, at + 16, 4),
                             .size = number(archive, at + 24, 4),
                             .offset = number(archive, at + 42, 4)};
    OXR_NEED(member.name);
    uint64_t packed_size = number(archive, at + 20, 4);
    widen_fields((oxr_span){name + name_size, extra_size},
                 (uint64_t *const[]){&member.size, &packed_size, &member.offset});
    uint64_t data = member.offset + LOCAL_HEADER_SIZE + number(archive, member.offset + 26, 2) +
                    number(archive, member.offset + 28, 2);
    if (number(archive, member.offset, 4) != LOCAL_HEADER || !inside(archive, data, packed_size))
      return damaged(error);
    claimed += data - member.offset + packed_size;
    if (claimed > archive.size)
      return OXR_FAIL(error, OXR_LIMIT,
                      "its members overlap, and pass the limit of the file's size; save it again");
    if (member.method == DEFLATED) {
      if (member.size / BEST_DEFLATE_RATIO > packed_size) return damaged(error);
      inflated += (double)member.size;
    }
    member.packed = (oxr_span){archive.data + data, packed_size};
    OXR_PUSH(arena, *members, member);
    at += DIRECTORY_ENTRY_SIZE + name_size + extra_size + number(archive, at + 32, 2);
  }
  return oxr_check_expansion(inflated, "unpacking it",
                             "save it with numpy.savez, which is read in place", error);
}

static oxr_status inflate_all(oxr_span packed, oxr_storage *plain, oxr_error *error) {
  z_stream stream = {.next_in = packed.data, .next_out = plain->data};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) return OXR_NO_MEMORY;
  int result = Z_OK;
  while (result == Z_OK) {
    stream.avail_in = (uInt)OXR_MIN(packed.size - stream.total_in, UINT32_MAX);
    stream.avail_out = (uInt)OXR_MIN(plain->size - stream.total_out, UINT32_MAX);
    result = inflate(&stream, Z_NO_FLUSH);
  }
  bool whole = result == Z_STREAM_END && stream.total_out == plain->size;
  inflateEnd(&stream);
  return whole ? OXR_OK : damaged(error);
}

oxr_status oxr_zip_extract(oxr_arena *arena, const oxr_zip_member *member, oxr_storage **storage,
                           oxr_span *bytes, oxr_error *error) {
  *bytes = member->packed;
  if (member->method == DEFLATED) {
    OXR_NEED(*storage = oxr_storage_new(member->size));
    OXR_TRY(oxr_defer(arena, oxr_storage_release, *storage));
    OXR_TRY(inflate_all(member->packed, *storage, error));
    *bytes = oxr_storage_span(*storage);
  } else if (member->method != STORED) {
    return OXR_FAIL(error, OXR_INVALID,
                    "its compression is not deflate; save it with numpy.savez_compressed");
  }
  return crc32_z(0, bytes->data, bytes->size) == member->crc ? OXR_OK : damaged(error);
}

static void put(oxr_output *output, uint64_t value, size_t size) {
  oxr_output_write(output, &value, size);
}

/* Whether the member needs ZIP64. It is written only then, since some spreadsheets cannot read
 * it. */
static bool is_large(const oxr_zip_member *member) {
  return member->size >= UINT32_MAX || member->offset >= UINT32_MAX;
}

/* Writes the fields that a local header and a directory entry share. */
static void put_shared_fields(oxr_output *output, const oxr_zip_member *member, size_t extra_size) {
  put(output, is_large(member) ? VERSION64 : VERSION, 2);
  put(output, UTF8_NAMES, 2);
  put(output, STORED, 2);
  put(output, (uint32_t)FIXED_DATE << 16, 4);
  put(output, member->crc, 4);
  put(output, is_large(member) ? UINT64_MAX : member->size << 32 | member->size, 8);
  put(output, strlen(member->name), 2);
  put(output, is_large(member) ? 4 + extra_size : 0, 2);
}

static void put_name_and_extra(oxr_output *output, const oxr_zip_member *member,
                               size_t extra_size) {
  const uint64_t extra[] = {member->size, member->size, member->offset};
  oxr_output_write(output, member->name, strlen(member->name));
  if (!is_large(member)) return;
  put(output, EXTRA64, 2);
  put(output, extra_size, 2);
  oxr_output_write(output, extra, extra_size);
}

oxr_status oxr_zip_add(oxr_arena *arena, oxr_output *output, oxr_zip_members *members, char *name,
                       const oxr_span *parts, size_t part_count, oxr_error *error) {
  if (strlen(name) > UINT16_MAX)
    return OXR_FAIL(error, OXR_INVALID, "a name is too long for a zip archive; write .safetensors");
  oxr_zip_member member = {.name = name, .offset = output->size};
  for (size_t i = 0; i < part_count; i++) {
    if (parts[i].size) member.crc = crc32_z(member.crc, parts[i].data, parts[i].size);
    member.size += parts[i].size;
  }
  OXR_PUSH(arena, *members, member);
  put(output, LOCAL_HEADER, 4);
  put_shared_fields(output, &member, 16);
  put_name_and_extra(output, &member, 16);
  for (size_t i = 0; i < part_count; i++) oxr_output_write(output, parts[i].data, parts[i].size);
  return OXR_OK;
}

void oxr_zip_finish(oxr_output *output, const oxr_zip_members *members) {
  uint64_t directory = output->size;
  OXR_EACH (member, *members) {
    put(output, DIRECTORY_ENTRY, 4);
    put(output, VERSION64, 2);
    put_shared_fields(output, member, 24);
    put(output, 0, 6); /* the comment's length, the disk and the internal attributes */
    put(output, 0, 4); /* the external attributes */
    put(output, is_large(member) ? UINT32_MAX : member->offset, 4);
    put_name_and_extra(output, member, 24);
  }
  uint64_t end = output->size;
  bool large = members->count >= UINT16_MAX || end >= UINT32_MAX;
  if (large) {
    put(output, END64, 4);
    put(output, END64_SIZE - 12, 8);
    put(output, VERSION64 << 16 | VERSION64, 4);
    const uint64_t totals[] = {0, members->count, members->count, end - directory, directory};
    oxr_output_write(output, totals, sizeof totals);
    put(output, LOCATOR64, 8);
    put(output, end, 8);
    put(output, 1, 4); /* the number of disks */
  }
  put(output, END, 8);
  put(output, large ? UINT32_MAX : members->count << 16 | members->count, 4);
  put(output, large ? UINT64_MAX : directory << 32 | (end - directory), 8);
  put(output, 0, 2);
}
