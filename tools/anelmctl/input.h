#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "anelm/input.h"
#include "tools/anelmctl/console.h"
#include "tools/anelmctl/messages_file.h"

namespace anelmctl {

// Four times the daemon's default limit on a request; it stops an endless input.
inline constexpr size_t kMaxInputBytes = size_t{64} << 20U;

std::string_view Trimmed(std::string_view text);
std::string_view WithoutBom(std::string_view text);

// A file as it is; "-" is standard input. On a terminal, it first says that it waits for `what`.
std::string BytesOf(Console& console, const std::string& path, std::string_view what);

// For messages.
std::string NameOfFile(const std::string& path);

// The same file in UTF-8 with no BOM; also with "\n" for each line end; and also without those
// that close it, which are no part of a message.
std::string ExactTextOf(Console& console, const std::string& path, std::string_view what);
std::string PlainTextOf(Console& console, const std::string& path, std::string_view what);
std::string MessageOfFile(Console& console, const std::string& path, std::string_view what);

// The argument if there is one, else standard input, as exact text and as a message.
std::string ArgumentOrStdin(Console& console, const std::optional<std::string>& argument,
                            std::string_view what);
std::string MessageText(Console& console, const std::optional<std::string>& argument,
                        std::string_view what);

// Whether standard input was piped or redirected to a command that can do without it. A program
// may have left us a pipe that nothing will ever write to, so unless a person is watching, a pipe
// that stays silent for long is given up, with a note.
bool HasPipedInput(Console& console);

// Whether a person is there to answer Confirm().
bool CanAsk(const Console& console);

// True only for a yes.
bool Confirm(Console& console, std::string_view question);

// "-" is standard input.
MessagesFile ReadMessagesFile(Console& console, const std::string& path);

// Ids apart by spaces or commas, within brackets or not.
std::vector<anelm::TokenId> ParseTokenIds(std::string_view text);

}  // namespace anelmctl
