// PyTorch's private pools, each of which is a graph memory.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "library.hpp"

class GraphPools {
public:
    using Key = std::pair<c10::DeviceIndex, c10::MempoolId_t>;

    void retain(Key key) {
        const std::lock_guard lock(mutex_);
        ++pools_[key].users;
    }

    void release(Key key) {
        const std::lock_guard lock(mutex_);
        const auto found = pools_.find(key);
        if (found != pools_.end() && --found->second.users == 0) pools_.erase(found);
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
        routes_.push_back({key, pool.memory, std::move(filter), {}});
        has_routes_ = true;
    }

    bool may_be_capturing() const { return has_routes_; }

    void before_allocating(c10::DeviceIndex device, cudaStream_t raw) {
        if (!has_routes_) return;
        const std::lock_guard lock(mutex_);
        const auto route = std::find_if(routes_.rbegin(), routes_.rend(),
                                        [&](Route &each) { return each.key.first == device && each.filter(raw); });
        // A pool makes no difference outside a capture.
        if (route == routes_.rend() || route->streams.count(raw) || !is_capturing(raw)) return;
        auto stream = make<cuh_stream>(cuh.stream_borrow, raw, nullptr);
        check(cuh.stream_set_graph_memory(stream.get(), route->memory.get()));
        route->streams.emplace(raw, std::move(stream));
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
    struct Pool {
        Owned<cuh_graph_memory> memory;
        int users = 0;
    };

    struct Route {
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
    std::atomic<bool> has_routes_ = false;
};
