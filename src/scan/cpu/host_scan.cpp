#include "scan/cpu/host_scan.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "scan/cpu/chunks.hpp"
#include "scan/cpu/vectors.hpp"

namespace weir::detail {
namespace {

/// With its input, a larger output does not stay in the last cache of most processors.
constexpr std::size_t cached_output_bytes = 16 * mib;

class host_scanner {
 public:
  host_scanner(const host_scan& job, const host_operator& combine) : job_(job), combine_(combine) {}

  /// Scans items that come after `before`. If `reduced` is not null, it gets what `reduce` gives.
  void scan(extent items, const any_item& before, any_item* reduced = nullptr) const {
    any_item carry = before;
    const std::size_t size = job_.item_bytes;
    const bool past_the_caches = job_.count * size > cached_output_bytes && job_.in != job_.out;
    const bool starts_bare = items.begin == 0 && !job_.has_initial;
    if (reduced != nullptr && (starts_bare || job_.input != same_input))
      reduce(items, *std::exchange(reduced, nullptr));
    const auto scan_piece = [&](const std::byte* in, std::size_t first, std::size_t count) {
      if (count == 0) return;
      combine_.scan({in, job_.out + first * size, count, job_.inclusive, past_the_caches, reduced},
                    &carry);
    };
    for_each_piece(items, [&](const std::byte* in, std::size_t first, std::size_t count) {
      std::size_t head = 0;
      if (first == 0 && starts_bare) {
        std::memcpy(&carry, in, size);
        std::memcpy(job_.out, &carry, size);
        // The rest then starts on a cache line if the items do, so that no vector straddles two.
        head = std::min<std::size_t>(count, 16);
        scan_piece(in + size, 1, head - 1);
      }
      scan_piece(in + head * size, first + head, count - head);
    });
    if (items.end == job_.count && job_.total != nullptr) std::memcpy(job_.total, &carry, size);
  }

  void reduce(extent items, any_item& own) const {
    for_each_piece(items, [&](const std::byte* in, std::size_t first, std::size_t count) {
      any_item part;
      combine_.reduce(in, count, &part);
      first == items.begin ? void(own = part) : append(own, part);
    });
  }

  void pass_on(extent items, const any_item& own, any_item& carry) const {
    items.begin == 0 && !job_.has_initial ? void(carry = own) : append(carry, own);
  }

 private:
  void append(any_item& carry, any_item next) const {
    combine_.scan({&next, &next, 1, true, false}, &carry);
  }

  /// Calls `use(in, first, count)`. Narrow input is widened a piece at a time, in the nearest
  /// cache.
  template <class Use>
  void for_each_piece(extent items, Use use) const {
    if (items.size() == 0) return;
    if (job_.input == same_input)
      return use(job_.in + items.begin * job_.item_bytes, items.begin, items.size());
    alignas(64) std::array<std::byte, 8 * kib> wide;
    const std::size_t most = wide.size() / job_.item_bytes;
    for (std::size_t first = items.begin; first < items.end; first += most) {
      const std::size_t count = std::min(most, items.end - first);
      widen_items(job_.input, job_.item_bytes, job_.in + first * input_bytes(job_.input, 0),
                  wide.data(), count);
      use(wide.data(), first, count);
    }
  }

  const host_scan& job_;
  const host_operator& combine_;
};

}  // namespace

void host_scan::run(const host_operator& combine) const {
  const host_scanner scanner(*this, combine);
  if (workspace == nullptr || !chunking::pays(count, item_bytes))
    return scanner.scan({0, count}, initial);
  const chunking chunks(count, item_bytes);
  if (const std::size_t used = chunks.threads(threads); used > 1) {
    return chunks.run(
        used, workspace, initial, [&](extent items, any_item& own) { scanner.reduce(items, own); },
        [&](extent items, const any_item& own, any_item& carry) {
          scanner.pass_on(items, own, carry);
        },
        [&](extent items, const any_item& /*own*/, const any_item& before) {
          scanner.scan(items, before);
        });
  }
  if (combine.is_exact()) return scanner.scan({0, count}, initial);
  // One thread groups the items as several would, but in one pass.
  any_item carry = initial;
  for (std::size_t chunk = 0; chunk < chunks.size(); ++chunk) {
    any_item own;
    scanner.scan(chunks[chunk], carry, &own);
    scanner.pass_on(chunks[chunk], own, carry);
  }
}

}  // namespace weir::detail
