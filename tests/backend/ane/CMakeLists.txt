anelm_add_folders(compiler device)
