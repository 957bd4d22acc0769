// Times rival scans of the same items into the same output.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <weir/weir.hpp>

#include "../rows.hpp"
#include "core/sizes.hpp"

namespace weir::bench {

struct scan_rival {
  std::string name;
  std::function<void()> enqueue;
  /// Waits for all that was enqueued.
  std::function<void()> finish = [] {};
  bool only_copies = false;
};

/// Seconds for one call, for each rival.
struct scan_times {
  std::vector<std::string> names;
  std::vector<double> call_by_call;
  std::vector<double> back_to_back;

  /// "weir 1.2, std 5.0 us"
  [[nodiscard]] std::string describe(const std::vector<double>& seconds) const;
};

enum class race_kind {
  // Every 16th item is 1 and the rest are 0, so that sums of floats are exact.
  integers,
  floats,
  /// A random half of the integers is flagged. They are also the odd ones, so that a peer with a
  /// predicate need not read the flags.
  selection,
};

class scan_race {
 public:
  scan_race(const device& on, std::size_t count, race_kind kind);

  /// Throws if a rival's result is wrong.
  [[nodiscard]] scan_times time(const std::vector<scan_rival>& rivals) const;

  [[nodiscard]] scan_rival weir_rival(
      std::function<void()> finish,
      detail::kernel_shape shape = detail::kernel_shape::by_device) const;

  /// Prints how many times faster the first rival is than another, in both ways of calling.
  void print_lead(const scan_times& times, std::size_t over, double aim) const;
  /// For calls back to back. Integers at the smallest count and the large ones are headlines.
  void print_back_to_back(const scan_times& times, std::size_t over, target aim) const;

  std::size_t count;
  race_kind kind;
  std::string title;
  unsigned threads = 0;
  device owner;
  stream work;
  buffer in;
  buffer out;
  buffer flags;
  buffer selected;

 private:
  [[nodiscard]] std::uint32_t bits_of(std::size_t number) const;

  std::size_t last_index_;
  std::uint32_t last_result_;
};

inline constexpr std::array scan_counts{8 * detail::kib, 16 * detail::kib + 1, 64 * detail::kib,
                                        detail::mib, 64 * detail::mib};

/// Calls `measure(race, T())` for each count, with 32-bit integers and with floats.
template <class Measure>
void for_each_race(const device& on, Measure measure) {
  for (const std::size_t count : scan_counts)
    measure(scan_race(on, count, race_kind::integers), std::int32_t());
  for (const std::size_t count : scan_counts)
    measure(scan_race(on, count, race_kind::floats), float());
}

template <class Measure>
void for_each_selection(const device& on, Measure measure) {
  for (const std::size_t count : scan_counts) measure(scan_race(on, count, race_kind::selection));
}

void race_on_one_core(const device& on);
void race_on_cpu(const device& on);
void race_on_opencl(const device& on);
void race_on_cuda(const device& on);

}  // namespace weir::bench
