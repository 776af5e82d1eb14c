// The layouts are those of the PTX manual's sections "Matrix Fragments for mma" and "ldmatrix".
#include "tests/simt/tensor_cores.h"

#include <array>
#include <cmath>
#include <cstring>

namespace learnsim::simt {
namespace {

constexpr int kTileRows = 8;
constexpr int kLanesPerRow = 4;
constexpr std::size_t kRowBytes = 16;

// One lane's operands of an mma instruction.
template <class Accumulator>
struct MmaOperands {
  std::array<Accumulator*, 4> c;
  std::array<std::uint32_t, 4> a;
  std::array<std::uint32_t, 2> b;
};

double decode(_Float16 value) { return widen(value); }
double decode(std::uint8_t value) { return value; }

// Tensor cores truncate a floating-point sum (Fasi et al. 2021, PeerJ Computer Science 7:e330).
void accumulate(float& accumulator, double product) {
  const double sum = accumulator + product;
  const auto rounded = static_cast<float>(sum);
  const std::uint32_t excess = std::abs(rounded) > std::abs(sum) ? 1 : 0;
  accumulator = std::bit_cast<float>(std::bit_cast<std::uint32_t>(rounded) - excess);
}
void accumulate(int& accumulator, double product) { accumulator += static_cast<int>(product); }

// mma.sync.aligned.m<kRows>n8k<kDepth>.row.col
template <class Element, class Accumulator, int kRows, int kDepth>
void multiply_fragments(WarpOperands operands) {
  constexpr int kPerRegister = sizeof(std::uint32_t) / sizeof(Element);
  constexpr int kTileDepth = kLanesPerRow * kPerRegister;
  constexpr int kRowTiles = kRows / kTileRows;
  using Register = std::array<Element, kPerRegister>;
  const auto get_lane = [&](int lane) -> const auto& {
    return *static_cast<const MmaOperands<Accumulator>*>(operands[lane]);
  };

  double a[kRows][kDepth];
  double b[kDepth][kTileRows];
  for (int lane = 0; lane < static_cast<int>(kLanesPerWarp); ++lane) {
    const int group = lane / kLanesPerRow;
    for (int tile = 0; tile < kDepth / kTileDepth; ++tile) {
      for (int i = 0; i < kPerRegister; ++i) {
        const int k = tile * kTileDepth + lane % kLanesPerRow * kPerRegister + i;
        b[k][group] = decode(std::bit_cast<Register>(get_lane(lane).b[tile])[i]);
        for (int row_tile = 0; row_tile < kRowTiles; ++row_tile) {
          a[row_tile * kTileRows + group][k] =
              decode(std::bit_cast<Register>(get_lane(lane).a[tile * kRowTiles + row_tile])[i]);
        }
      }
    }
  }
  for (int row = 0; row < kRows; ++row) {
    double products[kTileRows] = {};
    for (int k = 0; k < kDepth; ++k) {
#pragma GCC unroll 8
      for (int column = 0; column < kTileRows; ++column)
        products[column] += a[row][k] * b[k][column];
    }
    for (int column = 0; column < kTileRows; ++column) {
      const auto& owner = get_lane(row % kTileRows * kLanesPerRow + column / 2);
      accumulate(*owner.c[row / kTileRows * 2 + column % 2], products[column]);
    }
  }
}

struct LoadOperands {
  std::span<std::uint32_t> tiles;
  const std::uint16_t* row;
};

template <bool kTransposed>
void load_fragments(WarpOperands operands) {
  const auto get_lane = [&](std::size_t lane) -> const auto& {
    return *static_cast<const LoadOperands*>(operands[lane]);
  };
  for (unsigned lane = 0; lane < kLanesPerWarp; ++lane) {
    const std::span<std::uint32_t> tiles = get_lane(lane).tiles;
    for (std::size_t tile = 0; tile < tiles.size(); ++tile) {
      std::array<std::uint16_t, 2> pair = {};
      for (unsigned i = 0; i < 2; ++i) {
        unsigned row = lane / kLanesPerRow;
        unsigned column = lane % kLanesPerRow * 2 + i;
        if (kTransposed) std::swap(row, column);
        std::memcpy(&pair[i], get_lane(tile * kTileRows + row).row + column, sizeof pair[i]);
      }
      tiles[tile] = std::bit_cast<std::uint32_t>(pair);
    }
  }
}

}  // namespace

namespace ptx {

void mma_m16n8k8(float (&c)[4], std::uint32_t a0, std::uint32_t a1, std::uint32_t b,
                 CallSite call_site) {
  const MmaOperands<float> operands = {{c, c + 1, c + 2, c + 3}, {a0, a1}, {b}};
  run_warp_operation(multiply_fragments<_Float16, float, 16, 8>, &operands, call_site);
}

void mma_m16n8k16(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1,
                  CallSite call_site) {
  const MmaOperands<float> operands = {{c, c + 1, c + 2, c + 3}, std::to_array(a), {b0, b1}};
  run_warp_operation(multiply_fragments<_Float16, float, 16, 16>, &operands, call_site);
}

void mma_m8n8k16(int& c0, int& c1, std::uint32_t a, std::uint32_t b, CallSite call_site) {
  const MmaOperands<int> operands = {{&c0, &c1}, {a}, {b}};
  run_warp_operation(multiply_fragments<std::uint8_t, int, 8, 16>, &operands, call_site);
}

void mma_m16n8k32(int (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1,
                  CallSite call_site) {
  const MmaOperands<int> operands = {{c, c + 1, c + 2, c + 3}, std::to_array(a), {b0, b1}};
  run_warp_operation(multiply_fragments<std::uint8_t, int, 16, 32>, &operands, call_site);
}

template <bool kTransposed>
void ldmatrix(std::span<std::uint32_t> tiles, const void* row, CallSite call_site) {
  check_shared_access(row, kRowBytes, call_site);
  const LoadOperands operands = {tiles, static_cast<const std::uint16_t*>(row)};
  run_warp_operation(load_fragments<kTransposed>, &operands, call_site);
}

template void ldmatrix<false>(std::span<std::uint32_t>, const void*, CallSite);
template void ldmatrix<true>(std::span<std::uint32_t>, const void*, CallSite);

}  // namespace ptx
}  // namespace learnsim::simt
