#include "scan/fixture.hpp"

#include <weir/cuda.hpp>

#include "scan/builtin.hpp"
#include "support/metal.hpp"
#include "support/shared_contexts.hpp"
#include "support/sycl.hpp"

extern const void* const own_scan_kernels;

namespace weir::test {
namespace {

/// Numbers drift both ways, so that minima and maxima keep changing. Sums of these floats are exact
/// in any order. Products of these matrices and maps never fall to 0.
template <class T, class Combine>
void make_items(std::mt19937& random, void* to, std::size_t count) {
  std::minstd_rand quick(random());
  for (std::size_t i = 0; i < count; ++i) {
    T& item = static_cast<T*>(to)[i];
    const auto next = [&] { return static_cast<unsigned>(quick()); };
    if constexpr (std::is_same_v<T, matrix>) {
      const unsigned x = next() % compose::modulus;
      const unsigned y = next() % compose::modulus;
      item = {1, x, y, (x * y + 1) % compose::modulus};
    } else if constexpr (std::is_class_v<T>) {
      item.scale = next() | 1;
      for (unsigned& each : item.offset) each = next();
    } else if constexpr (!std::is_same_v<Combine, detail::add_items>) {
      const auto drift = static_cast<std::int64_t>(next() % (i + 2) * (sizeof(T) == 8 ? gib : 1));
      item = static_cast<T>(next() % 2 == 0 ? drift : -drift);
      if constexpr (std::is_unsigned_v<T>) item += std::numeric_limits<T>::max() / 2;
    } else if constexpr (std::is_floating_point_v<T>) {
      item = static_cast<T>(next() % 7) - 3;
    } else {
      item = static_cast<T>(next() * 0x9E37'79B9'7F4A'7C15);
    }
  }
}

template <class T, class Combine>
subject subject_for(std::string name, detail::scan_handle engine) {
  return {std::move(name), std::move(engine), sizeof(T), make_items<T, Combine>,
          [](void* left, const void* right) {
            T& sum = *static_cast<T*>(left);
            const T& next = *static_cast<const T*>(right);
            if constexpr (std::is_same_v<Combine, detail::keep_least>) {
              sum = std::min(sum, next);
            } else if constexpr (std::is_same_v<Combine, detail::keep_greatest>) {
              sum = std::max(sum, next);
            } else {
              sum = Combine()(sum, next);
            }
          }};
}

/// Without vectors, it is Metal too.
std::string compose_in_opencl(std::size_t item_bytes, bool vectors = true) {
  if (item_bytes == 1) return "typedef uchar item; item combine(item l, item r) { return l + r; }";
  if (item_bytes == sizeof(matrix) && !vectors) {
    return R"(typedef struct { uint x, y, z, w; } item;
      uint mix_of(uint a, uint b, uint c, uint d) { return (a * b % 65521u + c * d % 65521u) % 65521u; }
      item combine(item l, item r) {
        return {mix_of(l.x, r.x, l.y, r.z), mix_of(l.x, r.y, l.y, r.w),
                mix_of(l.z, r.x, l.w, r.z), mix_of(l.z, r.y, l.w, r.w)};
      })";
  }
  if (item_bytes == sizeof(matrix)) {
    return R"(typedef uint4 item;
      item combine(item l, item r) {
        return (l.xxzz * r.xyxy % 65521u + l.yyww * r.zwzw % 65521u) % 65521u;
      })";
  }
  return "#define OFFSETS " + std::to_string(item_bytes / 4 - 1) + R"(
    typedef struct { uint scale, offset[OFFSETS]; } item;
    item combine(item l, item r) {
      for (int i = 0; i < OFFSETS; ++i) r.offset[i] += l.offset[i] * r.scale;
      r.scale *= l.scale;
      return r;
    })";
}

/// Metal's text, with the few words that HIP needs.
std::string compose_in_hip(std::size_t item_bytes) {
  std::string source = compose_in_opencl(item_bytes, false);
  for (const char* const function : {"uint mix_of(", "item combine("}) {
    if (const std::size_t at = source.find(function); at != std::string::npos)
      source.insert(at, "__device__ ");
  }
  return "#define uchar unsigned char\n#define uint unsigned\n" + source;
}

