#include <weir/sector.h>

#include <bit>

#include "c/boundary.hpp"
#include "c/hasher.hpp"
#include "sector/build.hpp"

namespace weir::detail::c {
namespace {

sector_job job_from(const weir_sector_options& options) {
  sector_job job{
      {options.sector_bytes, options.layers != 0 ? std::optional(options.layers) : std::nullopt},
      &given(options.cache, "the cache"),
      &given(options.replica, "the replica")};
  job.layout.rows_to_discard = options.rows_to_discard != nullptr
                                   ? *options.rows_to_discard
                                   : rows_to_discard_of_this_cluster();
  job.tree_r_only = options.tree_r_only != 0;
  if (job.tree_r_only && (options.data != nullptr || options.comm_d != nullptr)) {
    throw invalid_argument("tree-r-last alone takes neither data nor comm_d");
  }
  if (options.layers == 0) refuse_further_layers(job);
  if (options.data != nullptr) job.data = options.data;
  if (options.comm_d != nullptr) std::memcpy(&job.comm_d.emplace(), options.comm_d, sizeof(node));
  if (options.budget_bytes != 0) job.budget_bytes = options.budget_bytes;
  if (options.progress == nullptr) return job;
  job.progress = [options](sector_pass pass, std::size_t done) {
    const int which = pass == sector_pass::hashing ? WEIR_SECTOR_HASHING : WEIR_SECTOR_ENCODING;
    if (const int code = options.progress(options.user, which, done * sizeof(node)); code != 0) {
      throw error("the progress function ended the run with " + std::to_string(code));
    }
  };
  return job;
}

}  // namespace
}  // namespace weir::detail::c

weir_status weir_sector_build(weir_hasher* const* hashers, size_t hasher_count,
                              const weir_sector_options* options, weir_sector_roots* roots) {
  namespace c = weir::detail::c;
  return c::produce(roots, [&] {
    std::vector<weir::poseidon::hasher> devices;
    for (const weir_hasher* each :
         std::span(&c::given(hashers, "the list of hashers"), hasher_count))
      devices.push_back(c::given(each, "a hasher").hasher);
    const weir::detail::sector_result made =
        build_sector(c::job_from(c::read_options(options)), devices);
    return std::bit_cast<weir_sector_roots>(std::array{made.comm_c, made.comm_r_last, made.comm_r});
  });
}
