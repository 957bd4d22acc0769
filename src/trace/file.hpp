#pragma once

#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string_view>

struct gzFile_s;

namespace weir::detail {

/// The contents of a file or a pipe, unpacked if it is gzipped. Throws `bad_trace`.
class unpacked_file {
 public:
  /// Zero bytes that follow the contents, since the JSON parser reads ahead.
  static constexpr std::size_t padding = 64;

  /// Reads only the start, so that a foreign file can be refused at once.
  explicit unpacked_file(const std::filesystem::path& file);
  void read_rest();

  /// What has been read. `read_rest` moves it.
  [[nodiscard]] std::string_view contents() const { return {bytes_.get(), size_}; }

 private:
  void read_more(std::size_t bytes);

  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> source_;
  std::unique_ptr<char, decltype(&std::free)> bytes_{nullptr, &std::free};
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
  bool at_end_ = false;
};

}  // namespace weir::detail