template <class T>
detail::scan_handle load_compose(const device& owner, detail::kernel_shape shape) {
  const std::string& name = owner.info().name;
  constexpr auto item = detail::layout_of<T>;
  if (name.starts_with("opencl")) {
    return detail::load_opencl_scan(owner, item, compose_in_opencl(sizeof(T)), shape);
  }
  if (name.starts_with("metal")) {
    return detail::load_metal_scan(owner, item, compose_in_opencl(sizeof(T), false));
  }
  if (name.starts_with("hip")) return detail::load_hip_scan(owner, item, compose_in_hip(sizeof(T)));
#ifdef WEIR_TESTS_CUDA
  if (name.starts_with("cuda")) {
    return detail::load_cuda_scan(cuda::program(owner, own_scan_kernels), item,
                                  "compose_" + std::to_string(sizeof(T)));
  }
#endif
#ifdef WEIR_TESTS_SYCL
  if (name.starts_with("sycl")) return load_compose_on_sycl(owner, sizeof(T), shape);
#endif
  return detail::load_host_scan(owner, item,
                                std::make_shared<detail::host_callable<T, compose>>(compose()));
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(on, scans, testing::ValuesIn(scan_forms),
                         [](const auto& info) { return std::string(info.param); });

void scans::SetUp() {
  if (on("metal")) metal_stand_in();
  try {
    opened_ = open(GetParam() == "hip_1" ? "hip:1" : GetParam().substr(0, GetParam().find('_')));
  } catch (const error& missing) {
    GTEST_SKIP() << missing.what();
  }
#ifndef WEIR_TESTS_CUDA
  if (on("cuda")) GTEST_SKIP() << "these tests were built without CUDA 13's toolkit";
#endif
  share_context(gpu());
  work_ = gpu().make_stream();
  pool_.emplace(gpu());
}

void scans::TearDown() {
  if (on("sim")) {
    EXPECT_THAT(faults_after_running(gpu()), IsEmpty());
  }
}

bool scans::acted() {
  return shape() == detail::kernel_shape::for_gpus ||
         ((on("cuda") || on("hip")) && stand_in() != nullptr) ||
         (on("metal") && metal_stand_in() != nullptr);
}

detail::kernel_shape scans::shape() {
  return GetParam().ends_with("for_gpus") ? detail::kernel_shape::for_gpus
                                          : detail::kernel_shape::by_device;
}

subject scans::builtin(detail::number type, scan_op op) const {
  if (on("metal") && type == detail::number::f64) type = detail::number::i64;  // it has no doubles
  const auto engine = detail::load_scan(gpu(), type, op, shape());
  const std::string name = "type " + std::to_string(static_cast<int>(type)) + ", operator " +
                           std::to_string(static_cast<int>(op));
  if (op == scan_op::sum && type == detail::number::i32) type = detail::number::u32;
  if (op == scan_op::sum && type == detail::number::i64) type = detail::number::u64;
  return detail::builtin_scan{type, op}.visit(
      [&]<class T, class Combine>(T, Combine) { return subject_for<T, Combine>(name, engine); });
}

subject scans::own(std::size_t item_bytes) const {
  const auto with = [&]<class T>(T) {
    return subject_for<T, compose>(std::to_string(item_bytes) + " bytes",
                                   load_compose<T>(gpu(), shape()));
  };
  if (item_bytes == sizeof(matrix)) return with(matrix());
  if (item_bytes == sizeof(odd_sized)) return with(odd_sized());
  return item_bytes == sizeof(largest) ? with(largest()) : with(std::uint8_t());
}

void scans::expect_right(const subject& tried, const scan_case& chosen) {
  const auto [count, inclusive, with_initial, in_place, in_shift, out_shift] = chosen;
  SCOPED_TRACE(testing::Message() << tried.name << ", count " << count << ", inclusive "
                                  << inclusive << ", initial " << with_initial << ", in place "
                                  << in_place << ", shifts " << in_shift << " and " << out_shift);
  const std::size_t size = tried.item_bytes;
  const std::size_t length = count * size;
  const std::size_t needed = detail::scan_workspace_bytes(*tried.engine, count);
  // One block holds the input, the output, the total and the workspace, with gaps.
  const std::size_t stride = detail::round_up(count + 9, 64) * size;
  const std::size_t in_at = (64 + in_shift) * size;
  const std::size_t out_at = in_place ? in_at : stride + (64 + out_shift) * size;
  const std::size_t total_at = 2 * stride + 64 * size;
  const std::size_t room_at = total_at + size + 1 + random_() % 64;
  bytes expected(room_at + needed + 64, 0xAB);
  tried.make_items(random_, &expected[in_at], count);
  const buffer all = on_device(expected);

  detail::any_item initial;
  tried.make_items(random_, &initial, 1);
  const span whole = all;
  detail::run_scan(
      *tried.engine,
      {whole.subspan(in_at, length), whole.subspan(out_at, length), whole.subspan(total_at, size),
       count, inclusive, with_initial ? &initial : nullptr},
      whole.subspan(room_at, needed), work());

  detail::any_item running = initial;
  detail::any_item item;
  for (std::size_t i = 0; i < count; ++i) {
    std::uint8_t* const out = expected.data() + out_at + i * size;
    std::memcpy(&item, expected.data() + in_at + i * size, size);
    if (!inclusive) std::memcpy(out, &running, size);
    i == 0 && !with_initial ? void(running = item) : tried.combine(&running, &item);
    if (inclusive) std::memcpy(out, &running, size);
  }
  std::memcpy(&expected[total_at], &running, size);

  bytes found = contents(work(), all);
  std::memset(&found[room_at], 0xAB, needed);
  if (std::memcmp(found.data(), expected.data(), found.size()) == 0) return;
  const auto wrong = std::mismatch(found.begin(), found.end(), expected.begin()).first;
  FAIL() << "byte " << wrong - found.begin() << " is wrong; the output starts at " << out_at
         << " and the total at " << total_at;
}

void scans::expect_right(const subject& tried, std::size_t count) {
  const auto coin = [&] { return random_() % 2 == 0; };
  const auto shift = [&] { return coin() ? 0 : random_() % 8; };
  const bool inclusive = coin();
  expect_right(tried,
               {count, inclusive, !inclusive || count == 0 || coin(), coin(), shift(), shift()});
}

}  // namespace weir::test
