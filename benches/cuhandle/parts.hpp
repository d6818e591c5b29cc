// The parts of our benchmark, each in the file of its name.
#pragma once
#include "workloads/common.hpp"

void measure_traces(const Request& request);
void measure_buffers();
void measure_streams();
void measure_costs();
void measure_scale(size_t stream_count);
void measure_graphs(bool with_graph_memory);
