/* Reading and writing sets of tensors, in whichever format a file is. */
#include "format/npy.h"
#include "format/safetensors.h"
#include "format/sniff.h"
#include "model/model.h"
#include "os/file.h"
#include "tensor/maps.h"

static oxr_status read_tensor_proto(oxr_arena *arena, oxr_storage *storage, oxr_tensor_set *set,
                                    oxr_error *error) {
  oxr_initializer proto = {0};
  oxr_status status =
      oxr_message_read(arena, &oxr_initializer_schema, oxr_storage_span(storage), &proto, error);
  if (status == OXR_NO_MEMORY) return status;
  oxr_tensor *tensor;
  if (status || proto.is_external || (status = oxr_inline_tensor(&proto, storage, &tensor, error)))
    return status == OXR_NO_MEMORY ? status
                                   : OXR_FAIL(error, OXR_INVALID,
                                              "this is not a whole npz, npy, safetensors or "
                                              "TensorProto file; save the inputs with numpy.savez");
  OXR_TRY(oxr_tensor_keep(arena, tensor));
  return oxr_tensor_set_add(set, proto.name ? proto.name : "", tensor, error);
}

static oxr_status read_any_format(oxr_arena *arena, oxr_storage *storage, oxr_tensor_set *set,
                                  oxr_error *error) {
  oxr_span bytes = oxr_storage_span(storage);
  if (oxr_is_safetensors(bytes)) return oxr_safetensors_read(arena, storage, set, error);
  const char *mistake = oxr_sniff_mistake(bytes);
  /* An .npz may well hold a tensor named "/data/x". */
  bool arrays = oxr_bytes_contain(bytes.data, OXR_MIN(bytes.size, 512), ".npy");
  if (mistake && !arrays) return OXR_FAIL(error, OXR_INVALID, "%s", mistake);
  if (oxr_starts_with(bytes, "PK")) return oxr_npz_read(arena, storage, set, error);
  if (!oxr_starts_with(bytes, "\x93NUMPY")) return read_tensor_proto(arena, storage, set, error);
  const oxr_tensor *tensor;
  OXR_TRY(oxr_npy_read(arena, storage, bytes, &tensor, error));
  return oxr_tensor_set_add(set, "", tensor, error);
}

static oxr_status read_file(oxr_arena *arena, const char *path, oxr_tensor_set *set,
                            oxr_error *error) {
  oxr_storage *storage;
  OXR_TRY(oxr_storage_map_in(arena, path, &storage, error));
  oxr_status status = read_any_format(arena, storage, set, error);
  OXR_TRY(oxr_storage_verify(storage, error));
  return status ? status : oxr_add_source(&set->arena, &set->files, path, "the inputs");
}

static oxr_status read_test_folder(oxr_arena *arena, const char *folder, const char *role,
                                   oxr_tensor_set *set, oxr_error *error) {
  const char *inner = oxr_format(arena, "%s/test_data_set_0", folder);
  OXR_NEED(inner);
  for (size_t index = 0;; index++) {
    const char *path =
        oxr_format(arena, "%s/%s_%zu.pb", oxr_os_path_kind(inner) == OXR_OS_FOLDER ? inner : folder,
                   role, index);
    OXR_NEED(path);
    if (oxr_os_path_kind(path) != OXR_OS_PLAIN_FILE)
      return index ? OXR_OK
                   : OXR_FAIL(error, OXR_INVALID,
                              "the folder has no %s_0.pb; name an ONNX test folder or a file of "
                              "tensors",
                              role);
    OXR_TRY(oxr_blame(read_file(arena, path, set, error), error, path + strlen(folder) + 1));
  }
}

static oxr_status load(oxr_arena *arena, oxr_tensor_set *set, const char *path, const char *name,
                       bool of_outputs, oxr_error *error) {
  oxr_tensor_set *read;
  OXR_TRY(oxr_tensor_set_in(arena, &read));
  OXR_TRY(oxr_os_path_kind(path) == OXR_OS_FOLDER
              ? read_test_folder(arena, path, of_outputs ? "output" : "input", read, error)
              : read_file(arena, path, read, error));
  if (name && read->entries.count != 1)
    return OXR_FAIL(error, OXR_INVALID,
                    "it holds %zu tensors, so it cannot be named '%s'; leave the name out",
                    read->entries.count, name);
  const char *file = oxr_format(&set->arena, "%s", path);
  OXR_NEED(set->last_file = file);
  OXR_EACH (entry, read->entries) {
    OXR_TRY(oxr_tensor_set_add(set, name ? name : entry->name, entry->tensor, error));
    set->entries.items[set->entries.count - 1].file = file;
  }
  return oxr_add_sources(&set->arena, &set->files, &read->files);
}

