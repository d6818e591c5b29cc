// cuhandle. For "scale" the variant is the number of streams. For "graphs", "plain" means no graph memory.
#include <cuhandle.h>

#include "parts.hpp"

static void print_error_message(int status) {
    char message[1024];
    cuh_error_message(status, message, sizeof message);
    std::fprintf(stderr, "%s\n", message);
}

int main(int count, char** arguments) {
    Request request(count, arguments);
    explain_failure = print_error_message;
    enter_context();
    if (request.part == "traces" || request.part == "tight") measure_traces(request);
    if (request.part == "buffers") measure_buffers();
    if (request.part == "streams") measure_streams();
    if (request.part == "costs") measure_costs();
    if (request.part == "scale") measure_scale(std::stoul(request.variant));
    if (request.part == "graphs") measure_graphs(request.variant != "plain");
}
