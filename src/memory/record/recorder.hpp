// Writes a pool's events as RMM's CSV with a label. docs/recording.md has the format.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <weir/error.hpp>
#include <weir/recording.hpp>

#include "core/address_ranges.hpp"
#include "memory/pool/pool_state.hpp"
#include "os/output_file.hpp"

namespace weir::detail {

/// Under the pool's lock it only queues rows. Whichever thread gets there first writes them after
/// it has released that lock. A failure is kept for `write` to throw. In the child of a fork it
/// does nothing.
class recorder final : public pool_observer {
 public:
  /// Throws `weir::error` if the file cannot be made.
  recorder(recording_options options, const pool_state& pool);

  void note_start(const pool_layout& before) override;
  void note(const pool_event& event) override;
  void note_failure(const out_of_memory& failure, const stream_state& on,
                    std::size_t room_bytes) noexcept override;
  void note_loss() noexcept override { lost_events_ = true; }
  void follow_up(bool may_be_the_last) noexcept override;

  /// Brings the file up to date.
  void write();

 private:
  enum class action : std::uint8_t { allocate, free, failure, hold, release };

  struct row {
    action what = action::allocate;
    std::uint64_t address = 0;
    std::uint64_t bytes = 0;
    std::uint64_t stream = 0;
    unsigned thread = 0;
    std::chrono::system_clock::time_point time{};
    std::string label{};
    std::string figures{};         ///< The note that explains a failure.
    std::vector<extent> pieces{};  ///< The addresses of the memory under a stitched block.
  };

  [[nodiscard]] bool is_inherited() const { return made_in_ != process_generation(); }
  void write_what_is_queued() noexcept;
  void enqueue(row made);
  std::size_t queued_rows();
  void take_in_queue() noexcept;
  void take_in(row next);
  void drop_oldest();
  void print_start(std::FILE* to) const;
  static void print_pieces(std::FILE* to, const row& each);
  static void print(std::FILE* to, const row& each);

  recording_options options_;
  std::string about_;
  std::uint32_t made_in_ = process_generation();
  std::atomic<bool> lost_events_{false};

  std::vector<row> queue_;
  brief_lock queue_lock_;

  long_lock file_lock_;  // for all that follows
  std::unique_ptr<output_file> streamed_;
  bool start_is_printed_ = false;
  std::vector<row> in_hand_;
  std::deque<row> last_;
  std::size_t events_kept_ = 0;
  std::size_t events_dropped_ = 0;
  // As they were before the first row.
  address_ranges<bool> held_;
  std::map<std::uint64_t, row> older_;
};

}  // namespace weir::detail
