#pragma once

#include <string>
#include <vector>

#include "tools/gateway/keyring.h"
#include "tools/gateway/openai/api_error.h"

// The models that callers may name: aliases, and Hub models that are on this machine. The daemon
// takes the gateway for its user, who may name any path, so that limit is kept here.
namespace anelm_gateway {

// The name to give the daemon, and to show in the reply. Throws ApiError or anelm::Error.
std::string ChooseModel(const App& app, const std::string& asked);

// Each has the name that callers know it by. These throw anelm::Error.
anelm::ModelInfo DescribeModel(const App& app, const std::string& name);
std::vector<anelm::ModelInfo> ListModels(const App& app);

// As much as the daemon can still tell. Never throws anelm::Error.
ModelMask MaskFor(const App& app, const std::string& name);

// Gives the caller's share of the daemon's error, and logs the whole where that leaves out its
// cause.
ApiError Explain(const anelm::Error& error, const App& app, const std::string& model);

}  // namespace anelm_gateway
