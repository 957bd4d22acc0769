// A program of its own, since it replaces `operator new`.

#include <cstdlib>
#include <new>

#include "support/fixtures.hpp"

namespace {

thread_local std::size_t heap_allocations = 0;

void* counted(void* memory) {
  ++heap_allocations;
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

void* operator new(std::size_t bytes) {
  return counted(std::malloc(bytes));
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  const auto step = static_cast<std::size_t>(alignment);
  return counted(std::aligned_alloc(step, weir::detail::round_up(bytes, step)));
}
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void operator delete(void* memory) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::size_t) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::align_val_t) noexcept {
  std::free(memory);
}
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept {
  std::free(memory);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace weir::test {
namespace {

TEST(heap, no_free_and_no_warm_allocation_touches_it) {
  const device host = open("cpu");
  const stream a = host.make_stream();
  const stream b = host.make_stream();
  const gate held(host, a);
  pool memory(host);
  std::vector<buffer> blocks(5000);
  const auto allocate_all = [&] {
    for (std::size_t i = 0; i < blocks.size(); ++i) blocks[i] = memory.allocate(1 + i, a);
  };
  const auto free_all = [&] {
    for (std::size_t i = 0; i < blocks.size(); ++i) blocks[i * 7 % blocks.size()].reset();
  };
  allocate_all();
  ASSERT_GT(std::exchange(heap_allocations, 0), 0U);
  free_all();
  allocate_all();
  EXPECT_EQ(heap_allocations, 0U);

  for (buffer& each : blocks) each.used_on(b);
  heap_allocations = 0;
  free_all();
  EXPECT_EQ(heap_allocations, 0U);
}

}  // namespace
}  // namespace weir::test
