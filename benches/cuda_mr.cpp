// Times cuh::HeapResource beside RMM's stream-ordered resources, and prints the figures of docs/cpp.md.
// scripts/checks/cuda builds it, as target/cuda/cuda_mr. It needs a GPU with 48 GiB.
#include <cuda_runtime_api.h>

#include <cuhandle/cuda_mr.hpp>
#include <rmm/mr/arena_memory_resource.hpp>
#include <rmm/mr/binning_memory_resource.hpp>
#include <rmm/mr/cuda_async_memory_resource.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/fixed_size_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

#include "workloads/buffers.hpp"

namespace {
constexpr size_t kAlignment = 256;
constexpr size_t kPoolBytes = 8192 * kMiB;
constexpr int kRepetitions = 5;

struct Contender {
    const char* name;
    // Every call goes through this reference, as a container's do.
    rmm::device_async_resource_ref resource;
    // For each column of the table, a figure from each repetition.
    std::array<std::vector<double>, 2 * kThreadCounts.size()> samples{};
};

struct Deallocate {
    Contender* from;
    cudaStream_t stream;
    size_t size;
    void operator()(void* pointer) const {
        from->resource.deallocate(cuda::stream_ref{stream}, pointer, size, kAlignment);
    }
};

auto alloc_on_a_new_stream(Contender* from) {
    cudaStream_t stream;
    MUST(cudaStreamCreate(&stream));
    return [=](size_t size) {
        void* pointer = from->resource.allocate(cuda::stream_ref{stream}, size, kAlignment);
        return std::unique_ptr<void, Deallocate>(pointer, {from, stream, size});
    };
}

// The contenders take turns on the same threads, so that the machine's swings meet them all.
void race(std::vector<Contender>& contenders) {
    std::vector<Case> cases;
    for (Contender& each : contenders) {
        auto make_alloc = [from = &each] { return alloc_on_a_new_stream(from); };
        cases.push_back(pair_case(each.name, make_alloc));
        cases.push_back(churn_case(each.name, make_alloc));
    }
    for (size_t count = 0; count < kThreadCounts.size(); count++) {
        const Race run(kThreadCounts[count], cases);
        for (size_t index = 0; index < cases.size(); index++) {
            contenders[index / 2].samples[2 * count + index % 2].push_back(run.result(index));
        }
    }
}

// The last contender is ours.
void print_table(const std::vector<Contender>& contenders) {
    std::printf("| ns to allocate and free |");
    for (int threads : kThreadCounts) std::printf(" 4 KiB, %d thread%s | churn |", threads, threads > 1 ? "s" : "");
    std::printf("\n|---|--:|--:|--:|--:|\n");
    for (const Contender& each : contenders) {
        std::printf("| %s |", each.name);
        for (const auto& column : each.samples) std::printf(" %.0f |", median(column));
        std::printf("\n");
    }
    std::printf("| fastest of RMM's over ours |");
    for (size_t column = 0; column < contenders.back().samples.size(); column++) {
        const auto figure = [=](const Contender& each) { return median(each.samples[column]); };
        const auto fastest = std::ranges::min_element(contenders.begin(), contenders.end() - 1, {}, figure);
        std::printf(" %.1fx |", figure(*fastest) / figure(contenders.back()));
    }
    std::printf("\n");
}
}  // namespace

int main() {
    using namespace rmm::mr;
    cudaDeviceProp device;
    MUST(cudaGetDeviceProperties(&device, 0));
    MUST(cudaSetDevice(0));
    std::printf("%s\n\n", device.name);

    cuda_async_memory_resource async;
    pool_memory_resource pool(cuda_memory_resource{}, kPoolBytes);
    arena_memory_resource arena(cuda_memory_resource{}, kPoolBytes);
    // The bins, from 256 B to 4 MiB, and the fixed size cover every size of the churn.
    binning_memory_resource binning(pool_memory_resource(cuda_memory_resource{}, kPoolBytes), 8, 22);
    fixed_size_memory_resource fixed_size(cuda_memory_resource{}, 4 * kMiB);
    cuh::HeapResource heap(0);

    std::vector<Contender> contenders{
        {"RMM `cuda_async`", async},   {"RMM `pool`", pool},
        {"RMM `arena`", arena},        {"RMM `binning`", binning},
        {"RMM `fixed_size`", fixed_size}, {"`cuh::HeapResource`", heap},
    };
    for (int repetition = 0; repetition < kRepetitions; repetition++) race(contenders);
    print_table(contenders);
}
