#include <mpi.h>

#include <algorithm>
#include <limits>

#include "talweg/backend/module.hpp"
#include "talweg/error.hpp"
#include "talweg/ranks.hpp"

// MPI's default error handler ends the job with a message, so no call's result is looked at.
namespace talweg {
namespace {

void add_double_doubles(void* addends, void* sums, int* count, MPI_Datatype*) {
  for (int k = 0; k < *count; ++k)
    static_cast<DoubleDouble*>(sums)[k] += static_cast<const DoubleDouble*>(addends)[k];
}

class MpiRanks final : public Ranks {
 public:
  MpiRanks() {
    int started = 0;
    MPI_Initialized(&started);
    owns_mpi_ = started == 0;
    if (owns_mpi_) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &started);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Comm machine{};
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &local_rank_);
    MPI_Comm_size(machine, &local_size_);
    MPI_Comm_free(&machine);
    MPI_Type_contiguous(2, MPI_DOUBLE, &pair_);
    MPI_Type_commit(&pair_);
    MPI_Op_create(add_double_doubles, 1, &sum_);
  }

  MpiRanks(const MpiRanks&) = delete;
  MpiRanks& operator=(const MpiRanks&) = delete;

  ~MpiRanks() override {
    MPI_Op_free(&sum_);
    MPI_Type_free(&pair_);
    if (owns_mpi_) MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  int local_rank() const override { return local_rank_; }
  int local_size() const override { return local_size_; }

  std::vector<std::string> gather(std::string_view bytes) override {
    std::vector<std::uint64_t> sizes(size_);
    const std::uint64_t own = bytes.size();
    MPI_Allgather(&own, 1, MPI_UINT64_T, sizes.data(), 1, MPI_UINT64_T, MPI_COMM_WORLD);
    std::vector<int> counts;
    std::vector<int> starts;
    std::uint64_t total = 0;
    for (const std::uint64_t size : sizes) {
      starts.push_back(static_cast<int>(total));
      counts.push_back(static_cast<int>(size));
      total += size;
    }
    if (total > std::numeric_limits<int>::max())
      throw InputError("the ranks' summaries come to over 2 GB; leave out columns of names");
    std::string all(total, '\0');
    MPI_Allgatherv(bytes.data(), counts[rank_], MPI_CHAR, all.data(), counts.data(), starts.data(),
                   MPI_CHAR, MPI_COMM_WORLD);
    std::vector<std::string> parts(size_);
    for (int k = 0; k < size_; ++k) parts[k] = all.substr(starts[k], counts[k]);
    return parts;
  }

  /// MPI does not promise that an all-reduce gives each rank the same bits, and every rank must
  /// take the same decisions.
  void add(std::span<DoubleDouble> sums) override {
    constexpr std::size_t kMostAtOnce = std::size_t{1} << 24U;
    for (std::size_t first = 0; first < sums.size(); first += kMostAtOnce) {
      const auto count = static_cast<int>(std::min(kMostAtOnce, sums.size() - first));
      DoubleDouble* part = &sums[first];
      MPI_Reduce(rank_ == 0 ? MPI_IN_PLACE : part, rank_ == 0 ? part : nullptr, count, pair_, sum_,
                 0, MPI_COMM_WORLD);
      MPI_Bcast(part, count, pair_, 0, MPI_COMM_WORLD);
    }
  }

  void abort(int exit_code) override { MPI_Abort(MPI_COMM_WORLD, exit_code); }

 private:
  bool owns_mpi_;
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
  int local_size_ = 1;
  MPI_Datatype pair_{};
  MPI_Op sum_{};
};

}  // namespace
}  // namespace talweg

const char* talweg_module_build_id() { return TALWEG_BUILD_ID; }

talweg::Ranks* talweg_module_join() { return new talweg::MpiRanks(); }
