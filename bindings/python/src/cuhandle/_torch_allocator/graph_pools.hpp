// PyTorch's private pools, each of which is a graph memory.
//
// A graph memory never reuses the place of a graph's output, since the graph goes on writing there. PyTorch does once
// the tensor is gone, and has its users replay a pool's graphs in order. So such places are handed on here.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "library.hpp"

class GraphPools {
public:
    using Key = std::pair<c10::DeviceIndex, c10::MempoolId_t>;

    /// Where a tensor that was allocated in a capture is.
    struct Place {
        Key pool;
        cudaStream_t stream;
        size_t size;
        /// That of the capture which allocated it from the library.
        uint64_t route;
        /// Set if an earlier tensor has left it.
        void *address;
    };

    void retain(Key key) {
        const std::lock_guard lock(mutex_);
        ++pools_[key].users;
    }

    void release(Key key) {
        std::unique_lock lock(mutex_);
        const auto found = pools_.find(key);
        if (found == pools_.end() || --found->second.users > 0) return;
        const auto gone = pools_.extract(found);
        lock.unlock();
        for (const auto &[fit, place] : gone.mapped().vacant) cuh.torch_free(place.address, 0, 0, nullptr);
    }

    int users(Key key) {
        const std::lock_guard lock(mutex_);
        const auto found = pools_.find(key);
        return found == pools_.end() ? 0 : found->second.users;
    }

    /// PyTorch says which streams a pool is for only by a filter, so each is given it when it first allocates.
    void begin(Key key, std::function<bool(cudaStream_t)> filter) {
        const std::lock_guard lock(mutex_);
        Pool &pool = pools_[key];
        if (!pool.memory) pool.memory = make<cuh_graph_memory>(cuh.graph_memory_create, key.first);
        ++pool.users;
        routes_.push_back({++routes_so_far_, key, pool.memory, std::move(filter), {}});
        has_routes_ = true;
    }

    bool may_be_capturing() const { return has_routes_; }

    /// Nothing outside a capture, where a pool makes no difference. Without an address, the library must allocate.
    std::optional<Place> find_place(c10::DeviceIndex device, cudaStream_t raw, size_t size) {
        if (!has_routes_) return {};
        const std::lock_guard lock(mutex_);
        const auto route = std::find_if(routes_.rbegin(), routes_.rend(),
                                        [&](Route &each) { return each.key.first == device && each.filter(raw); });
        if (route == routes_.rend() || !is_capturing(raw)) return {};
        if (!route->streams.count(raw)) {
            auto stream = make<cuh_stream>(cuh.stream_borrow, raw, nullptr);
            check(cuh.stream_set_graph_memory(stream.get(), route->memory.get()));
            route->streams.emplace(raw, std::move(stream));
        }
        auto &vacant = pools_[route->key].vacant;
        const auto best = vacant.lower_bound({raw, size});
        if (best != vacant.end() && best->second.stream == raw && size >= best->second.size / LOOSEST_FIT) {
            return vacant.extract(best).mapped();
        }
        return Place{route->key, raw, size, route->number, nullptr};
    }

    /// Keeps the place of a tensor that has outlived its capture, unless the pool is gone, and says whether it has.
    bool keep(Place place, void *address) {
        const std::lock_guard lock(mutex_);
        const auto pool = pools_.find(place.pool);
        const auto is_its_own = [&](const Route &each) { return each.number == place.route; };
        if (pool == pools_.end() || std::any_of(routes_.begin(), routes_.end(), is_its_own)) return false;
        place.address = address;
        pool->second.vacant.emplace(std::pair(place.stream, place.size), place);
        return true;
    }

    /// Taking the memory off the streams lets the graph share its pages.
    void end(Key key) {
        std::unique_lock lock(mutex_);
        const auto found = std::find_if(routes_.begin(), routes_.end(), [&](Route &each) { return each.key == key; });
        TORCH_CHECK(found != routes_.end(), "endAllocateToPool: not currently recording to the pool");
        const Route route = std::move(*found);
        routes_.erase(found);
        has_routes_ = !routes_.empty();
        lock.unlock();
        for (const auto &[raw, stream] : route.streams) check(cuh.stream_set_graph_memory(stream.get(), nullptr));
    }

private:
    /// A much smaller tensor would keep the next output out of the place.
    static constexpr size_t LOOSEST_FIT = 4;

    struct Pool {
        Owned<cuh_graph_memory> memory;
        std::multimap<std::pair<cudaStream_t, size_t>, Place> vacant;
        int users = 0;
    };

    struct Route {
        uint64_t number;
        Key key;
        Owned<cuh_graph_memory> memory;
        std::function<bool(cudaStream_t)> filter;
        std::map<cudaStream_t, Owned<cuh_stream>> streams;
    };

    static bool is_capturing(cudaStream_t raw) {
        cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
        if (raw) C10_CUDA_CHECK(cudaStreamIsCapturing(raw, &status));
        return status == cudaStreamCaptureStatusActive;
    }

    std::mutex mutex_;
    std::map<Key, Pool> pools_;
    std::vector<Route> routes_;
    uint64_t routes_so_far_ = 0;
    std::atomic<bool> has_routes_ = false;
};
