// Filecoin's PreCommit2 from C99: seal_from_c DEVICE CACHE_DIR SECTOR_BYTES REPLICA prints comm_r.

#include <stdio.h>
#include <stdlib.h>

#include <weir/sector.h>

static void must(weir_status status) {
  if (status == WEIR_OK) return;
  fprintf(stderr, "%s\n", weir_last_error());
  _Exit(1);
}

int main(int argc, char** argv) {
  if (argc != 5) {
    fputs("usage: seal_from_c DEVICE CACHE_DIR SECTOR_BYTES REPLICA\n", stderr);
    return 2;
  }
  weir_device* device = NULL;
  weir_hasher* hasher = NULL;
  must(weir_device_open(argv[1], &device));
  must(weir_hasher_create(device, &hasher));

  const weir_sector_options options = {.struct_size = sizeof options,
                                       .cache = argv[2],
                                       .replica = argv[4],
                                       .sector_bytes = strtoull(argv[3], NULL, 10)};
  weir_sector_roots roots;
  must(weir_sector_build(&hasher, 1, &options, &roots));
  for (size_t i = 0; i < sizeof roots.comm_r; ++i) printf("%02x", roots.comm_r[i]);
  puts("");

  weir_hasher_destroy(hasher);
  weir_device_destroy(device);
  return 0;
}