oxr_status oxr_tensor_set_load(oxr_tensor_set *set, const char *path, const char *name,
                               oxr_error *error) {
  return oxr_load_tensors(set, path, name, false, error);
}

oxr_status oxr_load_tensors(oxr_tensor_set *set, const char *path, const char *name,
                            bool of_outputs, oxr_error *error) {
  oxr_arena arena = {0};
  oxr_status status = oxr_blame(load(&arena, set, path, name, of_outputs, error), error, path);
  oxr_arena_free(&arena);
  return oxr_finish_reading(status, path, error);
}

/* Adds a tensor to the set. No format holds sequences, so their items become NAME.0, NAME.1, ...
 * A map becomes its values, and its keys as NAME.keys. */
static oxr_status add_flattened(oxr_tensor_set *flat, const char *name, const oxr_tensor *tensor,
                                oxr_error *error) {
  if (oxr_is_map(tensor)) {
    const oxr_tensor *values, *keys;
    const char *name_of_keys = oxr_format(&flat->arena, "%s" OXR_KEYS_SUFFIX, name);
    OXR_NEED(name_of_keys);
    OXR_TRY(oxr_split_maps(&flat->arena, tensor, &values, &keys));
    OXR_TRY(oxr_tensor_set_add(flat, name, values, error));
    return oxr_tensor_set_add(flat, name_of_keys, keys, error);
  }
  if (!oxr_is_sequence(tensor)) return oxr_tensor_set_add(flat, name, tensor, error);
  for (size_t i = 0; i < tensor->count; i++) {
    const char *item = oxr_format(&flat->arena, "%s.%zu", name, i);
    OXR_NEED(item);
    OXR_TRY(add_flattened(flat, item, tensor->items[i], error));
  }
  return OXR_OK;
}

static oxr_status write_npy(oxr_arena *arena, const oxr_tensor_set *set, oxr_output *output,
                            oxr_error *error) {
  if (set->entries.count != 1)
    return OXR_FAIL(error, OXR_INVALID, "an .npy file holds one tensor, not %zu; write .npz",
                    set->entries.count);
  oxr_span header, data;
  OXR_TRY(oxr_npy_encode(arena, set->entries.items[0].tensor, &header, &data));
  oxr_output_write(output, header.data, header.size);
  oxr_output_write(output, data.data, data.size);
  return OXR_OK;
}

static oxr_status save(oxr_arena *arena, const oxr_tensor_set *set, const char *path,
                       oxr_error *error) {
  oxr_status (*write)(oxr_arena *, const oxr_tensor_set *, oxr_output *, oxr_error *) =
      oxr_ends_with(path, ".npz")           ? oxr_npz_write
      : oxr_ends_with(path, ".npy")         ? write_npy
      : oxr_ends_with(path, ".safetensors") ? oxr_safetensors_write
                                            : NULL;
  if (!write)
    return OXR_FAIL(
        error, OXR_INVALID,
        "%s: tensors are written as .npz, .npy or .safetensors; use one of these endings", path);
  OXR_TRY(oxr_spare_sources(&set->sources, path, error));
  OXR_TRY(oxr_verify_tensors(set, error));
  oxr_tensor_set *flat;
  OXR_TRY(oxr_tensor_set_in(arena, &flat));
  OXR_EACH (entry, set->entries) {
    const char *name =
        *entry->name ? entry->name : oxr_format(arena, "arr_%td", entry - set->entries.items);
    OXR_NEED(name);
    OXR_TRY(oxr_blame(add_flattened(flat, name, entry->tensor, error), error, path));
  }
  oxr_output *output;
  OXR_TRY(oxr_output_open(arena, path, &output, error));
  OXR_TRY(oxr_blame(write(arena, flat, output, error), error, path));
  OXR_TRY(oxr_verify_tensors(set, error));
  return oxr_output_commit(output, error);
}

oxr_status oxr_tensor_set_save(const oxr_tensor_set *set, const char *path, oxr_error *error) {
  oxr_arena arena = {0};
  oxr_status status = save(&arena, set, path, error);
  oxr_arena_free(&arena);
  return oxr_finish(status, error);
}
