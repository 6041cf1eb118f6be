#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/anelmctl/service/service.h"

// The steps of an install that do not depend on the program. Failures throw anelm::Error.
namespace anelmctl::service {

// Refuses a value that neither manager's files can hold.
void RequirePlainText(std::string_view what, const std::string& value);

// The service that `install --print` describes. With no manager it is systemd's, as for an image
// that will have systemd.
Service ServiceToPrint(const Machine& machine, bool system, Program program);

void PrintFiles(const std::vector<File>& files, Console& console);

// Keeps a copy of definitions that may hold someone's edits.
void BackUp(const Service& service, Console& console);

// Says so if launchd could not reach that path.
void NoteIfProtected(const Service& service, const fs::path& path, Console& console);

}  // namespace anelmctl::service
