#include "host/command/program.h"

int main(int argc, char** argv) { return learnsim::cli::run_program(argc, argv); }
