// Holds the AVX-512 loops of scans and selection to plain ones.

#include <array>
#include <random>

#include "ports.hpp"
#include "scan/cpu/compact.hpp"
#include "scan/cpu/vectors.hpp"

namespace weir::detail::N_AVX3 {
std::shared_ptr<const host_operator> make_for_target(builtin_scan which);
void compact_for_target(const compaction& job);
std::size_t count_for_target(const std::byte* flags, std::size_t count);
}  // namespace weir::detail::N_AVX3

namespace {

using namespace weir::detail;

constexpr std::size_t most = 300;

/// The items are small whole numbers, so that sums of floats are exact.
template <class T, class Combine>
bool scans_right(const host_operator& vectors, std::size_t count, unsigned variant) {
  std::minstd_rand random(count + 1);
  alignas(64) std::array<T, most> in;
  alignas(64) std::array<T, most> out;
  for (T& each : in) each = static_cast<T>(static_cast<int>(random() % 2001) - 1000);
  out = in;
  const bool inclusive = (variant & 1) != 0;
  const bool reduces = (variant & 4) != 0;
  T carry = 5;
  T reduced = 0;
  vectors.scan(
      {out.data(), out.data(), count, inclusive, (variant & 2) != 0, reduces ? &reduced : nullptr},
      &carry);
  T running = 5;
  for (std::size_t i = 0; i < count; ++i) {
    const T next = Combine()(running, in[i]);
    if (out[i] != (inclusive ? next : running)) return false;
    running = next;
  }
  if (!reduces) vectors.reduce(in.data(), count, &reduced);
  return carry == running && Combine()(T(5), reduced) == running && out[count] == in[count];
}

bool scans_right(builtin_scan which) {
  const auto vectors = N_AVX3::make_for_target(which);
  return which.visit([&]<class T, class Combine>(T /*zero*/, Combine /*op*/) {
    for (std::size_t count = 1; count < most; count += 7) {
      for (unsigned variant = 0; variant < 8; ++variant) {
        if (!scans_right<T, Combine>(*vectors, count, variant)) return false;
      }
    }
    return true;
  });
}

template <class T>
bool selects_right(bool indices, unsigned eighths) {
  std::minstd_rand random(eighths + 1);
  std::array<std::byte, most> flags;
  std::array<T, most> in;
  std::array<T, most> out;
  for (std::size_t i = 0; i < most; ++i) {
    flags[i] = static_cast<std::byte>(random() % 8 < eighths ? 1 + random() % 255 : 0);
    in[i] = static_cast<T>(indices ? i : random());
    out[i] = 0;
  }
  const std::size_t kept = N_AVX3::count_for_target(flags.data(), most);
  N_AVX3::compact_for_target({indices ? nullptr : reinterpret_cast<const std::byte*>(in.data()),
                              flags.data(),
                              {0, most},
                              reinterpret_cast<std::byte*>(out.data()),
                              kept,
                              sizeof(T)});
  std::size_t next = 0;
  for (std::size_t i = 0; i < most; ++i) {
    if (flags[i] != std::byte{0} && out[next++] != in[i]) return false;
  }
  return next == kept && (kept == most || out[kept] == 0);
}

bool all_is_right() {
  bool right = true;
  for (const number type :
       {number::i32, number::u32, number::i64, number::u64, number::f32, number::f64}) {
    for (const auto op : {weir::scan_op::sum, weir::scan_op::minimum, weir::scan_op::maximum})
      right = right && scans_right({type, op});
  }
  for (unsigned eighths = 0; eighths <= 8; ++eighths) {
    for (const bool indices : {false, true}) {
      right = right && selects_right<std::uint32_t>(indices, eighths) &&
              selects_right<std::uint64_t>(indices, eighths);
    }
  }
  return right;
}

}  // namespace

// All that those loops need of the C and C++ libraries.
// NOLINTBEGIN(bugprone-reserved-identifier, misc-new-delete-overloads, readability-inconsistent-*)

char __libc_single_threaded = 1;

void* operator new(std::size_t bytes) {
  alignas(64) static std::array<char, 4096> heap{1};
  static char* next = heap.data();
  return std::exchange(next, next + round_up(bytes, 64));
}

void operator delete(void* /*block*/) noexcept {}
void operator delete(void* /*block*/, std::size_t /*bytes*/) noexcept {}

extern "C" void* memcpy(void* to, const void* from, std::size_t bytes) noexcept {
  void* next = to;
  asm volatile("rep movsb" : "+D"(next), "+S"(from), "+c"(bytes) : : "memory");
  return to;
}

// NOLINTEND(bugprone-reserved-identifier, misc-new-delete-overloads, readability-inconsistent-*)

extern "C" [[gnu::section(".start")]] void start() {
  weir::test::end_guest(all_is_right());
}
