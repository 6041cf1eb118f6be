#include "daemon/model/bundle_parts.h"

#include <algorithm>
#include <array>
#include <span>
#include <system_error>

#include "daemon/model/folder.h"
#include "daemon/model/json.h"
#include "daemon/model/zipped_part.h"

namespace anelmd {
namespace {

namespace fs = std::filesystem;

// The least work first.
constexpr std::array<std::string_view, 4> kPartEndings = {".mlmodelc", ".mlmodelc.zip",
                                                          ".mlpackage", ".mlpackage.zip"};

bool IsZipped(const fs::path& part) { return part.extension() == ".zip"; }

bool IsLink(const fs::path& path) {
  std::error_code ignored;
  return fs::is_symlink(path, ignored);
}

absl::Status LeavesTheBundle(const fs::path& link) {
  return Error(Reason::kModelCorrupt,
               "{} is a link to a folder, and a bundle's parts must lie inside it; put a copy in "
               "its place",
               link.string());
}

absl::StatusOr<int64_t> MeasureFile(const fs::path& path) {
  ASSIGN_OR_RETURN(const auto file, OpenModelFile(path));
  std::string start(std::min<int64_t>(file->size(), 64), '\0');
  RETURN_IF_ERROR(file->ReadAt(0, std::as_writable_bytes(std::span(start))));
  if (!start.empty()) RETURN_IF_ERROR(CheckNotPlaceholder(start, path.string()));
  return file->size();
}

// A hard link takes no room, but cannot cross disks.
absl::Status CopyWithoutLinks(const fs::path& part, std::span<const fs::path> files,
                              const fs::path& to, const Cancellation& cancellation) {
  for (const fs::path& file : files) {
    RETURN_IF_ERROR(cancellation.Check());
    const fs::path copy = to / file.lexically_relative(part);
    std::error_code error;
    const fs::path original = fs::canonical(file, error);
    if (!error) fs::create_directories(copy.parent_path(), error);
    if (error) return FileError("copy", file, error.value());
    fs::create_hard_link(original, copy, error);
    if (error) fs::copy_file(original, copy, error);
    if (error) return FileError("write", copy, error.value());
  }
  return absl::OkStatus();
}

}  // namespace

bool IsInPart(std::string_view path) {
  const std::string_view top = path.substr(0, path.find('/'));
  return std::ranges::any_of(kPartEndings, [&](auto ending) { return top.ends_with(ending); });
}

bool IsBundle(const fs::path& folder) {
  if (HasEntry(folder / "model.safetensors") || HasEntry(folder / "model.safetensors.index.json")) {
    return false;
  }
  std::error_code ignored;
  return fs::is_directory(folder, ignored) &&
         (HasEntry(folder / kBundleMetaFile) ||
          std::ranges::any_of(NamesEndingWith(folder, ""), IsInPart));
}

absl::StatusOr<std::vector<std::string>> ResolveParts(
    const BundleMeta& meta, const std::function<bool(const std::string&)>& exists) {
  std::vector<std::string> parts;
  const auto resolve = [&](const PartNames& names) {
    std::string tried;
    for (const std::string& stem : names) {
      for (const std::string_view ending : kPartEndings) {
        std::string name = stem + std::string(ending);
        if (!exists(name)) continue;
        parts.push_back(std::move(name));
        return absl::OkStatus();
      }
      tried += (tried.empty() ? "" : " or ") + QuoteName(stem + ".mlmodelc");
    }
    return Error(Reason::kModelCorrupt,
                 "the bundle's meta.yaml calls for {}, which it has neither as that, nor zipped, "
                 "nor as an .mlpackage; download the whole bundle again",
                 tried);
  };
  if (!meta.monolithic()) RETURN_IF_ERROR(resolve(meta.embeddings));
  for (const PartNames& chunk : meta.chunks) RETURN_IF_ERROR(resolve(chunk));
  if (!meta.monolithic()) RETURN_IF_ERROR(resolve(meta.head));
  return parts;
}

absl::StatusOr<std::vector<std::string>> ResolveParts(const BundleMeta& meta,
                                                      const fs::path& folder) {
  return ResolveParts(meta, [&](const std::string& name) {
    std::error_code ignored;
    return fs::exists(fs::symlink_status(folder / name, ignored));
  });
}

absl::StatusOr<std::vector<fs::path>> FilesOfPart(const fs::path& part) {
  if (IsZipped(part)) return std::vector{part};
  if (IsLink(part)) return LeavesTheBundle(part);
  std::vector<fs::path> files;
  std::error_code error;
  size_t entries = 0;
  for (fs::recursive_directory_iterator entry(part, error), end; !error && entry != end;
       entry.increment(error)) {
    if (++entries > kMaxPartEntries) {
      return Damaged(part.string(), fmt::format("holds over {} files", kMaxPartEntries));
    }
    if (std::error_code ignored; !entry->is_directory(ignored)) {
      // The Finder writes one wherever it has been, which does not change the model.
      if (entry->path().filename() != ".DS_Store") files.push_back(entry->path());
    } else if (IsLink(entry->path())) {
      return LeavesTheBundle(entry->path());
    }
  }
  if (error) return FileError("read", part, error.value());
  if (files.empty()) return Damaged(part.string(), "is empty");
  std::ranges::sort(files);
  return files;
}

absl::StatusOr<int64_t> MeasurePart(const fs::path& part) {
  ASSIGN_OR_RETURN(const std::vector<fs::path> files, FilesOfPart(part));
  int64_t total = 0;
  for (const fs::path& file : files) {
    ASSIGN_OR_RETURN(const int64_t bytes, MeasureFile(file));
    total += bytes;
  }
  return IsZipped(part) ? UnzippedBytes(part) : total;
}

absl::StatusOr<fs::path> UnpackPart(const fs::path& part, const fs::path& scratch,
                                    const Cancellation& cancellation) {
  ASSIGN_OR_RETURN(const std::vector<fs::path> files, FilesOfPart(part));
  if (!IsZipped(part) && std::ranges::none_of(files, IsLink)) return part;
  const fs::path whole = scratch / (IsZipped(part) ? part.stem() : part.filename());
  if (HasEntry(whole)) return whole;

  const fs::path partial = scratch / "partial";
  std::error_code error;
  fs::remove_all(partial, error);
  absl::Status status = IsZipped(part) ? Unzip(part, partial, cancellation)
                                       : CopyWithoutLinks(part, files, partial, cancellation);
  if (status.ok()) {
    fs::rename(partial, whole, error);
    if (!error) return whole;
    status = FileError("write", whole, error.value());
  }
  fs::remove_all(partial, error);
  return status;
}

}  // namespace anelmd
