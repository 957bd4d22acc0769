#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "trace/read/trace.hpp"

namespace weir::test {

/// A file that is removed again.
class temporary_file {
 public:
  explicit temporary_file(std::string_view contents = "");
  temporary_file(const temporary_file&) = delete;
  temporary_file& operator=(const temporary_file&) = delete;
  ~temporary_file();

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
};

std::string read_file(const std::filesystem::path& file);
std::string gzipped(std::string_view bytes);

detail::trace trace_of(std::string_view contents);
/// Why the contents are refused, or "accepted".
std::string refusal_of(std::string_view contents);

/// 3 allocations, 2 frees (1 unmatched), 2 streams, a peak of 7,000 bytes and 1 failure.
inline constexpr std::string_view rmm_log =
    "Thread,Time,Action,Pointer,Size,Stream\n"
    "5,10:00:00.000001,allocate,0x7a00,3000,0\n"
    "6,10:00:00.000002,allocate,0x9b00,4000,0x5c0\n"
    "5,10:00:00.000003,free,0x1100,64,0\n"
    "6,10:00:00.000004,allocate failure,(nil),88888888888,0x5c0\n"
    "6,10:00:00.000005,free,0x7a00,3000,0x5c0\n"
    "5,10:00:00.000006,allocate,0x7a00,100,0\n";

}  // namespace weir::test
