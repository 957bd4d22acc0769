// A real CUDA driver takes about half a second to make a context, so tests share each GPU's. On the
// stand-in they do not, since it finds leaks when a context ends, unless WEIR_TESTS_SHARE_CONTEXTS
// is set.
#pragma once

#include <weir/device.hpp>

namespace weir::test {

bool contexts_are_shared();

/// Keeps a CUDA device's context for later tests. weir's own state of the device still ends with
/// this test. Does nothing for other back ends.
void share_context(const device& opened);

/// Lets go of the shared contexts and waits for their end, so that the next one is new.
void end_shared_contexts();

/// On the stand-in: no context is left but the shared ones.
void expect_no_other_context();

}  // namespace weir::test
