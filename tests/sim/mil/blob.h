// The weight file (rule 17).
#pragma once

#include <cstdint>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "tests/sim/mil/program.h"

namespace sim {

// Opens a program's weight files as they are needed. The program must outlive it. Both methods
// take a value that refers to a blob, and throw MilError if the file or the record is wrong.
class BlobReader {
 public:
  BlobReader(const Program& program, const Options& options)
      : program_(program), options_(options) {}

  // Returns where the data starts in its file.
  uint64_t Locate(const Value& value);
  std::vector<uint8_t> Read(const Value& value);

 private:
  struct Record {
    uint32_t sentinel;
    uint32_t type_code;
    uint64_t bytes;
    uint64_t data_offset;
    uint64_t unused_bits;
    uint64_t reserved[4];
  };
  struct File {
    std::ifstream stream;
    std::map<uint64_t, Record> records;  // By offset.
  };

  File& Open(const Value& value);
  void Require(bool holds, const Value& value, const std::string& message) const;

  const Program& program_;
  Options options_;
  std::map<std::string, File> files_;
};

}  // namespace sim
