// job ARITY KERNEL: writes a job for the guest to standard output.

#include "job.hpp"

#include <cstdio>
#include <cstring>
#include <random>
#include <string>

#include "poseidon/step_words.hpp"

int main(int /*argc*/, char** argv) try {
  using namespace weir::detail;
  static weir::test::guest_job job;
  job.arity = static_cast<std::uint32_t>(std::stoul(argv[1]));
  job.is_for_ifma = std::string(argv[2]) == "ifma";
  const auto& steps =
      step_words(job.arity, job.is_for_ifma ? limb_form::bits_52 : limb_form::bits_29);
  for (std::size_t word = 0; word < steps.size(); ++word) job.steps.at(word) = steps[word];
  std::mt19937_64 random(1);
  for (std::size_t hash = 0; hash < weir::test::guest_job::count; ++hash) {
    // The first two have the least node and the largest.
    std::vector<node> inputs(job.arity, subtract_nodes({}, {static_cast<std::uint8_t>(hash)}));
    for (std::size_t k = 0; hash > 1 && k < inputs.size(); ++k)
      inputs[k] =
          std::bit_cast<node>(uint256{random(), random(), random(), random() % field_order[3]});
    std::memcpy(&job.in.at(hash * job.arity * 8), inputs.data(), inputs.size() * sizeof(node));
    std::memcpy(&job.digests.at(hash * 8), hash_plainly(inputs).data(), sizeof(node));
  }
  return std::fwrite(&job, sizeof(job), 1, stdout) == 1 ? 0 : 1;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
