#include "device/order_book.hpp"

#include <algorithm>
#include <map>

namespace weir::detail::order_book {
namespace {

/// Stands for the host among the waiters. Among the sources, its epoch is the number of the last
/// block that may have been waited for in a way that the book does not see.
constexpr std::uint64_t no_stream_id = 0;

/// How far into each stream's work a waiter is ordered, by their ids.
using clock = std::map<std::uint64_t, epoch>;
using block_key = std::pair<std::uint64_t, std::size_t>;

struct watched_block {
  std::uint64_t home;
  epoch allocated_in;
  std::uint64_t number;
  std::function<void(std::size_t)> report;
};

struct book {
  brief_lock lock;
  std::map<std::uint64_t, clock> clocks;
  std::map<block_key, watched_block> blocks;
  std::uint64_t last_number = 0;
};

book& the_book() {
  static auto* const only = new book;  // streams may end during static destruction
  return *only;
}

void advance(clock& own, std::uint64_t source, epoch point) {
  own[source] = std::max(own[source], point);
}

}  // namespace

std::shared_ptr<void> watch(const region& base, std::size_t block_offset, const stream_state& home,
                            std::function<void(std::size_t)> report) {
  if (home.is_adopted()) return nullptr;
  const block_key key{base.id(), block_offset};
  ++watched_blocks;
  std::shared_ptr<void> token(nullptr, [key](void* /*none*/) {
    const std::lock_guard lock(the_book().lock);
    the_book().blocks.erase(key);
    if (--watched_blocks == 0) the_book().clocks.clear();
  });
  book& all = the_book();
  const std::lock_guard lock(all.lock);
  all.blocks[key] = {home.id(), home.open(), ++all.last_number, std::move(report)};
  return token;
}

void note_wait(const stream_state* waiter, const stream_state* source, epoch point) {
  book& all = the_book();
  const std::lock_guard lock(all.lock);
  clock& own = all.clocks[waiter != nullptr ? waiter->id() : no_stream_id];
  if (source == nullptr || source->is_adopted()) return advance(own, no_stream_id, all.last_number);
  for (const auto& [each, through] : all.clocks[source->id()]) advance(own, each, through);
  advance(own, source->id(), point);
}

void note_touch(const stream_state& on, const location& place) {
  if (place.base == nullptr || place.size == 0 || on.is_adopted() || on.is_captured()) return;
  book& all = the_book();
  const std::lock_guard lock(all.lock);
  const auto found = all.blocks.find({place.base->id(), place.block_offset});
  if (found == all.blocks.end()) return;
  watched_block& block = found->second;
  if (block.home == on.id() || !block.report) return;
  for (const std::uint64_t waiter : {on.id(), no_stream_id}) {
    clock& known = all.clocks[waiter];
    if (known[block.home] >= block.allocated_in || known[no_stream_id] >= block.number) return;
  }
  std::exchange(block.report, nullptr)(place.offset - place.block_offset);
}

void forget(const stream_state& gone) noexcept {
  book& all = the_book();
  const std::lock_guard lock(all.lock);
  all.clocks.erase(gone.id());
  for (auto& [waiter, known] : all.clocks) known.erase(gone.id());
}

}  // namespace weir::detail::order_book
