// PyTorch's interface to a CUDA allocator, over the library's heap.

#include <c10/cuda/CUDAGuard.h>

#include "graph_pools.hpp"
#include "ledger.hpp"
#include "library.hpp"

namespace {

namespace torch_cuda = c10::cuda::CUDACachingAllocator;
using c10::DeviceIndex;
using c10::MempoolId_t;
using caching::RecordContext;
using Places = std::unordered_map<void *, GraphPools::Place>;

constexpr int64_t FLUSH_PATIENCE_MS = 1000;

class Allocator final : public torch_cuda::CUDAAllocator {
public:
    /// Never destroyed: tensors can outlive static objects.
    static Allocator &get() {
        static Allocator &only = *new Allocator;
        return only;
    }

    // PyTorch's own name for an allocator that is not built in.
    std::string name() override { return "pluggable"; }
    bool initialized() override { return is_initialized_; }
    void enable(bool) override {}
    bool isEnabled() const override { return true; }

    void init(int device_count) override {
        const std::lock_guard lock(mutex_);
        ledger_.set_device_count(device_count);
        contexts_.resize(device_count);
        is_initialized_ = true;
    }

    // ---- Allocating ----

    c10::DataPtr allocate(size_t size) override {
        const auto stream = c10::cuda::getCurrentCUDAStream();
        void *address = allocate_on(stream, size);
        return {address, address, &free, stream.device()};
    }

    void *raw_alloc(size_t size) override { return allocate_on(c10::cuda::getCurrentCUDAStream(), size); }

    void *raw_alloc_with_stream(size_t size, cudaStream_t raw) override {
        return allocate_on(c10::cuda::getStreamFromExternal(raw, c10::cuda::current_device()), size);
    }

    c10::DeleterFnPtr raw_deleter() const override { return &free; }

    void raw_delete(void *address) override {
        if (!address) return;
        const Stack stack = gather(RecordContext::ALL);
        std::unique_lock lock(mutex_);
        const Allocation allocation = ledger_.remove(address, stack);
        const auto place = places_.empty() ? Places::node_type() : places_.extract(address);
        lock.unlock();
        if (!place || !pools_.keep(place.mapped(), address)) cuh.torch_free(address, 0, 0, nullptr);
        tell_profiler(address, -static_cast<int64_t>(allocation.size()), allocation.device);
    }

    using CUDAAllocator::recordStream;
    void recordStream(const c10::DataPtr &data, c10::cuda::CUDAStream stream) override {
        if (!data.get() || data.get_deleter() != &free) return;
        vouch_for(stream);
        cuh.torch_record_stream(data.get(), stream.stream());
        // One stream's order no longer covers its uses, so nothing may fit its place.
        const std::lock_guard lock(mutex_);
        if (const auto found = places_.find(data.get()); found != places_.end()) found->second.size = 0;
    }

    void *getBaseAllocation(void *address, size_t *size) override {
        const std::lock_guard lock(mutex_);
        if (size) *size = ledger_.size_at(address);
        return address;
    }

    void copy_data(void *to, const void *from, size_t size) const override {
        C10_CUDA_CHECK(cudaMemcpy(to, from, size, cudaMemcpyDeviceToDevice));
    }

    // ---- How much memory there is ----

    void emptyCache(MempoolId_t pool) override {
        // A private pool's memory goes with its graphs.
        if (pool != MempoolId_t{0, 0}) return;
        std::unique_lock lock(mutex_);
        const auto contexts = contexts_;
        lock.unlock();
        for (size_t device = 0; device < contexts.size(); ++device) {
            if (!contexts[device]) continue;
            // Waiting would void a capture, so then only what is idle already goes.
            if (!pools_.may_be_capturing() && cuh.context_synchronize(contexts[device].get()) == CUH_OK) {
                cuh.flush(FLUSH_PATIENCE_MS);
            }
            check(cuh.cache_trim(device));
        }
    }

    void cacheInfo(DeviceIndex device, size_t *largest) override {
        const uint64_t limit = statistic(device, CUH_STATISTIC_LIMIT);
        const uint64_t under_limit = limit - std::min(limit, statistic(device, CUH_STATISTIC_RESERVED));
        const uint64_t room = std::min(statistic(device, CUH_STATISTIC_FREE), under_limit);
        *largest = std::max<size_t>(*largest, room + statistic(device, CUH_STATISTIC_IDLE));
    }

    double getMemoryFraction(DeviceIndex device) override {
        return std::min(1.0, static_cast<double>(statistic(device, CUH_STATISTIC_LIMIT)) / total_memory(device));
    }

    void setMemoryFraction(double fraction, DeviceIndex device) override {
        TORCH_CHECK(0 <= fraction && fraction <= 1, "invalid fraction: ", fraction);
        const auto limit = static_cast<uint64_t>(fraction * total_memory(device));
        check(cuh.memory_set_limit(device, fraction < 1 ? limit : UINT64_MAX));
    }

    void attachOutOfMemoryObserver(torch_cuda::OutOfMemoryObserver observer) override {
        const std::lock_guard lock(mutex_);
        observers_.push_back(std::move(observer));
    }

