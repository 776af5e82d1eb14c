// The emulator's services to a kernel that is compiled at run time. This text is also the start of
// that kernel's source, so it includes no header.
#pragma once

struct SimtIndex {
  unsigned x, y, z;
};

enum class SimtCollective { kSync, kShuffle, kShuffleXor, kVote };

struct SimtHooks {
  const SimtIndex* thread_index;
  const SimtIndex* block_index;
  float intrinsic_factor;
  void* (*get_shared_memory)();
  void (*synchronize_block)(int line);
  unsigned long long (*synchronize_warp)(SimtCollective kind, unsigned mask,
                                         unsigned long long value, int operand, int width,
                                         int line);
};
