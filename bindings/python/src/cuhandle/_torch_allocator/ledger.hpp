// PyTorch's account of its tensors: statistics, history and snapshots. Its user has a lock around it.
#pragma once

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/util/flat_hash_map.h>

#include <algorithm>
#include <deque>

namespace caching = c10::CachingDeviceAllocator;
using Action = caching::TraceEntry::Action;
using Stack = std::shared_ptr<c10::GatheredContext>;

struct Allocation {
    size_t requested;
    c10::DeviceIndex device;
    cudaStream_t stream;
    Stack stack;

    /// As the heap rounds it, and as PyTorch's own allocator does.
    size_t size() const { return (requested + 511) / 512 * 512; }
    bool is_large() const { return size() > 1 << 20; }
};

class Ledger {
public:
    std::vector<caching::DeviceStats> statistics;
    std::vector<caching::AllocatorTraceTracker> trackers;
    std::string user_metadata;

    void set_device_count(int count) {
        statistics.resize(count);
        history_.resize(count);
    }

    void add(void *address, Allocation allocation, Stack stack_for_history) {
        count<&c10::CachingAllocator::Stat::increase>(allocation);
        trace(Action::ALLOC, address, allocation, std::move(stack_for_history));
        live_.emplace(address, std::move(allocation));
    }

    Allocation remove(void *address, const Stack &stack) {
        const auto found = live_.find(address);
        TORCH_CHECK(found != live_.end(), "invalid device pointer: ", address);
        Allocation allocation = std::move(found->second);
        live_.erase(found);
        count<&c10::CachingAllocator::Stat::decrease>(allocation);
        for (const Action action : {Action::FREE_REQUESTED, Action::FREE_COMPLETED}) {
            trace(action, address, allocation, stack ? stack : allocation.stack);
        }
        return allocation;
    }

    size_t size_at(void *address) const {
        const auto found = live_.find(address);
        TORCH_CHECK(found != live_.end(), "invalid device pointer: ", address);
        return found->second.size();
    }

    /// With 0 it records none.
    void keep_history(size_t most_entries, bool clear, const std::vector<std::string> &skipped) {
        skipped_.clear();
        for (const std::string &name : skipped) skipped_.push_back(caching::parseTraceEntryAction(name));
        most_entries_ = most_entries;
        for (auto &entries : history_) {
            if (clear || !most_entries) entries.clear();
        }
    }

    bool keeps_history() const { return most_entries_ > 0; }

    void trace(Action action, void *address, const Allocation &of, Stack stack) {
        if (!most_entries_ && trackers.empty()) return;
        caching::TraceEntry entry(action, of.device, reinterpret_cast<size_t>(address), of.requested, of.stream,
                                  {0, 0}, c10::getApproximateTime(), std::move(stack), "", user_metadata);
        for (const auto &tracker : trackers) tracker(entry);
        if (std::count(skipped_.begin(), skipped_.end(), action)) return;
        auto &entries = history_.at(of.device);
        entries.push_back(std::move(entry));
        while (entries.size() > most_entries_) entries.pop_front();
    }

    std::vector<std::vector<caching::TraceEntry>> history() {
        const auto in_nanoseconds = clock_.makeConverter();
        std::vector<std::vector<caching::TraceEntry>> all;
        for (const auto &entries : history_) {
            std::vector<caching::TraceEntry> timed(entries.begin(), entries.end());
            for (auto &entry : timed) entry.time_.t_ = in_nanoseconds(entry.time_.approx_t_) / 1000;
            all.push_back(std::move(timed));
        }
        return all;
    }

    /// The heap has no segments, so each run of pages that hold tensors stands for one.
    std::vector<caching::SegmentInfo> segments() const {
        constexpr size_t page = 2 << 20;
        std::vector<std::pair<size_t, const Allocation *>> in_order;
        for (const auto &[address, each] : live_) in_order.emplace_back(reinterpret_cast<size_t>(address), &each);
        std::sort(in_order.begin(), in_order.end());

        std::vector<caching::SegmentInfo> all;
        const auto end = [&] { return all.back().address + all.back().total_size; };
        const auto page_end = [&] { return (end() + page - 1) / page * page; };
        const auto pad_to = [&](size_t address) {
            if (address == end()) return;
            all.back().blocks.emplace_back().size = address - end();
            all.back().total_size += address - end();
        };
        for (const auto &[address, each] : in_order) {
            if (all.empty() || all.back().device != each->device || address / page * page > page_end()) {
                if (!all.empty()) pad_to(page_end());
                auto &fresh = all.emplace_back();
                fresh.device = each->device;
                fresh.address = address / page * page;
                fresh.stream = each->stream;
                fresh.is_large = fresh.is_expandable = true;
            }
            pad_to(address);
            auto &segment = all.back();
            segment.blocks.push_back({each->size(), each->requested, 0, true, true, each->stack});
            segment.total_size += each->size();
            segment.requested_size += each->requested;
            segment.active_size = segment.allocated_size += each->size();
        }
        if (!all.empty()) pad_to(page_end());
        return all;
    }

    template <class Change>
    void for_each_statistic(c10::DeviceIndex device, Change change) {
        auto &of = statistics.at(device);
        for (auto *array : {&of.allocation, &of.active, &of.allocated_bytes, &of.active_bytes, &of.requested_bytes}) {
            std::for_each(array->begin(), array->end(), change);
        }
    }

private:
    template <auto Change>
    void count(const Allocation &allocation) {
        using c10::CachingAllocator::StatType;
        auto &of = statistics.at(allocation.device);
        for (StatType type : {StatType::AGGREGATE, allocation.is_large() ? StatType::LARGE_POOL : StatType::SMALL_POOL}) {
            const auto index = static_cast<size_t>(type);
            (of.allocation[index].*Change)(1);
            (of.active[index].*Change)(1);
            (of.allocated_bytes[index].*Change)(allocation.size());
            (of.active_bytes[index].*Change)(allocation.size());
            (of.requested_bytes[index].*Change)(allocation.requested);
        }
    }

    ska::flat_hash_map<void *, Allocation> live_;
    std::vector<std::deque<caching::TraceEntry>> history_;
    size_t most_entries_ = 0;
    std::vector<Action> skipped_;
    c10::ApproximateClockToUnixTimeConverter clock_;
};
