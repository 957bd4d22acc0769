#include "scan/cpu/host_select.hpp"

#include "scan/cpu/chunks.hpp"
#include "scan/cpu/compact.hpp"

namespace weir::detail {
namespace {

std::size_t number_in(const any_item& item) {
  std::size_t number = 0;
  std::memcpy(&number, &item, sizeof(number));
  return number;
}

void put_number(any_item& item, std::size_t number) {
  std::memcpy(item.bytes.data(), &number, sizeof(number));
}

}  // namespace

std::size_t host_select::run() const {
  const auto count_in = [&](extent items) {
    return count_flags(flags + items.begin, items.size());
  };
  const auto move = [&](extent items, std::size_t place, std::size_t set) {
    const std::size_t kept = std::min(set, excess(capacity, place));
    if (kept != 0) compact({in, flags, items, out + place * item_bytes, kept, item_bytes});
  };
  const chunking chunks(count, item_bytes);
  const std::size_t used = workspace != nullptr ? chunks.threads(threads) : 1;
  std::size_t all = 0;
  if (used == 1) {
    for (std::size_t chunk = 0; chunk < chunks.size(); ++chunk) {
      const std::size_t set = count_in(chunks[chunk]);
      move(chunks[chunk], all, set);
      all += set;
    }
    return all;
  }
  chunks.run(
      used, workspace, {}, [&](extent items, any_item& own) { put_number(own, count_in(items)); },
      [&](extent /*items*/, const any_item& own, any_item& carry) {
        put_number(carry, all += number_in(own));
      },
      [&](extent items, const any_item& own, const any_item& before) {
        move(items, number_in(before), number_in(own));
      });
  return all;
}

}  // namespace weir::detail
