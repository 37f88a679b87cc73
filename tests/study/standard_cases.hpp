#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "fisherflow/study/study.hpp"
#include "support/cases.hpp"

namespace fisherflow {

/// Checks a shipped case at degrees 2, 4 and so on: at the end, each divergence is at most three
/// times that of an independent prototype, and is three times its floor or more.
inline void expect_divergences(const std::string& name, const std::vector<double>& prototype) {
  std::vector<FamilyOptions> members;
  for (std::size_t k = 1; k <= prototype.size(); ++k) members.push_back({.degree = 2 * k});
  const Study study = conduct_study(Communicator::world(), shipped_problem(name), {}, members);
  ASSERT_EQ(study.failure(), "");
  for (std::size_t k = 0; k < members.size(); ++k) {
    SCOPED_TRACE(member_name(members[k]));
    const Score& score = study.members[k].scores.back();
    EXPECT_LT(score.kl, 3.0 * prototype[k]);
    EXPECT_LT(score.kl_floor, score.kl / 3.0);
    EXPECT_LT(score.best_kl, score.kl);
    EXPECT_LT(score.outside_mass, 1e-5);
  }
}

}  // namespace fisherflow
