// Writes a pool's events as RMM's CSV with a label. docs/explain.md has the format.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <map>
#include <memory>
#include <string>

#include <weir/recording.hpp>

#include "core/address_ranges.hpp"

namespace weir::detail {

/// The caller holds the pool's lock. A failure is kept for `write` to throw.
class recorder {
 public:
  enum class action : std::uint8_t { allocate, free, failure, hold, release };

  /// `about` is the text of the first note. Throws `weir::error` if the file cannot be made.
  recorder(recording_options options, std::string about);

  // What the pool had before. Call `begin` after the last of them.
  void held_before(std::uint64_t address, std::uint64_t bytes);
  void live_before(std::uint64_t address, std::uint64_t bytes);
  void begin();

  /// `figures` is the note that explains a failure.
  void note(action what, std::uint64_t address, std::uint64_t bytes, std::uint64_t stream = 0,
            const std::string& figures = {}) noexcept;
  /// Brings the file up to date.
  void write();

 private:
  struct row {
    action what = action::allocate;
    std::uint64_t address = 0;
    std::uint64_t bytes = 0;
    std::uint64_t stream = 0;
    unsigned thread = 0;
    std::chrono::system_clock::time_point time{};
    std::string label{};
    std::string figures{};
  };
  using file = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  static file create(const std::string& path);
  void drop_oldest();
  void print_start(std::FILE* to) const;
  static void print(std::FILE* to, const row& each);

  recording_options options_;
  std::string about_;
  int process_;  // a child of a fork leaves its parent's file alone
  file streamed_{nullptr, nullptr};
  std::deque<row> last_;
  std::size_t events_kept_ = 0;
  std::size_t events_dropped_ = 0;
  bool lost_events_ = false;
  // As they were before the first row.
  address_ranges<bool> held_;
  std::map<std::uint64_t, row> older_;
};

/// With `%XX` for what would end a field or a row, or make a spreadsheet see a formula.
std::string as_plain_field(const std::string& text);

}  // namespace weir::detail
