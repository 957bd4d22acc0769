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
  /// Reads only the start, so that a foreign file can be refused at once.
  explicit unpacked_file(const std::filesystem::path& file);

  /// What has been read and not dropped. Reading and dropping move it.
  [[nodiscard]] std::string_view contents() const { return {bytes_.get(), size_}; }
  [[nodiscard]] bool at_end() const { return at_end_; }

  /// Reads until `contents` has this many bytes, or the file ends.
  void read_up_to(std::size_t bytes);
  void read_rest() { read_up_to(SIZE_MAX); }
  void drop_front(std::size_t bytes);

 private:
  void read_piece();
  void check_limits() const;

  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> source_;
  std::unique_ptr<char, decltype(&std::free)> bytes_{nullptr, &std::free};
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
  std::size_t unpacked_ = 0;
  bool at_end_ = false;
};

}  // namespace weir::detail
