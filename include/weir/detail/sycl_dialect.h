// What runs.h needs in the body of a class that has `Alone` and a SYCL `place`. Not for users.
// Including it again takes the macros away.

#ifndef WEIR_FUNCTION
#define WEIR_FUNCTION [[gnu::always_inline]]
#define WEIR_GLOBAL
#define WEIR_LOCAL
#define WEIR_BARRIER \
  if constexpr (!Alone) ::sycl::group_barrier(place.get_group())
#define WEIR_GROUP place.get_group(0)
#define WEIR_LANE static_cast<unsigned>(place.get_local_id(0))
#define WEIR_LANES static_cast<unsigned>(place.get_local_range(0))
#define WEIR_POPCOUNT(bits) ::sycl::popcount(bits)
#define WEIR_ALONE Alone
#else
#undef WEIR_FUNCTION
#undef WEIR_GLOBAL
#undef WEIR_LOCAL
#undef WEIR_BARRIER
#undef WEIR_GROUP
#undef WEIR_LANE
#undef WEIR_LANES
#undef WEIR_POPCOUNT
#undef WEIR_ALONE
#endif
