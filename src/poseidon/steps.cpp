// Gives each value of a schedule a slot for as long as it is needed, and writes out the steps.

#include <algorithm>
#include <bit>
#include <map>

#include <weir/error.hpp>

#include "poseidon/scalar.hpp"
#include "poseidon/schedule.hpp"

namespace weir::detail {
namespace {

namespace kernel = poseidon_scalar;

std::vector<std::uint32_t> write_steps(std::size_t arity) {
  const std::vector<hash_step> steps = schedule_hash(permutation::of(arity));
  std::map<std::size_t, std::size_t> last_step_of;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    for (const hash_step::term& each : steps[i].terms) last_step_of[each.value] = i;
  }

  std::vector<std::size_t> held;  // the value in each slot
  const auto slot_of = [&](std::size_t value) {
    return static_cast<std::uint32_t>(std::find(held.begin(), held.end(), value) - held.begin());
  };
  const auto place = [&](std::size_t value, std::size_t step) -> std::uint32_t {
    if (!last_step_of.contains(value)) return kernel::no_slot;
    const auto dead = std::find_if(held.begin(), held.end(),
                                   [&](std::size_t old) { return last_step_of[old] <= step; });
    (dead != held.end() ? *dead : held.emplace_back()) = value;
    return slot_of(value);
  };
  for (std::size_t input = 0; input < arity; ++input) held.push_back(input);

  std::vector<std::uint32_t> words;
  const auto write = [&](const field& number, int limbs) {
    const auto bits = std::bit_cast<std::array<std::uint32_t, 8>>(number.to_node());
    for (int i = 0; i < limbs; ++i) words.push_back(kernel::limb_of(bits.data(), i));
  };
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const int factor_limbs = steps[i].small ? kernel::small_limbs : kernel::limbs;
    words.push_back(static_cast<std::uint32_t>(steps[i].terms.size()));
    words.push_back(static_cast<std::uint32_t>(factor_limbs));
    write(steps[i].key, kernel::limbs);
    for (const hash_step::term& each : steps[i].terms) {
      words.push_back(slot_of(each.value));
      write(each.factor, factor_limbs);
    }
    words.push_back(place(arity + 2 * i, i));
    words.push_back(place(arity + 2 * i + 1, i));
  }
  if (held.size() > kernel::slot_count) throw error("a hash needs more slots than kernels have");
  return words;
}

}  // namespace

const std::vector<std::uint32_t>& step_words(std::size_t arity) {
  static const auto* const all = new std::array{write_steps(2), write_steps(8), write_steps(11)};
  return all->at(arity_index(arity));
}

}  // namespace weir::detail
