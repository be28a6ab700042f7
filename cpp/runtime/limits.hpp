// What the system lets this process use, with the limits of Linux control groups (v1 and v2).
//
// A limit binds every group below it, and SLURM puts a job's limits a few levels above its
// processes. So each group from the process's own up to the top of the hierarchy is read.
#pragma once

#include <string>

namespace lsq {

// Both read /proc and /sys under the folder `root`, which only tests give.

// The bytes that this process can still get. Cached file pages count as free.
double available_memory(const std::string& root = "");

// The processors' worth of time that it may use; infinite if there is no quota.
double cpu_quota(const std::string& root = "");

}  // namespace lsq
