// The whole Heston projection at degree 10, in units of one BLAS dsyrk of 1024 x 65: the Fisher
// matrix of that family on 32 x 32 nodes. Run it with OPENBLAS_NUM_THREADS=1.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <limits>
#include <vector>

#include "fisherflow/projection/project.hpp"
#include "support/cases.hpp"

extern "C" void dsyrk_(const char* triangle, const char* transpose, const int* n, const int* k,
                       const double* alpha, const double* a, const int* lda, const double* beta,
                       double* c, const int* ldc);

namespace {

template <class Work>
double cpu_seconds(const Work& work) {
  const std::clock_t start = std::clock();
  work();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

double dsyrk_seconds() {
  constexpr int nodes = 1024;
  constexpr int statistics = 65;
  constexpr int calls = 100;
  constexpr double one = 1.0;
  constexpr double zero = 0.0;
  std::vector<double> table(nodes * statistics);
  for (std::size_t k = 0; k < table.size(); ++k) table[k] = std::sin(static_cast<double>(k));
  std::vector<double> gram(statistics * statistics);
  const double seconds = cpu_seconds([&] {
    for (int call = 0; call < calls; ++call) {
      dsyrk_("L", "T", &statistics, &nodes, &one, table.data(), &nodes, &zero, gram.data(),
             &statistics);
    }
  });
  return seconds / calls;
}

}  // namespace

int main() {
  using namespace fisherflow;
  constexpr double limit = 1500.0;
  const Problem problem = shipped_problem("heston");
  double unit = std::numeric_limits<double>::infinity();
  double run = unit;
  Record record;
  for (int round = 0; round < 10; ++round) {
    unit = std::min(unit, dsyrk_seconds());
    run = std::min(run, cpu_seconds([&] { record = project(problem, {.degree = 10}); }));
  }
  const Projection result(problem, record);
  if (!result.failure.empty()) {
    fmt::print("the projection failed: {}\n", result.failure);
    return 1;
  }
  fmt::print("dsyrk 1024 x 65      {:.1f} us\n", 1e6 * unit);
  fmt::print("Heston, degree 10    {:.1f} ms, with {} outputs; the call at 100 is {:.5f}\n",
             1e3 * run, result.summaries.size(), result.summaries.back().expectations[1]);
  fmt::print("ratio                {:.0f} (at most {})\n", run / unit, limit);
  return run / unit <= limit ? 0 : 1;
}
