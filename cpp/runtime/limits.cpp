// The file formats are those of proc(5), cgroups(7) and the kernel's cgroup-v2.rst.
#include "runtime/limits.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>
#include <vector>

namespace lsq {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

// The number after `key` in a file of "key number" lines; with no key, the file's first number.
double read_number(const std::string& path, const std::string& key, double fallback) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && word != key && file >> word;) {
  }
  double number = 0;
  return file >> number ? number : fallback;
}

bool lists(const std::string& comma_separated, const std::string& name) {
  return ("," + comma_separated + ",").find("," + name + ",") != std::string::npos;
}

// mountinfo writes spaces and backslashes in a path as \040 and \134.
std::string unescaped(std::string path) {
  for (std::size_t i = 0; i + 3 < path.size(); ++i) {
    if (path[i] != '\\') continue;
    path.replace(i, 4, 1, static_cast<char>(std::stoi(path.substr(i + 1, 3), nullptr, 8)));
  }
  return path;
}

// This process's group in the v1 hierarchy of a controller, or with "", in the v2 hierarchy.
std::string own_group(const std::string& root, const std::string& controller) {
  std::ifstream file(root + "/proc/self/cgroup");
  std::string id, controllers, group;
  while (getline(file, id, ':') && getline(file, controllers, ':') && getline(file, group)) {
    if (lists(controllers, controller)) return group;
  }
  return "";
}

// The folders of this process's groups, and of those above them, that may hold a controller's
// files.
std::vector<std::string> group_folders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; getline(mounts, line);) {
    // "id parent device top mount_point … - type source options"
    const std::size_t separator = line.find(" - cgroup");
    if (separator == std::string::npos) continue;
    std::string skipped, top, mount_point, type, options;
    std::istringstream(line) >> skipped >> skipped >> skipped >> top >> mount_point;
    std::istringstream(line.substr(separator)) >> skipped >> type >> skipped >> options;
    if (type == "cgroup" && !lists(options, controller)) continue;

    // A container mounts only the part of the hierarchy under `top`.
    top = top == "/" ? "" : unescaped(top);
    const std::string group = own_group(root, type == "cgroup" ? controller : "") + "/";
    if (!group.starts_with(top + "/")) continue;
    const std::string below = group.substr(top.size());
    for (std::size_t end = 0; end != std::string::npos; end = below.find('/', end + 1)) {
      folders.push_back(root + unescaped(mount_point) + below.substr(0, end + 1));
    }
  }
  return folders;
}

// A group's limit less what it holds that is not cached from files.
double memory_left(const std::string& folder, const char* limit_file, const char* used_key) {
  const double limit = read_number(folder + limit_file, "", kUnlimited);  // v2 may say "max"
  return limit == kUnlimited ? limit : limit - read_number(folder + "memory.stat", used_key, 0);
}

}  // namespace

double available_memory(const std::string& root) {
  const double page = static_cast<double>(sysconf(_SC_PAGESIZE));
  const double installed = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * page;
  double bytes = 1024 * read_number(root + "/proc/meminfo", "MemAvailable:", installed / 1024);
  for (const std::string& folder : group_folders(root, "memory")) {
    bytes = std::min({bytes, memory_left(folder, "memory.max", "anon"),
                      memory_left(folder, "memory.limit_in_bytes", "total_rss")});
  }
  rlimit address_space{};
  getrlimit(RLIMIT_AS, &address_space);
  const double mapped = page * read_number(root + "/proc/self/statm", "", 0);
  return std::max(0.0, std::min(bytes, static_cast<double>(address_space.rlim_cur) - mapped));
}

double cpu_quota(const std::string& root) {
  double processors = kUnlimited;
  for (const std::string& folder : group_folders(root, "cpu")) {
    // With no quota, v1 says -1 and v2 says "max".
    double quota = 0;
    double period = 0;
    if (!(std::ifstream(folder + "cpu.max") >> quota >> period)) {
      quota = read_number(folder + "cpu.cfs_quota_us", "", -1);
      period = read_number(folder + "cpu.cfs_period_us", "", 0);
    }
    if (quota > 0 && period > 0) processors = std::min(processors, quota / period);
  }
  return processors;
}

}  // namespace lsq