    // ---- Statistics and snapshots ----

    caching::DeviceStats getDeviceStats(DeviceIndex device) override {
        std::unique_lock lock(mutex_);
        caching::DeviceStats all = ledger_.statistics.at(device);
        lock.unlock();
        c10::CachingAllocator::Stat &reserved = all.reserved_bytes.front();
        reserved.allocated = reserved.current = statistic(device, CUH_STATISTIC_RESERVED);
        reserved.peak = statistic(device, CUH_STATISTIC_PEAK_RESERVED);
        all.max_split_size = -1;
        return all;
    }

    void resetAccumulatedStats(DeviceIndex device) override {
        const std::lock_guard lock(mutex_);
        ledger_.for_each_statistic(device, [](auto &each) { each.reset_accumulated(); });
        ledger_.statistics.at(device).num_ooms = 0;
    }

    void resetPeakStats(DeviceIndex device) override {
        check(cuh.memory_reset_peaks(device));
        const std::lock_guard lock(mutex_);
        ledger_.for_each_statistic(device, [](auto &each) { each.reset_peak(); });
    }

    void recordHistory(bool enabled, caching::CreateContextFn recorder, size_t most_entries, RecordContext when,
                       bool clear, const std::vector<std::string> &skipped) override {
        const std::lock_guard lock(mutex_);
        ledger_.keep_history(enabled ? std::max<size_t>(most_entries, 1) : 0, clear, skipped);
        recorder_ = enabled ? recorder : nullptr;
        recorded_ = enabled ? when : RecordContext::NEVER;
    }

    bool isHistoryEnabled() override {
        const std::lock_guard lock(mutex_);
        return ledger_.keeps_history();
    }

    void setUserMetadata(const std::string &metadata) override {
        const std::lock_guard lock(mutex_);
        ledger_.user_metadata = metadata;
    }

    std::string getUserMetadata() override {
        const std::lock_guard lock(mutex_);
        return ledger_.user_metadata;
    }

    void attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) override {
        const std::lock_guard lock(mutex_);
        ledger_.trackers.push_back(std::move(tracker));
    }

    torch_cuda::SnapshotInfo snapshot(MempoolId_t pool, bool with_history) override {
        const std::lock_guard lock(mutex_);
        torch_cuda::SnapshotInfo all{};
        if (pool == MempoolId_t{0, 0}) all.segments = ledger_.segments();
        if (with_history) all.device_traces = ledger_.history();
        all.config_metadata.max_split_size = SIZE_MAX;
        return all;
    }

    std::vector<torch_cuda::StreamSegmentSize> getExpandableSegmentSizes(DeviceIndex) override { return {}; }

    // ---- Private pools ----

    void beginAllocateToPool(DeviceIndex device, MempoolId_t pool, std::function<bool(cudaStream_t)> filter) override {
        pools_.begin({device, pool}, std::move(filter));
    }

    void endAllocateToPool(DeviceIndex device, MempoolId_t pool) override { pools_.end({device, pool}); }
    void releasePool(DeviceIndex device, MempoolId_t pool) override { pools_.release({device, pool}); }
    int getPoolUseCount(DeviceIndex device, MempoolId_t pool) override { return pools_.users({device, pool}); }
    void setUseOnOOM(DeviceIndex, MempoolId_t, bool) override {}
    void setNoSplit(DeviceIndex, MempoolId_t) override {}

    void createOrIncrefPool(DeviceIndex device, MempoolId_t pool, std::shared_ptr<CUDAAllocator> own) override {
        TORCH_CHECK(!own, "after cuhandle.torch.install(), a MemPool cannot have an allocator of its own");
        pools_.retain({device, pool});
    }

    // ---- Other devices ----

    void enablePeerAccess(DeviceIndex device, DeviceIndex owner) override {
        const c10::cuda::CUDAGuard guard(device);
        const cudaError_t error = cudaDeviceEnablePeerAccess(owner, 0);
        C10_CUDA_CHECK(error == cudaErrorPeerAccessAlreadyEnabled ? (cudaGetLastError(), cudaSuccess) : error);
        check(cuh.pool_set_access(make<cuh_pool>(cuh.pool_library, owner).get(), device, CUH_ACCESS_READ_WRITE));
    }

    cudaError_t memcpyAsync(void *to, int to_device, const void *from, int from_device, size_t size,
                            cudaStream_t stream, bool are_peers) override {
        return are_peers || to_device == from_device
                   ? cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToDevice, stream)
                   : cudaMemcpyPeerAsync(to, to_device, from, from_device, size, stream);
    }

    // ---- What is refused ----

    torch_cuda::ShareableHandle shareIpcHandle(void *) override { refuse_sharing(); }
    std::shared_ptr<void> getIpcDevPtr(std::string) override { refuse_sharing(); }

    std::shared_ptr<torch_cuda::AllocatorState> getCheckpointState(DeviceIndex, MempoolId_t) override {
        refuse_graph_trees();
    }

    torch_cuda::CheckpointDelta setCheckpointPoolState(DeviceIndex,
                                                       std::shared_ptr<torch_cuda::AllocatorState>) override {
        refuse_graph_trees();
    }

    bool checkPoolLiveAllocations(DeviceIndex, MempoolId_t, const std::unordered_set<void *> &) override {
        refuse_graph_trees();
    }

