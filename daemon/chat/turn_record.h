#pragma once

#include <string_view>

#include "daemon/chat/requests.h"
#include "daemon/store/session_record.h"

// What a session keeps of a reply, and how it gives one again.
namespace anelmd {

// A call that was cut short is left out, since no template could show it.
Message AsMessage(std::string_view start, const ReplyDelta& reply);

// Completes the receipt of a turn.
Receipt ReceiptFor(Receipt receipt, const GenerateResult& result, ReplyDelta reply);

// The turn that a receipt in `transcript` is for. The result lacks the model's name.
ReplyDelta ReplayedReply(const Transcript& transcript, const Receipt& receipt);
GenerateResult ReplayedResult(const Receipt& receipt);

}  // namespace anelmd
