find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

anelm_add_folders(support sim base platform config model text backend engine hub loader chat rpc client)
