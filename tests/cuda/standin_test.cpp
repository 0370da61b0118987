// The stand-in is worth only the faults that it can see.
#include <gmock/gmock.h>

#include "tests/standin/control.hpp"
#include "tests/standin/flawed_kernels.hpp"

namespace standin {
namespace {

using testing::HasSubstr;

std::string run(Flaw flaw, Order order = Order::forward) {
  inject(Fault::none);
  set_order(order);
  return run_flawed(flaw);
}

TEST(StandIn, PassesASoundKernelInEachOrder) {
  for (const Order order : {Order::forward, Order::backward, Order::shuffled})
    EXPECT_EQ(run(Flaw::none, order), "");
}

TEST(StandIn, ShowsAMissingBarrierInAnotherOrder) {
  EXPECT_EQ(run(Flaw::missing_barrier, Order::forward), "");
  EXPECT_EQ(run(Flaw::missing_barrier, Order::backward), "wrong answer");
  EXPECT_EQ(run(Flaw::missing_barrier, Order::shuffled), "wrong answer");
}

TEST(StandIn, ShowsAMissingWaitForAnotherStream) {
  EXPECT_EQ(run(Flaw::missing_wait), "wrong answer");
}

TEST(StandIn, NamesMisuse) {
  EXPECT_THAT(run(Flaw::divergent_barrier), HasSubstr("divergent barrier"));
  EXPECT_THAT(run(Flaw::divergent_shuffle), HasSubstr("divergent shuffle"));
  EXPECT_THAT(run(Flaw::host_pointer), HasSubstr("host pointer"));
  EXPECT_THAT(run(Flaw::wrong_direction), HasSubstr("wrong direction"));
  EXPECT_THAT(run(Flaw::reused_buffer), HasSubstr("pinned buffer changed"));
}

}  // namespace
}  // namespace standin
