// A compile-time list of plug-in types, such as learning rules, from which one is selected by name
// at run time.
#pragma once

#include <string_view>
#include <vector>

#include "kernels/common/macros.h"

namespace learnsim {

template <class... Entries>
struct Registry {
  static std::vector<std::string_view> get_names() { return {Entries::kName...}; }

  // Returns the number of entries if none has this `name`.
  static int find_index(std::string_view name) {
    int index = 0;
    ((name != Entries::kName && (++index, true)) && ...);
    return index;
  }

  static constexpr bool is_valid_index(int index) {
    return 0 <= index && index < static_cast<int>(sizeof...(Entries));
  }

  // Calls body(Entry()) for the entry at `index`.
#ifdef __CUDACC__
#pragma nv_exec_check_disable  // `body` may be host-only or device-only
#endif
  template <class Body>
  static LEARNSIM_INLINE void visit(int index, const Body& body) {
    ((index-- == 0 ? body(Entries()) : void()), ...);
  }
};

}  // namespace learnsim
