#include "trace/read/file.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <system_error>

#include <fmt/core.h>

#include "trace/read/limits.hpp"
#include "trace/read/trace.hpp"

namespace weir::detail {
namespace {

[[noreturn]] void refuse_size() {
  throw bad_trace(fmt::format("larger, unpacked, than the limit of {}; record fewer steps",
                              format_bytes(trace_limits::unpacked_bytes)));
}

[[noreturn]] void refuse_system_error() {
  throw bad_trace("cannot be read: " + std::generic_category().message(errno));
}

}  // namespace

unpacked_file::unpacked_file(const std::filesystem::path& file)
    : source_(gzopen(file.c_str(), "rb"), gzclose) {
  if (!source_) refuse_system_error();
  std::error_code not_regular;
  const std::uintmax_t stored = std::filesystem::file_size(file, not_regular);
  if (!not_regular && stored > trace_limits::unpacked_bytes) refuse_size();
  gzbuffer(source_.get(), 64 * kib);
  read_up_to(trace_limits::csv_row_bytes);
}

void unpacked_file::read_up_to(std::size_t bytes) {
  while (size_ < bytes && !at_end_) {
    read_piece();
    check_limits();
  }
}

void unpacked_file::drop_front(std::size_t bytes) {
  size_ -= bytes;
  std::memmove(bytes_.get(), bytes_.get() + bytes, size_);
}

void unpacked_file::check_limits() const {
  if (unpacked_ > trace_limits::unpacked_bytes) refuse_size();
  if (unpacked_ <= trace_limits::unpacked_freely) return;
  const z_off_t packed = gzoffset(source_.get());  // negative for a pipe
  if (packed > 0 && unpacked_ / trace_limits::expansion > static_cast<std::size_t>(packed)) {
    throw bad_trace(fmt::format(
        "unpacks to more than the limit of {} times its size; if it is a real trace, gunzip it",
        trace_limits::expansion));
  }
}

void unpacked_file::read_piece() {
  constexpr std::size_t bytes = 256 * kib;
  if (size_ + bytes > capacity_) {
    // `realloc` moves the pages of a large block and does not copy them.
    capacity_ = size_ + std::max(bytes, size_ / 8);
    char* const old = bytes_.release();
    char* const grown = static_cast<char*>(std::realloc(old, capacity_));
    bytes_.reset(grown != nullptr ? grown : old);
    if (grown == nullptr) throw std::bad_alloc();
  }
  const int got = gzread(source_.get(), bytes_.get() + size_, static_cast<unsigned>(bytes));
  int status = Z_OK;
  gzerror(source_.get(), &status);
  if (status == Z_ERRNO) refuse_system_error();
  if (status == Z_BUF_ERROR) throw bad_trace("the gzip data is cut short");
  if (got < 0) throw bad_trace("the gzip data is corrupt");
  size_ += static_cast<std::size_t>(got);
  at_end_ = static_cast<std::size_t>(got) < bytes;
  unpacked_ += static_cast<std::size_t>(got);
}

}  // namespace weir::detail