private:
    [[noreturn]] static void refuse_sharing() {
        C10_THROW_ERROR(NotImplementedError,
                        "after cuhandle.torch.install(), CUDA tensors cannot be shared between processes: the heap "
                        "has no CUDA IPC handles. Send a cuhandle.Buffer of a shareable Pool, or a CPU tensor");
    }

    [[noreturn]] static void refuse_graph_trees() {
        C10_THROW_ERROR(NotImplementedError,
                        "after cuhandle.torch.install(), torch.compile cannot use CUDA graph trees, as its modes "
                        "reduce-overhead and max-autotune do: they roll back the state of PyTorch's own allocator. "
                        "Compile without them, and capture with torch.cuda.graph");
    }

    static void free(void *address) { get().raw_delete(address); }

    Stack gather(RecordContext level) const {
        const caching::CreateContextFn recorder = recorded_ >= level ? recorder_.load() : nullptr;
        return recorder ? recorder() : nullptr;
    }

    void *allocate_on(c10::cuda::CUDAStream stream, size_t size) {
        if (size == 0) return nullptr;
        Allocation allocation{size, stream.device_index(), stream.stream(), gather(RecordContext::STATE)};
        vouch_for(stream);
        const auto place = pools_.find_place(allocation.device, allocation.stream, size);
        void *address = place && place->address ? place->address : from_library(allocation);

        std::unique_lock lock(mutex_);
        if (place) places_.emplace(address, *place);
        ledger_.add(address, allocation, recorded_ >= RecordContext::ALLOC ? allocation.stack : nullptr);
        if (!contexts_[allocation.device]) {
            contexts_[allocation.device] = make<cuh_context>(cuh.context_primary, allocation.device);
        }
        lock.unlock();
        tell_profiler(address, allocation.size(), allocation.device);
        return address;
    }

    void *from_library(const Allocation &wanted) {
        uint64_t address = 0;
        const cuh_status status = cuh.address_alloc(wanted.device, wanted.stream, wanted.requested, 0, &address);
        if (status == CUH_CUDA_ERROR_OUT_OF_MEMORY) run_out(wanted, message_of(status));
        check(status);
        return reinterpret_cast<void *>(address);
    }

    /// PyTorch never destroys its own streams. Knowing that, the library can move their idle memory with no stall.
    void vouch_for(c10::cuda::CUDAStream stream) {
        thread_local cudaStream_t latest = nullptr;
        const cudaStream_t raw = stream.stream();
        // One that PyTorch has only wrapped has its address for an id.
        if (!raw || raw == latest || stream.id() == reinterpret_cast<c10::StreamId>(raw)) return;
        const std::lock_guard lock(mutex_);
        if (auto &known = streams_[raw]; !known) {
            const auto for_ever = make<cuh_context>(cuh.context_primary, stream.device_index());
            known = make<cuh_stream>(cuh.stream_borrow, raw, for_ever.get());
        }
        latest = raw;
    }

    [[noreturn]] void run_out(const Allocation &wanted, const std::string &message) {
        const size_t unused = statistic(wanted.device, CUH_STATISTIC_FREE);
        std::unique_lock lock(mutex_);
        ++ledger_.statistics.at(wanted.device).num_ooms;
        ledger_.trace(Action::OOM, reinterpret_cast<void *>(unused), wanted, wanted.stack);
        const auto observers = observers_;
        lock.unlock();
        for (const auto &observer : observers) {
            observer(wanted.device, wanted.size(), total_memory(wanted.device), unused);
        }
        C10_THROW_ERROR(OutOfMemoryError, "CUDA out of memory. " + message);
    }

    void tell_profiler(void *address, int64_t change, DeviceIndex device) {
        if (!c10::memoryProfilingEnabled()) return;
        const caching::DeviceStats now = getDeviceStats(device);
        c10::reportMemoryUsageToProfiler(address, change, now.allocated_bytes.front().current,
                                         now.reserved_bytes.front().current, {c10::DeviceType::CUDA, device});
    }

    std::atomic<bool> is_initialized_ = false;
    std::atomic<caching::CreateContextFn> recorder_ = nullptr;
    std::atomic<RecordContext> recorded_ = RecordContext::NEVER;
    GraphPools pools_;

    std::mutex mutex_;
    Ledger ledger_;
    /// Of the live tensors that were allocated in captures.
    Places places_;
    /// Of the devices that have been allocated on.
    std::vector<Owned<cuh_context>> contexts_;
    ska::flat_hash_map<cudaStream_t, Owned<cuh_stream>> streams_;
    std::vector<torch_cuda::OutOfMemoryObserver> observers_;
};

}  // namespace

extern "C" __attribute__((visibility("default"))) void cuhandle_install(const char *library) {
    cuh.find_in(library);
    torch_cuda::allocator = &Allocator::get();
    c10::SetAllocator(c10::DeviceType::CUDA, &Allocator::get());
}
