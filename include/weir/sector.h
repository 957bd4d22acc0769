// Filecoin's PreCommit2 in one call, for C99 and C++17: all that `weir tree` does, under the same
// rules. Link with `weir::sector`, or with pkg-config's `weir-sector`.
//
// Outputs have their room taken before the work and get their names in the end, `p_aux` last. So a
// run after a success needs room for a second copy of the trees. Until then they have no name, or
// are NAME.partial where the file system cannot do that. A second run on the same folder is refused
// while the first lasts.
#ifndef WEIR_SECTOR_H
#define WEIR_SECTOR_H

// NOLINTBEGIN(modernize-*): this is C
#include <weir/weir.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A run hashes the whole sector, and may then go over it again to write the replica.
enum { WEIR_SECTOR_HASHING, WEIR_SECTOR_ENCODING };

/// Gets the bytes of the sector that are done in a pass. weir's threads call it, one at a time.
/// Anything but 0 ends the run with WEIR_ERROR.
typedef int weir_sector_progress(void* user, int pass, uint64_t done_bytes);

typedef struct weir_sector_options {
  size_t struct_size;
  const char* cache;    ///< The folder that has the layers, and gets the trees.
  const char* replica;  ///< The file that gets the sealed sector.
  uint64_t sector_bytes;
  /// A file of the unsealed data. Null takes that from tree-d, or else from the replica.
  const char* data;
  /// 32 bytes that tree-d's root must equal, if the cache has one; or null.
  const uint8_t* comm_d;
  /// Null stands for FIL_PROOFS_ROWS_TO_DISCARD, or else 2.
  const size_t* rows_to_discard;
  size_t layers;        ///< 0 for the sector size's own count.
  size_t budget_bytes;  ///< For the device and pinned memory of all devices; 0 for none.
  size_t tree_r_only;   ///< Unless 0, only tree-r-last is built, of the replica as it is.
  weir_sector_progress* progress;
  void* user;
} weir_sector_options;

/// As in `p_aux`: little-endian. For tree-r-last alone, the other two are zeros.
typedef struct weir_sector_roots {
  uint8_t comm_c[32];
  uint8_t comm_r_last[32];
  uint8_t comm_r[32];
} weir_sector_roots;

/// The hashers' devices take the base trees in turn. WEIR_INVALID_ARGUMENT is a refusal, which has
/// changed no file. After any other failure, or a kill, the same call can be made again.
WEIR_API weir_status weir_sector_build(weir_hasher* const* hashers, size_t hasher_count,
                                       const weir_sector_options* options,
                                       weir_sector_roots* roots);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)

#endif
