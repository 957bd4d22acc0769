#include "memory/pool/recorder.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cinttypes>
#include <string_view>
#include <system_error>
#include <utility>

#include <weir/error.hpp>

namespace weir {
namespace {

/// A row must stay within what readers take.
constexpr std::size_t longest_label = 4096;

thread_local const std::string* current_label = nullptr;

unsigned number_of_this_thread() {
  static std::atomic<unsigned> threads{0};
  thread_local const unsigned own = ++threads;
  return own;
}

[[noreturn]] void refuse_recording(const std::string& path) {
  throw error("cannot write the recording " + path + ": " + std::generic_category().message(errno));
}

}  // namespace

label_scope::label_scope(const std::string& label)
    : whole_(current_label != nullptr ? *current_label + "/" + label : label),
      outer_(std::exchange(current_label, &whole_)) {}

label_scope::~label_scope() {
  current_label = outer_;
}

namespace detail {

std::string as_plain_field(const std::string& text) {
  std::string plain;
  for (const char c : std::string_view(text).substr(0, longest_label)) {
    const auto code = static_cast<unsigned char>(c);
    const std::string_view special = plain.empty() ? "%,;\"=+-@ " : "%,;\"";
    if (code < ' ' || special.find(c) != std::string_view::npos) {
      constexpr std::string_view digits = "0123456789ABCDEF";
      plain += {'%', digits[code / 16], digits[code % 16]};
    } else {
      plain += c;
    }
  }
  return plain;
}

recorder::file recorder::create(const std::string& path) {
  file made(std::fopen(path.c_str(), "we"), std::fclose);
  if (!made) refuse_recording(path);
  return made;
}

recorder::recorder(recording_options options, std::string about)
    : options_(std::move(options)), about_(std::move(about)), process_(getpid()) {
  if (options_.file.empty()) throw invalid_argument("a recording needs the name of a file");
  if (options_.last_events == 0) {
    streamed_ = create(options_.file);
  } else {
    // It is too late to find out when memory has run out.
    create(options_.file + ".part");
    std::remove((options_.file + ".part").c_str());
  }
}

void recorder::held_before(std::uint64_t address, std::uint64_t bytes) {
  held_.add(address, address + bytes, true, false);
}

void recorder::live_before(std::uint64_t address, std::uint64_t bytes) {
  older_[address] = {.address = address, .bytes = bytes};
}

void recorder::begin() {
  if (!streamed_) return;
  print_start(streamed_.get());
  older_.clear();
  write();
}

void recorder::note(action what, std::uint64_t address, std::uint64_t bytes, std::uint64_t stream,
                    const std::string& figures) noexcept {
  if (getpid() != process_) return;
  try {
    const bool asks = what == action::allocate || what == action::failure;
    row made{what,
             address,
             bytes,
             stream,
             number_of_this_thread(),
             std::chrono::system_clock::now(),
             asks && current_label != nullptr ? as_plain_field(*current_label) : "",
             figures};
    if (streamed_) return print(streamed_.get(), made);
    last_.push_back(std::move(made));
    events_kept_ += what < action::hold ? 1 : 0;
    while (events_kept_ > options_.last_events) drop_oldest();
  } catch (const std::exception&) {
    lost_events_ = true;
  }
}

void recorder::drop_oldest() {
  row& gone = last_.front();
  if (gone.what < action::hold) {
    --events_kept_;
    ++events_dropped_;
  }
  if (gone.what == action::hold) held_before(gone.address, gone.bytes);
  if (gone.what == action::release) held_.remove(gone.address, gone.address + gone.bytes);
  if (gone.what == action::free) older_.erase(gone.address);
  if (gone.what == action::allocate) std::swap(older_[gone.address], gone);
  last_.pop_front();
}

void recorder::write() {
  if (getpid() != process_) return;
  const auto flush = [&](std::FILE* to) {
    if (std::fflush(to) != 0 || std::ferror(to) != 0) refuse_recording(options_.file);
  };
  if (streamed_) {
    flush(streamed_.get());
  } else {
    const std::string draft = options_.file + ".part";
    const file to = create(draft);
    print_start(to.get());
    for (const row& each : last_) print(to.get(), each);
    flush(to.get());
    if (std::rename(draft.c_str(), options_.file.c_str()) != 0) refuse_recording(options_.file);
  }
  if (lost_events_) throw error("the host had no memory for some events of " + options_.file);
}

// A note is a request for 0 bytes, which other readers of RMM's logs skip.
#define WEIR_NOTE "0,00:00:00.000000,allocate,0x0,0,0x0,weir:"

void recorder::print_start(std::FILE* to) const {
  std::fputs("Thread,Time,Action,Pointer,Size,Stream,Label\n", to);
  std::fprintf(to, WEIR_NOTE "pool %s\n", about_.c_str());
  if (events_dropped_ != 0) std::fprintf(to, WEIR_NOTE "dropped %zu\n", events_dropped_);
  for (const auto& [start, each] : held_.by_start()) {
    print(to, {action::hold, start, each.end - start});
  }
  for (const auto& [address, each] : older_) {
    std::fprintf(to, WEIR_NOTE "older %" PRIu64 " %" PRIu64 " %" PRIu64 " %s\n", address,
                 each.bytes, each.stream, each.label.c_str());
  }
}

void recorder::print(std::FILE* to, const row& each) {
  if (each.what >= action::hold) {
    std::fprintf(to, WEIR_NOTE "%s %" PRIu64 " %" PRIu64 "\n",
                 each.what == action::hold ? "hold" : "release", each.address, each.bytes);
    return;
  }
  if (each.what == action::failure) std::fprintf(to, WEIR_NOTE "short %s\n", each.figures.c_str());
  using namespace std::chrono;
  constexpr std::array actions{"allocate", "free", "allocate failure"};
  const auto micro = static_cast<std::uint64_t>(
      duration_cast<microseconds>(each.time.time_since_epoch() % days(1)).count());
  const auto second = static_cast<unsigned>(micro / 1'000'000);
  std::fprintf(to,
               "%u,%02u:%02u:%02u.%06" PRIu64 ",%s,0x%" PRIx64 ",%" PRIu64 ",0x%" PRIx64 ",%s\n",
               each.thread, second / 3600, second / 60 % 60, second % 60, micro % 1'000'000,
               actions.at(static_cast<std::size_t>(each.what)), each.address, each.bytes,
               each.stream, each.label.c_str());
}

#undef WEIR_NOTE

}  // namespace detail
}  // namespace weir
