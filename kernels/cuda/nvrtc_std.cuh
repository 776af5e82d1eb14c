// NVRTC has no standard headers. This file declares the few names from them that the kernels of the
// built-in models use. It is only for source that is compiled at run time.
#pragma once

// NOLINTBEGIN(bugprone-std-namespace-modification)
namespace std {

using int32_t = int;
using uint32_t = unsigned;
using int64_t = long;
using uint64_t = unsigned long;

template <class A, class B>
inline constexpr bool is_same_v = false;
template <class A>
inline constexpr bool is_same_v<A, A> = true;

template <class From, class To>
concept convertible_to = requires(From value) { static_cast<To>(value); };

}  // namespace std
// NOLINTEND(bugprone-std-namespace-modification)
