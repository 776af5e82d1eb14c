// Tensor-core products, on a GPU and on the emulator, against a plain product.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "tests/kernels/tensor_core_kernels.h"
#include "tests/support/gpu.h"

namespace learnsim {
namespace {

template <class T, class Draw>
std::vector<T> draw_matrix(int row_count, int column_count, Draw draw) {
  std::vector<T> matrix(std::size_t{1} * row_count * column_count);
  std::ranges::generate(matrix, [&] { return static_cast<T>(draw()); });
  return matrix;
}

template <class Element, class Sum>
void expect_plain_product(const std::vector<Element>& a, const std::vector<Element>& b,
                          const std::vector<Sum>& c, ProductOptions options, double tolerance) {
  const std::vector<Sum> actual = multiply_on_tensor_cores(a, b, c, options);
  for (std::size_t i = 0; i < c.size(); ++i) {
    double expected = c[i];
    for (int k = 0; k < kProductDepth; ++k) {
      expected += static_cast<double>(a[i / kProductColumns * kProductDepth + k]) *
                  b[i % kProductColumns * kProductDepth + k];
    }
    ASSERT_NEAR(actual[i], expected, tolerance)
        << "element " << i << ", uses_sm75_shapes " << options.uses_sm75_shapes
        << ", is_transposed " << options.is_transposed;
  }
}

TEST(cudaTensorCores, MultiplyFloatsOfAnyMagnitudeCloseToSinglePrecision) {
  if (!select_test_gpu()) return;
  std::mt19937 random(1);
  std::uniform_real_distribution<double> uniform(-1, 1);
  for (int repetition = 0; repetition < 32; ++repetition) {
    const double a_scale = std::pow(10, 10 * uniform(random));
    const double b_scale = std::pow(10, 10 * uniform(random));
    const auto draw = [&](int row_count, int column_count, double scale) {
      return draw_matrix<float>(row_count, column_count, [&] { return scale * uniform(random); });
    };
    // The sums are below 16. The tolerance allows 10 ulp, and one term of halves has 2000 ulp.
    expect_plain_product(draw(kProductRows, kProductDepth, a_scale),
                         draw(kProductColumns, kProductDepth, b_scale),
                         draw(kProductRows, kProductColumns, a_scale * b_scale),
                         {repetition % 2 == 1, repetition / 2 % 2 == 1}, 1e-5 * a_scale * b_scale);
  }
}

TEST(cudaTensorCores, MultiplyBytesExactly) {
  if (!select_test_gpu()) return;
  std::mt19937 random(2);
  const auto draw_byte = [&] { return random() % 256; };
  for (int repetition = 0; repetition < 8; ++repetition) {
    expect_plain_product(draw_matrix<std::uint8_t>(kProductRows, kProductDepth, draw_byte),
                         draw_matrix<std::uint8_t>(kProductColumns, kProductDepth, draw_byte),
                         draw_matrix<int>(kProductRows, kProductColumns, draw_byte),
                         {repetition % 2 == 1, false}, 0);
  }
}

TEST(cudaTensorCores, ConvertEveryByteExactly) {
  if (!select_test_gpu()) return;
  std::vector<std::uint8_t> bytes(256);
  std::ranges::iota(bytes, 0);
  EXPECT_EQ(convert_through_halves(bytes), std::vector<float>(bytes.begin(), bytes.end()));
}

}  // namespace
}  // namespace learnsim
