# Lowest first. A folder may include only those before it.
anelm_add_folders(base platform config model text backend engine hub loader chat rpc)
