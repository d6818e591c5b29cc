// Reads what CUHANDLE_TRACE writes. docs/memory.md has the format.
#pragma once
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <unordered_map>
#include <vector>

#include "common.hpp"

class Trace {
  public:
    // An allocation into a slot, or with size 0 the release of what is there. Slots are reused, to keep them few.
    struct Step {
        uint32_t slot, stream;
        size_t size;
    };

    std::vector<Step> steps;
    size_t slots = 0, allocations = 0, live_peak = 0;

    explicit Trace(std::FILE* file) {
        char line[128];
        if (!std::fgets(line, sizeof line, file) || std::strcmp(line, "cuhandle-trace 1\n") != 0) {
            refuse("it does not begin with `cuhandle-trace 1`");
        }
        // A program that was killed leaves half a line at the end.
        for (size_t number = 2; std::fgets(line, sizeof line, file) && !std::feof(file); number++) {
            if (!read(line)) refuse("line " + std::to_string(number) + " is no valid allocation or release");
        }
        if (allocations == 0) refuse("it has no allocations");
    }

    size_t streams() const { return streams_.size(); }

  private:
    [[noreturn]] static void refuse(const std::string& why) {
        std::fprintf(stderr, "cannot replay the trace: %s\n", why.c_str());
        std::_Exit(1);
    }

    bool read(const char* line) {
        size_t id, size, stream;
        int device;
        if (std::sscanf(line, "a %zu %zu %d %zu", &id, &size, &device, &stream) == 4) return allocate(id, size, stream);
        return std::sscanf(line, "f %zu", &id) == 1 && release(id);
    }

    bool allocate(size_t id, size_t size, size_t stream) {
        if (spare_slots_.empty()) spare_slots_.push_back(slots++);
        // The contenders disagree about empty buffers.
        Step step{spare_slots_.back(), streams_.emplace(stream, streams()).first->second, std::max<size_t>(size, 1)};
        spare_slots_.pop_back();
        steps.push_back(step);
        allocations++;
        live_peak = std::max(live_peak, live_bytes_ += step.size);
        return live_.emplace(id, step).second;
    }

    bool release(size_t id) {
        auto found = live_.extract(id);
        if (!found) return false;
        const Step& step = found.mapped();
        steps.push_back({step.slot, step.stream, 0});
        spare_slots_.push_back(step.slot);
        live_bytes_ -= step.size;
        return true;
    }

    std::unordered_map<size_t, Step> live_;
    std::map<size_t, uint32_t> streams_;
    std::vector<uint32_t> spare_slots_;
    size_t live_bytes_ = 0;
};
